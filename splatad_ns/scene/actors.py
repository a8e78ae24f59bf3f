"""The rigid bodies that carry the Gaussians: the static world, which is body 0, and the actors."""

import numpy as np
import torch
from jaxtyping import Bool, Float64
from torch import Tensor, nn

from splatad_ns.drive.trajectory import Trajectory
from splatad_ns.scene.motion import Motion
from splatad_ns.scene.paths import Paths
from splatad_ns.scene.recording import Recording


class Actors(nn.Module):
    """Labels are sampled, and corrections learned, at the training times of the first lidar, or else the first
    camera. Other times interpolate, so no label or correction rests on a held-out frame."""

    lifetimes: Float64[Tensor, "B 2"]

    def __init__(self, recording: Recording) -> None:
        super().__init__()
        names = [lidar.name for lidar in recording.lidars] + [camera.name for camera in recording.cameras]
        by_sensor = ([capture.time for capture in recording.captures if capture.sensor == name] for name in names)
        knots = next(times for times in by_sensor if times)
        knots = knots if len(knots) > 1 else [knots[0], knots[0] + 0.1]
        world = Trajectory(np.array([0.0]), np.eye(4)[None])
        self.paths = Paths([world, *(track.trajectory for track in recording.actors)], knots)
        lifetimes = [[-np.inf, np.inf], *(track.trajectory.times[[0, -1]] for track in recording.actors)]
        self.register_buffer("lifetimes", torch.tensor(np.array(lifetimes)), persistent=False)
        self.poses = nn.Parameter(torch.zeros(len(knots), len(recording.actors), 6))
        self.velocities = nn.Parameter(torch.zeros(len(knots), len(recording.actors), 6))

    def motion(self, time: float) -> Motion:
        pose, velocity = (
            nn.functional.pad(self.paths.interpolate(table, time), (0, 0, 1, 0))
            for table in (self.poses, self.velocities)
        )
        return self.paths.at(time).nudged(pose).sped(velocity)

    def present(self, time: float) -> Bool[Tensor, " B"]:
        return (self.lifetimes[:, 0] <= time) & (time <= self.lifetimes[:, 1])
