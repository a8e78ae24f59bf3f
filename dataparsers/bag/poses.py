"""The vehicle's poses in a bag: from tf, or from a topic of odometry or poses."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int64

from splatad_ns.dataparsers.bag.clocks import Clocks, Times, overlap
from splatad_ns.dataparsers.bag.rig import RigFile
from splatad_ns.dataparsers.bag.storage import Storage
from splatad_ns.dataparsers.bag.survey import POSE_TYPES, TF_TYPES, Link, Survey
from splatad_ns.dataparsers.bag.transforms import Edge, Tree
from splatad_ns.drive.log import LogError
from splatad_ns.geometry import Poses, to_parent

JUMP = 0.05
"""Metres by which a localiser's correction may move the vehicle at once."""


@dataclass(frozen=True, eq=False)
class Route:
    topic: str
    world: str
    vehicle: str | None
    times: Times
    """Of the messages that it comes from."""
    stamps: Int64[np.ndarray, " T"]
    world_from_ego: Poses


@dataclass(frozen=True)
class PoseSources:
    storage: Storage
    survey: Survey
    tree: Tree
    rig: RigFile
    clocks: Clocks
    vehicle: str | None

    def route(self, named: Collection[str], captures: Times) -> Route | None:
        """The poses of the `named` topic, or else of tf or the odometry with most, that cover any of the captures."""
        types = self.storage.types
        chosen = [topic for topic in named if types[topic] in (*TF_TYPES, *POSE_TYPES)]
        if len(chosen) > 1:
            raise LogError(f"--topics names several sources of poses: {', '.join(chosen)}. Give one.")
        links = sorted(self.survey.links(POSE_TYPES), key=lambda link: (link.parent != "map", -len(link.times)))
        sources: list[Link | None] = [None, *links]
        if chosen:
            sources = [None] if types[chosen[0]] in TF_TYPES else [link for link in links if link.topic == chosen[0]]
        unused = []
        for place, link in enumerate(sources):
            try:
                route = self._of_topic(link, bool(chosen)) if link else self._of_tf()
                if route and not any(overlap(route.times[:, each], captures[:, each]) for each in (0, 1)):
                    raise ValueError("its poses are from another time than the sensors' messages")
            except LogError:
                raise
            except ValueError as error:
                unused.append(f"{link.topic if link else 'tf'} is not used for poses, since {error}.")
                continue
            if route:
                if others := sorted({each.topic for each in sources[place + 1 :] if each}):
                    message = f"The poses are those of {route.topic}. --topics can choose {' or '.join(others)}."
                    warnings.warn(message, stacklevel=2)
                return route
        if chosen:
            cause = unused[0] if unused else f"{chosen[0]} has no poses of '{self.vehicle}' that change."
            raise LogError(f"{self.storage.path}: {cause} Choose another topic, or give --lidar-odometry.")
        for message in unused:
            warnings.warn(message, stacklevel=2)
        return None

    def _of_topic(self, link: Link, is_named: bool) -> Route:
        """Raises `ValueError` if the poses are not known to be the vehicle's."""
        edge = Edge.of(link, self.clocks)
        if not link.child and not is_named:
            raise ValueError("it does not say which frame moves: name it with --topics if that is the vehicle's")
        if self.rig.keys.world_frame not in (None, link.parent):
            raise ValueError(f"it is in the frame '{link.parent}', and {self.rig.path} asks for another")
        # Where the rig file mounts every sensor, it mounts them on whatever moves.
        moving = link.child or self.vehicle or ""
        moving_from_ego = self.tree.poses(moving, self.vehicle or moving, edge.stamps)
        if moving_from_ego is None:
            raise ValueError(
                f"nothing joins its frame, '{moving}', to '{self.vehicle}': give the mountings in {self.rig.path}"
            )
        poses = edge.path.world_from_body @ moving_from_ego
        return Route(link.topic, link.parent, self.vehicle or link.child, edge.times, edge.stamps, poses)

    def _of_tf(self) -> Route | None:
        """A fixed transform from the map is no pose: people add one so that RViz shows something."""
        if self.vehicle is None:
            return None
        world = self._world(self.vehicle)
        if (branches := self.tree.between(world, self.vehicle)) is None:
            raise ValueError(f"it does not join '{self.vehicle}' to '{world}'")
        if not (moving := [edge for branch in branches for edge in branch if edge.moves]):
            return None
        finest = max(moving, key=lambda edge: len(edge.stamps))
        poses = self.tree.poses(world, self.vehicle, finest.stamps)
        assert poses is not None
        return Route(finest.topic, world, self.vehicle, finest.times, finest.stamps, poses)

    def _world(self, vehicle: str) -> str:
        """The map or else the root, but the odometry's frame where a localiser makes the vehicle jump."""
        if self.rig.keys.world_frame:
            return self.rig.keys.world_frame.lstrip("/")
        lineage = [frame for frame in self.tree.lineage(vehicle) if frame != "earth"]  # whose z does not point up
        names = [frame.rpartition("/")[2] for frame in lineage]
        world = lineage[names.index("map")] if "map" in names else lineage[-1]
        odom = lineage[names.index("odom")] if "odom" in names else world
        if odom != world and (edge := self.tree.edges.get(odom)) and edge.moves:
            places = self.tree.poses(odom, vehicle, edge.stamps[1:])
            assert places is not None
            before, after = (to_parent(edge.at(each), places[:, :3, 3]) for each in (edge.stamps[:-1], edge.stamps[1:]))
            if (jump := np.linalg.norm(after - before, axis=1).max()) > JUMP:
                message = f"The poses are those in {odom}, since in {world} they jump by up to {jump:.2f} m."
                warnings.warn(message, stacklevel=2)
                return odom
        return world
