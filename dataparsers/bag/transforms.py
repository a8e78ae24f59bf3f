"""tf: a tree of frames, each fixed in its parent or moving in it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Int64
from numpy.typing import ArrayLike

from splatad_ns.dataparsers.bag.clocks import Clocks, Times
from splatad_ns.dataparsers.bag.storage import NANOSECONDS
from splatad_ns.dataparsers.bag.survey import Link, is_static
from splatad_ns.geometry import Poses, Trajectory

VEHICLE_FRAMES = ("base_link", "base_footprint", "ego_vehicle", "vehicle", "ego")
WORLD_FRAMES = re.compile(r"(.*/)?(map|odom|world|earth|utm|camera_init)")
STILL = 1e-6
"""By so little may the poses of a fixed frame differ. ROS 1 sends many on /tf, again and again."""


@dataclass(frozen=True, eq=False)
class Edge:
    """A frame's poses in its parent."""

    topic: str
    parent: str
    times: Times
    """As they were received, with corrected stamps."""
    stamps: Int64[np.ndarray, " T"]
    """Rising, and each one once."""
    path: Trajectory
    """In seconds after the first of the stamps."""

    @classmethod
    def of(cls, link: Link, clocks: Clocks) -> Self:
        """Of two poses with one stamp, the later to arrive counts. So does the last of a static transform."""
        times, poses = clocks.corrected(link.topic, link.times), link.poses
        stamps, places = np.unique(times[::-1, 1], return_index=True)
        if is_static(link.topic) or np.ptp(poses, axis=0).max() < STILL:
            stamps, places = times[-1:, 1], np.array([0])
        path = Trajectory((stamps - stamps[0]) / NANOSECONDS, poses[::-1][places])
        return cls(link.topic, link.parent, times, stamps, path)

    @property
    def moves(self) -> bool:
        return len(self.stamps) > 1

    def at(self, stamps: ArrayLike) -> Poses:
        """parent_from_child at any stamps."""
        return self.path.held_at(np.subtract(stamps, self.stamps[0]) / NANOSECONDS)


class Tree:
    def __init__(self, links: Sequence[Link], clocks: Clocks) -> None:
        # Of a frame with two parents, the one that is sent most often counts.
        by_count = sorted(links, key=lambda link: len(link.times))
        self.edges = {link.child: Edge.of(link, clocks) for link in by_count if link.child != link.parent}
        """By child."""
        self.frames = {*self.edges, *(edge.parent for edge in self.edges.values())}

    def lineage(self, frame: str, fixed: bool = False) -> list[str]:
        """A frame, its parent, and so on to the root, or with `fixed` for as long as nothing moves."""
        frames = [frame]
        while (edge := self.edges.get(frames[-1])) and edge.parent not in frames and not (fixed and edge.moves):
            frames.append(edge.parent)
        return frames

    def between(self, first: str, second: str) -> tuple[list[Edge], list[Edge]] | None:
        """The edges from each of two frames up to the nearest one that they share, if there is one."""
        lineages = self.lineage(first), self.lineage(second)
        if (shared := next((frame for frame in lineages[0] if frame in lineages[1]), None)) is None:
            return None
        up_first, up_second = ([self.edges[frame] for frame in each[: each.index(shared)]] for each in lineages)
        return up_first, up_second

    def poses(self, target: str, source: str, stamps: ArrayLike) -> Poses | None:
        """target_from_source at those stamps, or `None` if tf does not join the two frames."""
        if (branches := self.between(target, source)) is None:
            return None
        shared_from = [np.broadcast_to(np.eye(4), (*np.shape(stamps), 4, 4))] * 2
        for side, edges in enumerate(branches):
            for edge in edges:
                shared_from[side] = edge.at(stamps) @ shared_from[side]
        return np.linalg.inv(shared_from[0]) @ shared_from[1]

    def is_vehicle(self, frame: str) -> bool:
        """Whether a frame is named as a vehicle's is, in any namespace."""
        return frame.rpartition("/")[2] in VEHICLE_FRAMES

    def is_common(self, frame: str) -> bool:
        """Whether a frame is the vehicle's or the world's, and so no sensor's."""
        return self.is_vehicle(frame) or bool(WORLD_FRAMES.fullmatch(frame))

    def vehicle_of(self, sensor: str) -> str:
        """The frame of the vehicle that carries a sensor's frame: one that is named so, or else the topmost that is
        fixed to it and is no world."""
        root = self.lineage(sensor)[-1]
        joined = [frame for frame in (*self.lineage(sensor), *sorted(self.frames)) if self.lineage(frame)[-1] == root]
        named = [frame for name in VEHICLE_FRAMES for frame in joined if frame.rpartition("/")[2] == name]
        fixed = [frame for frame in self.lineage(sensor, fixed=True) if not WORLD_FRAMES.fullmatch(frame)]
        return next(iter(named), fixed[-1] if fixed else sensor)
