"""Renders what a scene's log recorded, so that terrain can be fitted around it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from jaxtyping import Float64

from splatad_ns.drive.log import Track
from splatad_ns.drive.sensors import Camera, Lidar
from splatad_ns.simulation.corrected import Corrected
from splatad_ns.terrain.joining.moving_rays import camera_rays, lidar_rays
from splatad_ns.terrain.joining.survey import Echoes, Glance, Survey, on_actors

if TYPE_CHECKING:
    from splatad_ns.simulation.simulator import Simulator

SWEEP_SPACING, IMAGE_SPACING = 1.0, 3.0
"""Metres between the captures that are rendered. A radian of turning counts as `LEVER` metres."""
LEVER = 10.0
GLANCE_SIDE = 320
"""Pixels."""


@torch.no_grad()
def survey_of(recorded: "Simulator") -> Survey:
    """Of a simulator without edits."""
    movers = [recorded.actor(track.id) for track in recorded.scene.recording.actors]
    lidars, cameras = recorded.lidars.values(), recorded.cameras.values()
    sweeps = [
        _echoes(recorded, lidar, time, movers) for lidar in lidars for time in _times(recorded, lidar, SWEEP_SPACING)
    ]
    glances = [
        _glance(recorded, camera, time, movers)
        for camera in cameras
        for time in _times(recorded, camera, IMAGE_SPACING)
    ]
    return Survey(sweeps, glances, recorded.scene.device)


def road_of(recorded: Corrected) -> Float64[np.ndarray, "N 3"]:
    """The path that the vehicle's wheels took."""
    poses = recorded.ego.at(np.linspace(*recorded.scene.recording.span, 100))
    return (poses @ np.linalg.solve(poses[0], recorded.start_on_road))[:, :3, 3]


def _times(recorded: "Simulator", sensor: Camera | Lidar, spacing: float) -> Iterator[float]:
    times = [capture.time for capture in recorded.scene.recording.captures if capture.sensor == sensor.name]
    last = np.full((3, 2), np.inf)
    for time in times:
        place = recorded.ego.at(time)[:3, [3, 0]] * (1, LEVER)
        if np.linalg.norm(place - last) >= spacing or time == times[-1]:
            last = place
            yield time


def _echoes(recorded: "Simulator", lidar: Lidar, time: float, movers: list[Track]) -> Echoes:
    sweep, motion = recorded.render_lidar(lidar, time), recorded.viewpoint(lidar, time).motion
    ranges, intensities = torch.from_numpy(np.stack([sweep.ranges, sweep.intensities])).to(recorded.scene.device)
    origins, directions = lidar_rays(sweep, motion)
    points = torch.addcmul(origins, directions, ranges)[:, 0]
    static = (ranges > 0) & ~on_actors(points, movers, time)
    return Echoes(motion.position[:, None], points[:, static], intensities[static])


def _glance(recorded: "Simulator", camera: Camera, time: float, movers: list[Track]) -> Glance:
    scale = min(GLANCE_SIDE / max(camera.width, camera.height), 1)
    width, height = (max(round(scale * side), 1) for side in (camera.width, camera.height))
    x, y = width / camera.width, height / camera.height
    small = replace(
        camera, width=width, height=height, fx=x * camera.fx, fy=y * camera.fy, cx=x * camera.cx, cy=y * camera.cy
    )
    viewpoint, staging = recorded.viewpoint(small, time), recorded.staging(time)
    image = recorded.scene.render_camera(small, viewpoint, staging=staging)
    gbuffer = recorded.gbuffer(image, small, viewpoint, staging)
    delay = recorded.camera_delay(small)
    origins, directions, forward = camera_rays(gbuffer.camera, small, viewpoint.motion.after(delay))
    points, sky = torch.addcmul(origins, directions, image.depth / forward), gbuffer.sky > 0.5
    static = ~sky & (image.alpha > 0.5) & ~on_actors(points, movers, time + delay)
    return Glance(gbuffer.camera, image.rgb.permute(2, 0, 1), image.depth.masked_fill(sky, torch.inf), points, static)
