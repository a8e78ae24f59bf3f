"""Tracks for the moving objects that a log has no boxes for, from its sweeps alone.

An object that stands in space which a neighbouring sweep saw through has moved. It is followed from sweep to sweep by
aligning its points, and gets a box if that gives a steady path.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float64, Int64
from scipy.ndimage import distance_transform_edt, percentile_filter
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from splatad_ns.drive.free_space import FreeSpace
from splatad_ns.drive.log import DriveLog, SweepCapture, Track
from splatad_ns.drive.tracks import extend, inside_box
from splatad_ns.geometry import Trajectory, cluster_labels, grouped, rigid, to_child, voxel_downsample

LABEL = "unlabelled"
WITNESSES = (-4, -2, -1, 1, 2, 4)
"""The sweeps whose free space is asked, counted from an object's own."""
REACH, LONGEST, FEWEST_POINTS = 80.0, 26.0, 10
"""Metres from the vehicle, an object's length in metres, and its returns."""
MOVED_SHARE = 0.3
"""Of an object's returns, in the witnesses' free space."""
FEWEST_SIGHTINGS, SLOWEST, FASTEST, HARDEST = 3, 0.8, 45.0, 8.0
"""Of a track: sweeps that show it moved, its speeds in m/s, and its acceleration in m/s²."""
SHORTEST_VEHICLE, LONG = 2.2, 7.0
COASTING = 0.8
"""Seconds for which a vehicle is taken to drive on before it is first found and after it is lost."""
MATCH, LEAST_FITNESS = 0.3, 0.6
"""Two sightings are of one object if this share of the smaller one's points can be brought within so many metres."""
GROUND_CELL, GROUND_WINDOW = 1.0, 5
"""The ground is found from the lowest returns in so many cells of so many metres across."""
GROUND_PERCENTILE = 20
"""Of those. The very lowest may be a reflection, which seems to lie under the road."""
GROUND_SECONDS, SHORTEST_SLOPE = 0.6, 10.0
"""Over which the ground's height under an object is smoothed, and the metres over which its slope is taken at least."""
CLEARANCE, HEADROOM = 0.3, 4.5
"""Metres above the ground between which returns count."""
VOXEL, GAP = 0.2, 0.7
"""Metres. Returns closer than `GAP` are of one object."""


def heights_above_ground(points: Float64[np.ndarray, "N 3"]) -> Float64[np.ndarray, " N"]:
    """Each point's metres above the ground, which is estimated from the lowest returns around it."""
    cells = tuple(((points[:, :2] - points[:, :2].min(axis=0)) / GROUND_CELL).astype(int).T)
    lowest = np.full([axis.max() + 1 for axis in cells], np.inf)
    np.minimum.at(lowest, cells, points[:, 2])
    filled = lowest[tuple(distance_transform_edt(np.isinf(lowest), return_distances=False, return_indices=True))]
    return points[:, 2] - percentile_filter(filled, GROUND_PERCENTILE, GROUND_WINDOW)[cells]


def objects(points: Float64[np.ndarray, "N 3"], heights: Float64[np.ndarray, " N"]) -> list[Int64[np.ndarray, "M"]]:
    """The rows of each Euclidean cluster of the points that stand above the ground."""
    standing = np.flatnonzero((heights > CLEARANCE) & (heights < HEADROOM))
    if len(standing) == 0:
        return []
    first, voxel = voxel_downsample(points[standing], VOXEL)
    labels = cluster_labels(points[standing[first]], GAP)[voxel]
    return [standing[rows] for rows in grouped(labels)]


@dataclass(frozen=True, eq=False)
class _Sighting:
    points: Float64[np.ndarray, "N 3"]
    time: float
    ground: float
    moved: bool

    @functools.cached_property
    def centre(self) -> Float64[np.ndarray, " 3"]:
        return self.points.mean(axis=0)


Path = list[tuple[_Sighting, Float64[np.ndarray, " 3"]]]
"""Each sighting, and where one fixed point of the object was then."""


