"""What a scene recorded, with the corrections that training found."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from scipy.interpolate import BSpline, make_interp_spline

from splatad_ns.drive.log import Track
from splatad_ns.drive.motion import to_child
from splatad_ns.drive.sensors import Camera, Lidar
from splatad_ns.drive.trajectory import Trajectory
from splatad_ns.scene.recording import TRACK_MARGIN
from splatad_ns.scene.scene import Scene
from splatad_ns.simulation.paths import STEP, Matrix, nudged, pose


class Corrected:
    """Each part is worked out when it is first asked for."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene

    @cached_property
    def ego(self) -> Trajectory:
        rig, (start, end) = self.scene.rig, self.scene.recording.span
        times = np.arange(start - TRACK_MARGIN, end + TRACK_MARGIN, STEP)
        knots = _table(rig.trajectory_shifts, rig.trajectory_turns)
        places = ((times - rig.start) / rig.knot_spacing).clip(0, len(knots) - 3)
        changes = BSpline(np.arange(len(knots) + 4.0) - 3, knots, 3)(places)
        return nudged(Trajectory(times, self.scene.recording.ego.at(times)), changes)

    @cached_property
    def sensors(self) -> dict[str, Camera | Lidar]:
        sensors, rig = self.scene.recording.sensors, self.scene.rig
        recorded = Trajectory(np.arange(len(sensors), dtype=float), np.stack([s.ego_from_sensor for s in sensors]))
        mountings = nudged(recorded, _table(rig.mounting_shifts, rig.mounting_turns)).world_from_body
        return {s.name: replace(s, ego_from_sensor=mounting) for s, mounting in zip(sensors, mountings, strict=True)}

    @cached_property
    def delays(self) -> dict[str, float]:
        """By camera: the seconds from an image's stamp to its exposure."""
        names = [camera.name for camera in self.scene.recording.cameras]
        return dict(zip(names, _table(self.scene.rig.delays).tolist(), strict=True))

    @cached_property
    def tracks(self) -> dict[str, Track]:
        """Those that move come first. They follow the paths along which the scene carries their Gaussians."""
        recording, knots = self.scene.recording, np.array(self.scene.actors.paths.knots)
        changes, tracks = _table(self.scene.actors.poses), {}
        for index, track in enumerate(recording.actors):
            labelled = track.trajectory.times
            beyond = labelled[(labelled < knots[0]) | (labelled > knots[-1])]
            times = np.concatenate([knots.clip(labelled[0], labelled[-1]), beyond, labelled[[0, -1]]])
            times = np.unique(times.round(6))
            change = make_interp_spline(knots, changes[:, index], 1)(times.clip(knots[0], knots[-1]))
            tracks[track.id] = replace(track, trajectory=nudged(Trajectory(times, track.trajectory.at(times)), change))
        return tracks | {track.id: track for track in recording.parked}

    @cached_property
    def start_on_road(self) -> Matrix:
        """The vehicle's first pose, lowered to the road. Datasets put its origin at different heights."""
        first, gaussians = self.ego.at(self.scene.recording.span[0]), self.scene.gaussians
        solid = (gaussians.body_ids == 0) & (gaussians.params["opacities"] > -2)
        x, y, z = to_child(first, _table(gaussians.params["means"][solid])).T
        lane = z[(np.abs(x) < 12) & (np.abs(y) < 1.2) & (z > -3) & (z < 0.3)]
        return first @ pose(z=float(np.median(lane)) if len(lane) else 0)


def _table(*parts: torch.Tensor) -> np.ndarray:
    return torch.cat(parts, dim=-1).detach().double().cpu().numpy()
