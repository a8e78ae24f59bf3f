"""The vehicle and its sensors, with the learned corrections to where they were and when."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import ArrayLike
from torch import Tensor, nn

from splatad_ns.errors import InputError
from splatad_ns.geometry import Trajectory, splines
from splatad_ns.geometry.motion import Motion, on_host, retracted
from splatad_ns.geometry.splines import SampledTrajectories
from splatad_ns.kernels.gather import Rows, gather
from splatad_ns.kernels.motion import composed, corrected
from splatad_ns.kernels.penalties import mean_norm
from splatad_ns.scene.part import Part, Regularisers
from splatad_ns.scene.recording import Recording
from splatad_ns.sensors import Camera, Lidar

PATH_STEP = 0.01
"""Seconds between the samples of the vehicle's recorded trajectory."""


@dataclass(frozen=True)
class Viewpoint:
    """From where and when a capture is rendered."""

    motion: Motion
    """Of the sensor, at `time`."""
    time: float
    sensor: int
    """Whose appearance to use: an index into the recording's sensors."""
    delay: Float[Tensor, ""] | None = None
    """Seconds by which the capture truly came after `time`."""
    mix: Float[Tensor, " sensors"] | None = None
    """Shares of the sensors' appearances, in place of that of `sensor` alone."""
    stamp: float | None = None
    """The time whose exposure and glare to show, if `time` has been moved on by the delay."""

    @property
    def appearance_time(self) -> float:
        """The time at which exposure and glare are looked up. They are learned by the images' stamps."""
        return self.time if self.stamp is None else self.stamp