def find_movers(log: DriveLog, known: Sequence[Track]) -> tuple[Track, ...]:
    """Tracks for what moves outside the `known` boxes, each from a little before it is seen to a little after."""
    found: list[Track] = []
    for lidar in log.lidars:
        sweeps = [sweep for sweep in log.sweeps if sweep.sensor is lidar]
        if len(sweeps) >= FEWEST_SIGHTINGS:
            spacing = float(np.median(np.diff([sweep.time for sweep in sweeps])))
            for path in _paths(list(_sightings(sweeps, log.ego, [*known, *found]))):
                names = (f"{LABEL}-{number}" for number in range(len(known) + len(found) + 1))
                taken = {track.id for track in (*known, *found)}
                track = _boxed(path, next(name for name in names if name not in taken))
                found.append(extend(track, spacing if track.deformable else max(spacing, COASTING)))
    return tuple(found)


def _sightings(sweeps: Sequence[SweepCapture], ego: Trajectory, known: Sequence[Track]) -> Iterator[list[_Sighting]]:
    space = functools.lru_cache(4 * max(WITNESSES))(lambda index: FreeSpace(sweeps[index], ego))
    for index, capture in enumerate(sweeps):
        points, times = space(index).points, space(index).times
        near = np.linalg.norm(points - ego.at(capture.time)[:3, 3], axis=1) < REACH
        points, times = points[near], times[near]
        if len(points) == 0:
            yield []
            continue
        heights = heights_above_ground(points)
        free = np.ones(len(points), bool)
        for track in known:
            free &= ~inside_box(track, points, times)[0]
        points, times, heights = points[free], times[free], heights[free]
        witnesses, seen = [space(index + k) for k in WITNESSES if 0 <= index + k < len(sweeps)], []
        for rows in objects(points, heights):
            if len(rows) >= FEWEST_POINTS and np.hypot(*np.ptp(points[rows, :2], axis=0)) < LONGEST:
                # The two sides of the seam are a whole revolution apart in time, so only the larger is kept.
                middle = np.quantile(times[rows], 0.5, method="lower")
                rows = rows[np.abs(times[rows] - middle) < capture.sensor.period / 2]
                own = points[rows][voxel_downsample(points[rows], 0.1)[0]]
                moved = np.any([witness.holds(own) for witness in witnesses], axis=0).mean() >= MOVED_SHARE
                seen.append(_Sighting(own, times[rows].mean(), np.median(points[rows, 2] - heights[rows]), moved))
        yield seen


def _paths(sightings: list[list[_Sighting]]) -> Iterator[Path]:
    """The largest objects choose first, and use up their sightings."""
    starts = [(index, each) for index, seen in enumerate(sightings[:-1]) for each in seen if each.moved]
    for index, start in sorted(starts, key=lambda pair: -len(pair[1].points)):
        if start in sightings[index]:
            path = _followed([(start, start.centre)], sightings[index + 1 :])
            path = _followed(path[::-1], sightings[:index][::-1])[::-1] if len(path) > 1 else path
            (first, begin), (last, end) = path[0], path[-1]
            moved = sum(each.moved for each, _ in path)
            fast = np.linalg.norm(end - begin) > SLOWEST * (last.time - first.time)
            if fast and moved >= max(FEWEST_SIGHTINGS, len(path) / 3):
                used = {each for each, _ in path}
                sightings = [[each for each in seen if each not in used] for seen in sightings]
                yield path


def _followed(path: Path, later: list[list[_Sighting]]) -> Path:
    """Carries on until the object is missed in two sweeps running."""
    missed = 0
    for seen in later:
        step = _next(path, seen)
        if step is None:
            missed += 1
        else:
            path, missed = [*path, step], 0
        if missed == (1 if len(path) == 1 else 2):
            break
    return path


