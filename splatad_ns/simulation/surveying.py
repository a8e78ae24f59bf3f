"""Renders what a scene's log recorded, so that terrain can be fitted around it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from splatad_ns.drive.log import Track
from splatad_ns.lighting.settings import Lighting
from splatad_ns.render.frame import Scan, Shot, render_frame, render_returns
from splatad_ns.render.splats import SplatLayer
from splatad_ns.scene.rig import Viewpoint
from splatad_ns.sensors import Camera, Lidar
from splatad_ns.simulation.learned_poses import LearnedPoses
from splatad_ns.simulation.scene_graph import SceneGraph
from splatad_ns.terrain.composite.layer import camera_rays, lidar_rays
from splatad_ns.terrain.composite.visibility import Keyframe, StaticReturns, VisibilityMap, on_actors

SWEEP_SPACING, IMAGE_SPACING = 1.0, 3.0
"""Metres between the captures that are rendered. A radian of turning counts as `LEVER` metres."""
LEVER = 10.0
KEYFRAME_SIDE = 320
"""The most pixels along a keyframe's longer side."""


@dataclass(frozen=True, eq=False)
class Surveyor:
    """Makes a scene's visibility map when it is first asked for. The graph has no edits."""

    learned: LearnedPoses
    graph: SceneGraph

    @cached_property
    def visibility(self) -> VisibilityMap:
        sweeps, keyframes = [], []
        for sensor in self.learned.sensors.values():
            if isinstance(sensor, Lidar):
                sweeps += [self._returns(sensor, time) for time in self._times(sensor, SWEEP_SPACING)]
            else:
                keyframes += [self._keyframe(sensor, time) for time in self._times(sensor, IMAGE_SPACING)]
        return VisibilityMap(sweeps, keyframes, self.learned.scene.device)

    @cached_property
    def _movers(self) -> list[Track]:
        return [self.learned.tracks[track.id] for track in self.learned.scene.recording.actors]

    def _times(self, sensor: Camera | Lidar, spacing: float) -> Iterator[float]:
        times, last = self.learned.scene.recording.times_of(sensor), np.full((3, 2), np.inf)
        for time in times:
            place = self.learned.ego.at(time)[:3, [3, 0]] * (1, LEVER)
            if np.linalg.norm(place - last) >= spacing or time == times[-1]:
                last = place
                yield time

    def _posed(self, sensor: Camera | Lidar, time: float) -> tuple[SplatLayer, Viewpoint]:
        ego, delayed = self.learned.ego, bool(self.learned.delays.get(sensor.name))
        viewpoint = self.learned.viewpoint(sensor, sensor.name, time, ego.at(time), ego.velocities_at(time), delayed)
        return self.graph.layer(viewpoint)

    def _returns(self, lidar: Lidar, time: float) -> StaticReturns:
        layer, viewpoint = self._posed(lidar, time)
        scan = Scan.of(lidar, viewpoint)
        returns = render_returns(scan, [layer])
        points = torch.addcmul(*lidar_rays(scan.fired, viewpoint.motion), returns.ranges)[:, 0]
        static = returns.returned & ~on_actors(points, self._movers, time)
        return StaticReturns(viewpoint.motion.position[:, None], points[:, static], returns.intensities[static])

    def _keyframe(self, camera: Camera, time: float) -> Keyframe:
        scale = min(KEYFRAME_SIDE / max(camera.width, camera.height), 1)
        size = (max(round(scale * side), 1) for side in (camera.width, camera.height))
        layer, viewpoint = self._posed(camera, time)
        shot = Shot(camera.with_lens(camera.lens.resized(*size)), viewpoint)
        frame = render_frame(shot, [layer])
        rays = camera_rays(shot.frustum, shot.camera, viewpoint.motion)
        points, sky = rays.points(frame.depth / rays.forward), frame.gbuffer(Lighting()).sky > 0.5
        static = ~sky & (frame.alpha > 0.5) & ~on_actors(points, self._movers, viewpoint.time)
        depth = frame.depth.masked_fill(sky, torch.inf)
        return Keyframe(shot.frustum, frame.rgb.permute(2, 0, 1), depth, points, static)
