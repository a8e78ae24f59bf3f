"""The rigid bodies that carry the Gaussians: the static world, which is body 0, and the actors."""

import numpy as np
import torch
from jaxtyping import Bool
from torch import Tensor, nn

from splatad_ns.geometry import Trajectory, splines
from splatad_ns.geometry.motion import Motion, on_host, retracted
from splatad_ns.geometry.splines import SampledTrajectories
from splatad_ns.kernels.gather import Rows, gather
from splatad_ns.kernels.motion import corrected
from splatad_ns.scene.part import Part
from splatad_ns.scene.recording import Recording


class Actors(Part):
    """Labels are sampled, and corrections learned, at the training times of the first lidar, or else the first
    camera. Other times interpolate, so no label or correction rests on a held-out frame."""

    rate = "actors"

    def __init__(self, recording: Recording) -> None:
        super().__init__()
        knots = next(filter(None, map(recording.times_of, (*recording.lidars, *recording.cameras))))
        self.knots = np.array(knots if len(knots) > 1 else [knots[0], knots[0] + 0.1])
        self.labelled = [track.trajectory for track in recording.actors]
        world = Trajectory(np.array([0.0]), np.eye(4)[None])
        self.sampled = SampledTrajectories([world, *self.labelled], self.knots)
        lifetimes = [[-np.inf, np.inf], *(trajectory.times[[0, -1]] for trajectory in self.labelled)]
        self.lifetimes = np.array(lifetimes)
        self.poses = nn.Parameter(torch.zeros(len(self.knots), len(recording.actors), 6))
        self.velocities = nn.Parameter(torch.zeros(len(self.knots), len(recording.actors), 6))

    def motion(self, time: float) -> Motion:
        """Every body's pose and velocity, with the learned corrections."""
        between = splines.linear_weights(self.knots, time)
        (changes,) = gather([Rows(self.poses, *between), Rows(self.velocities, *between)], blank=1)  # for the world
        return corrected(self.sampled.at(time, changes.device), changes)

    def present(self, time: float) -> Bool[Tensor, " B"]:
        """Which bodies exist at a time."""
        present = (self.lifetimes[:, 0] <= time) & (time <= self.lifetimes[:, 1])
        return torch.from_numpy(present).to(self.poses.device, non_blocking=True)

    def trajectory(self, actor: int) -> Trajectory:
        """The corrected path along which an actor's Gaussians are carried, for as long as it exists."""
        labels = self.labelled[actor].times
        beyond = labels[(labels < self.knots[0]) | (labels > self.knots[-1])]
        times = np.unique(np.concatenate([self.knots.clip(labels[0], labels[-1]), beyond, labels[[0, -1]]]).round(6))
        corrections = splines.linear(on_host(self.poses[:, actor]), self.knots, times)
        return Trajectory(times, retracted(self.labelled[actor].at(times), corrections))