def _next(path: Path, seen: list[_Sighting]) -> tuple[_Sighting, Float64[np.ndarray, " 3"]] | None:
    last, place = path[-1]
    before, earlier = path[max(len(path) - 3, 0)]
    velocity = None if before is last else (place - earlier) / (last.time - before.time)
    best, step = LEAST_FITNESS, None
    for each in seen:
        seconds, between = each.time - last.time, each.centre - last.centre
        if velocity is None:
            guess, slack = between * [1, 1, 0], 2.0
            possible = each.moved and np.linalg.norm(between) < FASTEST * abs(seconds)
        else:
            guess, slack = velocity * seconds, MATCH + HARDEST * seconds**2
            possible = np.linalg.norm(between - guess) < slack + 2.0
        if not (possible and abs(seconds) > 1e-3 and 1 / 4 < len(each.points) / len(last.points) < 4):
            continue
        for start in _starts(last.points, each.points, guess):
            # On a hill, the object rises with the ground under it.
            offset, fitness = _align(last.points, each.points, np.append(start[:2], each.ground - last.ground))
            merit = fitness - 0.01 * np.linalg.norm(offset - (0 if velocity is None else guess))
            if merit > best and np.linalg.norm(offset - guess) < slack:
                best, step = float(merit), (each, place + offset)
    return step


def _starts(points: np.ndarray, target: np.ndarray, guess: Float64[np.ndarray, " 3"]) -> list[np.ndarray]:
    """Where to start ICP. It would stay anywhere along a long flat side, so each end of that is tried too."""
    way = guess / max(float(np.linalg.norm(guess)), 1e-6)
    ends, later_ends = (np.quantile(each @ way, [0, 1]) for each in (points, target))
    return [guess, *np.outer(later_ends - ends, way)] if np.ptp(ends) > LONG else [guess]


def _align(
    points: Float64[np.ndarray, "N 3"], target: Float64[np.ndarray, "M 3"], offset: Float64[np.ndarray, " 3"]
) -> tuple[Float64[np.ndarray, " 3"], float]:
    """The translation that lays the points on the target, by level ICP, and its fitness: the share that match."""
    if len(points) > len(target):
        back, fitness = _align(target, points, -offset)
        return -back, fitness
    tree = KDTree(target)
    for _ in range(10):
        distances, nearest = tree.query(points + offset)
        weights = 1 / (1 + (distances / MATCH) ** 2)
        offset = offset + np.average(target[nearest] - points - offset, axis=0, weights=weights) * [1, 1, 0]
    return offset, float(np.mean(distances < MATCH))


def _boxed(path: Path, name: str) -> Track:
    """The box faces the way that the object goes, and holds all that was seen of it."""
    times, places = np.array([each.time for each, _ in path]), np.stack([place for _, place in path])
    places[:, 2] = _smoothed(times, np.array([each.ground for each, _ in path]))
    steps = np.arange(len(path))
    travel = places[np.minimum(steps + 3, len(path) - 1)] - places[np.maximum(steps - 3, 0)]
    yaws = np.arctan2(travel[:, 1], travel[:, 0])
    pitches = -np.arctan2(travel[:, 2], np.hypot(travel[:, 0], travel[:, 1]).clip(min=SHORTEST_SLOPE))
    poses = rigid(Rotation.from_euler("ZY", np.column_stack([yaws, pitches])), places)
    local = np.concatenate([to_child(pose, each.points) for pose, (each, _) in zip(poses, path, strict=True)])
    low, high = np.quantile(local, [0.002, 0.998], axis=0) + np.array([[-0.1], [0.1]])
    low[2] = min(low[2], 0.15)
    trajectory = Trajectory(times, poses).offset_by(rigid(translation=(low + high) / 2))
    length, width, height = (high - low).tolist()
    return Track(name, LABEL, (length, width, height), trajectory, deformable=length < SHORTEST_VEHICLE and width < 1.2)


def _smoothed(times: Float64[np.ndarray, " T"], heights: Float64[np.ndarray, " T"]) -> Float64[np.ndarray, " T"]:
    """By a line through each height's neighbours, which follows a road over a crest."""
    weights = 1 / (1 + ((times - times[:, None]) / GROUND_SECONDS) ** 2)
    return np.array([np.polyfit(times - time, heights, 1, w=row)[1] for time, row in zip(times, weights, strict=True)])
