"""The vehicle and its sensors, with the learned corrections to where they were and when."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from splatad_ns.scene.motion import Motion
from splatad_ns.scene.paths import Paths
from splatad_ns.scene.recording import Recording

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


class Rig(nn.Module):
    """The corrections to the trajectory, the mountings and the cameras' clocks hold at every time, so held-out
    captures inherit them. Those of single captures exist for training captures only."""

    recorded_mountings: Float[Tensor, "S 4 4"]

    def __init__(self, recording: Recording, knot_spacing: float) -> None:
        super().__init__()
        start, end = recording.span
        self.sensors = {sensor.name: index for index, sensor in enumerate(recording.sensors)}
        self.captures = {(capture.sensor, capture.frame): index for index, capture in enumerate(recording.captures)}
        self.start, self.knot_spacing = start, knot_spacing
        self.path = Paths([recording.ego], np.arange(start - PATH_STEP, end + 2 * PATH_STEP, PATH_STEP).tolist())
        mountings = torch.tensor(np.stack([s.ego_from_sensor for s in recording.sensors]), dtype=torch.float32)
        self.register_buffer("recorded_mountings", mountings, persistent=False)

        # Metres and radians are kept apart, as they are learned at different rates.
        knots = math.floor((end - start) / knot_spacing) + 4
        self.trajectory_shifts, self.trajectory_turns = _zeros(knots, 3), _zeros(knots, 3)
        self.mounting_shifts, self.mounting_turns = _zeros(len(self.sensors), 3), _zeros(len(self.sensors), 3)
        self.delays = _zeros(len(recording.cameras))
        self.capture_poses = _zeros(len(self.captures), 6)
        self.capture_linear, self.capture_angular = _zeros(len(self.captures), 3), _zeros(len(self.captures), 3)

    def ego(self, time: float) -> Motion:
        """The vehicle's recorded motion, corrected by a uniform cubic B-spline."""
        segments = len(self.trajectory_shifts) - 3
        place = min(max((time - self.start) / self.knot_spacing, 0.0), segments)
        k = min(math.floor(place), segments - 1)
        u = place - k
        weights = ((1 - u) ** 3, 3 * u**3 - 6 * u**2 + 4, -3 * u**3 + 3 * u**2 + 3 * u + 1, u**3)
        knots = torch.cat([self.trajectory_shifts[k : k + 4], self.trajectory_turns[k : k + 4]], dim=1)
        correction = torch.stack([knot * (weight / 6) for knot, weight in zip(knots, weights, strict=True)]).sum(dim=0)
        return Motion(*(value[0] for value in vars(self.path.at(time)).values())).nudged(correction)

    def viewpoint(self, sensor: str, time: float, frame: int | None = None) -> Viewpoint:
        """Where a sensor of the rig is. A training capture's `frame` adds the corrections that are its own."""
        index = self.sensors[sensor]
        correction = torch.cat([self.mounting_shifts[index], self.mounting_turns[index]])
        motion = self.ego(time).carrying(Motion.at_rest(self.recorded_mountings[index]).nudged(correction))
        if frame is not None and (capture := self.captures.get((sensor, frame))) is not None:
            velocity = torch.cat([self.capture_linear[capture], self.capture_angular[capture]])
            motion = motion.nudged(self.capture_poses[capture]).sped(velocity)
        return Viewpoint(motion, time, index, self.delays[index] if index < len(self.delays) else None)


def _zeros(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(shape))
