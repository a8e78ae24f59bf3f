"""The tracked boxes of a bag, from `vision_msgs/Detection3DArray`."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np
from jaxtyping import Int64

from splatad_ns.dataparsers.bag.clocks import Clocks
from splatad_ns.dataparsers.bag.poses import Route
from splatad_ns.dataparsers.bag.storage import NANOSECONDS
from splatad_ns.dataparsers.bag.survey import BOX_TYPE, Box, Survey
from splatad_ns.dataparsers.bag.transforms import Tree
from splatad_ns.drive.drive_json import schema
from splatad_ns.drive.files import reading
from splatad_ns.drive.log import LogError
from splatad_ns.drive.trajectory import from_quaternions
from splatad_ns.geometry import Poses, Trajectory

DEFORMABLE = re.compile("pedestrian|person|human|cycl|rider|animal")
"""In a label."""


def tracks_of(
    survey: Survey, tree: Tree, route: Route | None, clocks: Clocks, named: Collection[str]
) -> list[schema.TrackEntry]:
    """The tracks of the `named` topic of boxes, or else of the one with most."""
    storage = clocks.storage
    chosen = [topic for topic in named if storage.types[topic] == BOX_TYPE]
    if len(chosen) > 1:
        raise LogError(f"--topics names several topics of boxes: {', '.join(chosen)}. Give one.")
    topics = chosen or [topic for topic, kind in storage.types.items() if kind == BOX_TYPE]
    if not topics:
        return []
    topic = max(topics, key=lambda each: len(survey.boxes[each]))
    try:
        if not (boxes := survey.boxes[topic]):
            raise ValueError("it has none with a track id that can be read")
        if route is None:
            raise ValueError("the bag has no poses by which to place them")
        times = clocks.corrected(topic, np.array([(box.received, box.stamp) for box in boxes]))
        with reading(f"{storage.path}: {topic}", "Mend its boxes, or record the bag without it."):
            values = np.array([box.pose for box in boxes])
            poses = from_quaternions(values[:, 3:], values[:, :3])
        for frame in {box.frame for box in boxes}:
            own = np.array([box.frame == frame for box in boxes])
            poses[own] = _world_from(frame, times[own, 1], tree, route) @ poses[own]
    except LogError:
        raise
    except ValueError as error:
        if chosen:
            raise LogError(f"{storage.path}: the boxes of {topic} cannot be used, since {error}.") from error
        warnings.warn(f"The boxes of {topic} are not used, since {error}.", stacklevel=2)
        return []
    return list(_tracks(boxes, times[:, 1], poses))


def dated_poses(stamps: Int64[np.ndarray, " T"], poses: Poses) -> list[schema.DatedPose]:
    """Poses that are known to be rigid, as entries. To validate each would take seconds."""
    rows = zip(stamps.tolist(), poses[:, :3].tolist(), strict=True)
    return [schema.DatedPose.model_construct(time=stamp, matrix=matrix) for stamp, matrix in rows]


def _world_from(frame: str, stamps: Int64[np.ndarray, " T"], tree: Tree, route: Route) -> Poses:
    """Boxes in a frame on the vehicle go by the poses that were chosen, which need not be those of tf."""
    branches = tree.between(route.vehicle or "", frame)
    if frame != route.world and branches and not any(edge.moves for branch in branches for edge in branch):
        ego = Trajectory((route.stamps - route.stamps[0]) / NANOSECONDS, route.world_from_ego)
        return ego.at((stamps - route.stamps[0]) / NANOSECONDS) @ tree.poses(route.vehicle or "", frame, stamps)
    if (poses := tree.poses(route.world, frame, stamps)) is None:
        raise ValueError(f"tf does not join their frame, '{frame}', to '{route.world}'")
    return poses


def _tracks(boxes: Sequence[Box], stamps: Int64[np.ndarray, " N"], poses: Poses) -> Iterator[schema.TrackEntry]:
    rows: dict[str, dict[int, int]] = defaultdict(dict)
    for row, (box, stamp) in enumerate(zip(boxes, stamps.tolist(), strict=True)):
        if all(0 < side < np.inf for side in box.size):
            rows[box.id[-schema.LONGEST_NAME :]][stamp] = row
    for name, by_stamp in rows.items():
        own = list(by_stamp.values())
        label = Counter(boxes[row].label for row in own).most_common(1)[0][0]
        length, width, height = np.median([boxes[row].size for row in own], axis=0).tolist()
        yield schema.TrackEntry(
            id=name,
            label=label,
            size=(length, width, height),
            deformable=bool(DEFORMABLE.search(label.lower())),
            poses=dated_poses(stamps[own], poses[own]),
        )
