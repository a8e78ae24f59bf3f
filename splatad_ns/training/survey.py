"""What seeding and the loss terms both need to know of a drive, worked out once."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial import KDTree

from splatad_ns.drive.attachments import attach
from splatad_ns.drive.ground import Ground
from splatad_ns.drive.log import DriveLog, Track
from splatad_ns.drive.movers import find_movers
from splatad_ns.drive.registration import register
from splatad_ns.scene.recording import Recording
from splatad_ns.training.cache import decoded_once
from splatad_ns.training.config import TrainingConfig
from splatad_ns.training.memory import free_memory
from splatad_ns.training.road import Tiling
from splatad_ns.training.sky_masks import SkyMasks

MEMORY_SHARE = 0.25
"""Of the host's free memory, for the captures that are kept decoded for as long as a survey lives."""
POSE_MARGIN, ACTOR_REACH = 2.0, 300.0
"""A segment keeps the poses for so many seconds beyond its ends, and the actors within so many metres of its path."""


@dataclass(frozen=True, eq=False)
class Survey:
    log: DriveLog
    """The training part, with the poses of `recording`."""
    recording: Recording
    config: TrainingConfig

    @staticmethod
    def of(log: DriveLog, span: tuple[float, float], config: TrainingConfig) -> "Survey":
        """Registers the training part of a log and finds its movers. `span` is the whole log's."""
        log = _keeping(log)
        log = register(log) if config.correct_trajectory and not log.is_posed_by_lidar else log
        recording = Recording.of(log, span)
        if config.find_movers:
            found = find_movers(log, (*recording.actors, *recording.parked))
            recording = replace(recording, actors=attach(recording.actors, found))
        return Survey(log, recording, config)

    @staticmethod
    def within(whole: Recording, log: DriveLog, span: tuple[float, float], config: TrainingConfig) -> "Survey":
        """For a segment of a drive that has been surveyed whole, whose poses and actors it takes."""
        start, end = span
        ego = whole.ego.between(start - POSE_MARGIN, end + POSE_MARGIN)
        log = replace(_keeping(log), ego=ego, tracks=())
        path = KDTree(ego.at(np.linspace(start, end, 200))[:, :3, 3])

        def near(tracks: Sequence[Track]) -> tuple[Track, ...]:
            own = (track for track in tracks if track.trajectory.times[0] < end and start < track.trajectory.times[-1])
            cut = (replace(t, trajectory=t.trajectory.between(start - POSE_MARGIN, end + POSE_MARGIN)) for t in own)
            return tuple(t for t in cut if path.query(t.trajectory.world_from_body[:, :3, 3])[0].min() < ACTOR_REACH)

        return Survey(
            log, replace(Recording.of(log, span), actors=near(whole.actors), parked=near(whole.parked)), config
        )

    @staticmethod
    def along(recording: Recording, log: DriveLog, config: TrainingConfig) -> "Survey":
        """For a scene that exists, and has its poses and actors already."""
        return Survey(replace(_keeping(log), ego=recording.ego), recording, config)

    @functools.cached_property
    def tiling(self) -> Tiling | None:
        """Under a low cap, the ground has its share of the Gaussians as a coarser grid."""
        seeding, cap = self.config.seeding, self.config.densification.max_gaussians
        guessed = seeding.stereo_points + seeding.near_points + seeding.far_points
        wanted = seeding.ground_points + seeding.lidar_points + guessed
        count = int(seeding.ground_points * min(cap / max(wanted, 1), 1))
        ground = Ground.of(self.log, self.recording.actors) if count else None
        return Tiling(ground, self.log, count) if ground else None

    @functools.cached_property
    def sky(self) -> SkyMasks:
        return SkyMasks(self.log)


def _keeping(log: DriveLog) -> DriveLog:
    return decoded_once(log, MEMORY_SHARE * free_memory(torch.device("cpu")))