class Rig(Part):
    """The corrections to the trajectory, the extrinsics and the cameras' clocks hold at every time, so held-out
    captures inherit them. Those of single captures exist for training captures only."""

    recorded_extrinsics: Float[Tensor, "S 18"]

    def __init__(self, recording: Recording, knot_spacing: float) -> None:
        super().__init__()
        start, end = recording.span
        self.recording, self.knot_spacing = recording, knot_spacing
        self.sensors = {sensor.name: index for index, sensor in enumerate(recording.sensors)}
        self.captures = {(capture.sensor, capture.frame): index for index, capture in enumerate(recording.captures)}
        times = np.arange(start - PATH_STEP, end + 2 * PATH_STEP, PATH_STEP)
        self.sampled = SampledTrajectories([recording.ego], times)
        extrinsics = torch.tensor(np.stack([s.ego_from_sensor for s in recording.sensors]), dtype=torch.float32)
        self.register_buffer("recorded_extrinsics", Motion.at_rest(extrinsics).table, persistent=False)

        # Metres and radians are kept apart, as they are learned at different rates.
        knots = math.floor((end - start) / knot_spacing) + 4
        self.trajectory_translations, self.trajectory_rotvecs = _zeros(knots, 3), _zeros(knots, 3)
        self.extrinsic_translations, self.extrinsic_rotvecs = _zeros(len(self.sensors), 3), _zeros(len(self.sensors), 3)
        self.delays = _zeros(len(recording.cameras))
        self.capture_poses = _zeros(len(self.captures), 6)
        self.capture_linear, self.capture_angular = _zeros(len(self.captures), 3), _zeros(len(self.captures), 3)

    def ego(self, time: float) -> Motion:
        """The vehicle's corrected motion at a time."""
        return corrected(self._recorded(time), *gather(self._trajectory_rows(time)))

    def trajectory(self, times: Float[np.ndarray, " T"]) -> Trajectory:
        """The poses of `ego` at many times, in float64 on the host."""
        controls = torch.cat([self.trajectory_translations, self.trajectory_rotvecs], dim=1)
        corrections = splines.cubic_b_spline(on_host(controls), self._places(times))
        return Trajectory(times, retracted(self.recording.ego.at(times), corrections))

    def extrinsics(self, sensor: int) -> Float[np.ndarray, "4 4"]:
        """A sensor's corrected `ego_from_sensor`, in float64 on the host."""
        return retracted(self.recording.sensors[sensor].ego_from_sensor, *gather(self._extrinsic_rows(sensor)))

    def viewpoint(self, sensor: str, time: float, frame: int | None = None) -> Viewpoint:
        """Where a sensor of the rig is. A training capture's `frame` adds the corrections that are its own."""
        index = self.sensors[sensor]
        groups = [self._trajectory_rows(time), self._extrinsic_rows(index)]
        if frame is not None and (capture := self.captures.get((sensor, frame))) is not None:
            own = self.capture_poses, self.capture_linear, self.capture_angular
            groups.append([Rows(table, capture) for table in own])
        of_ego, of_extrinsics, *of_capture = gather(*groups)
        extrinsics = corrected(Motion(self.recorded_extrinsics[index]), of_extrinsics)
        motion = composed(corrected(self._recorded(time), of_ego), extrinsics)
        if offsets := self.recording.camera_offsets.get(sensor):
            motion = composed(motion, Motion.of(offsets.held_at(time), np.zeros(6), self.delays.device))
        if of_capture:
            motion = corrected(motion, *of_capture)
        return Viewpoint(motion, time, index, self.delays[index] if index < len(self.delays) else None)

    def viewpoint_beside(self, sensor: Camera | Lidar, time: float) -> Viewpoint:
        """Where a sensor is that was on the vehicle and not trained on. It shares the corrections and the appearance
        of the trained one of its kind that is placed and turned most like it."""
        peers = self.recording.cameras if isinstance(sensor, Camera) else self.recording.lidars
        if not peers:
            raise InputError(f"{sensor.name} cannot be rendered: the scene was trained on no sensor of its kind.")
        peer = min(peers, key=lambda each: np.linalg.norm(each.ego_from_sensor - sensor.ego_from_sensor))
        peer_from_sensor = self.recorded_extrinsics.new_tensor(
            np.linalg.solve(peer.ego_from_sensor, sensor.ego_from_sensor)
        )
        viewpoint = self.viewpoint(peer.name, time)
        return replace(viewpoint, motion=composed(viewpoint.motion, Motion.at_rest(peer_from_sensor)))

    def parameter_groups(self) -> dict[str, list[nn.Parameter]]:
        """The corrections, by the name of their learning rate."""
        return {
            "linear_velocities": [self.capture_linear],
            "angular_velocities": [self.capture_angular],
            "delays": [self.delays],
            "capture_poses": [self.capture_poses],
            "rig_shifts": [self.trajectory_translations, self.extrinsic_translations],
            "rig_turns": [self.trajectory_rotvecs, self.extrinsic_rotvecs],
        }

    def penalties(self, sensor: int, time: float) -> Regularisers:
        """The mean size of each kind of correction."""
        groups = self.parameter_groups()
        return {
            "linear_velocity": mean_norm((self.capture_linear, ...)),
            "angular_velocity": mean_norm((self.capture_angular, ...)),
            "shift": mean_norm((self.capture_poses, np.s_[:, :3]), *((each, ...) for each in groups["rig_shifts"])),
            "turn": mean_norm((self.capture_poses, np.s_[:, 3:]), *((each, ...) for each in groups["rig_turns"])),
        }

    def _recorded(self, time: float) -> Motion:
        return Motion(self.sampled.at(time, self.delays.device).table[0])

    def _places(self, times: ArrayLike) -> np.ndarray:
        return np.subtract(times, self.recording.span[0]) / self.knot_spacing

    def _trajectory_rows(self, time: float) -> list[Rows]:
        first, weights = splines.cubic_weights(len(self.trajectory_rotvecs), self._places(time))
        tables = self.trajectory_translations, self.trajectory_rotvecs
        return [Rows(table, int(first), weights.tolist()) for table in tables]

    def _extrinsic_rows(self, sensor: int) -> list[Rows]:
        return [Rows(self.extrinsic_translations, sensor), Rows(self.extrinsic_rotvecs, sensor)]


def _zeros(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(shape))
