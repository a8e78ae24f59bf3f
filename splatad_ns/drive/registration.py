"""Removes the drift of a log's poses by aligning its sweeps with each other.

The correction is a cubic spline over time of six numbers: a rotation vector about the vehicle's origin and a
translation, both in the world's axes. All sweeps are fitted at once, by Gauss–Newton on point-to-plane distances. The
recorded poses supply the quick motion, so a frame between two sweeps is corrected as well as they are.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float64, Integer
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from splatad_ns.drive.log import DriveLog
from splatad_ns.drive.surfels import Surfels, find_surfels
from splatad_ns.drive.tracks import extend, moving_tracks
from splatad_ns.geometry import Trajectory

Schedule = Sequence[tuple[float, tuple[int, ...]]]

SCHEDULE: Schedule = ((0.3, (1,)), (0.1, (1,)), (0.05, (1, 2)), *[(0.03, (1, 2, 4, 8))] * 4)
"""For each step, the scale of the robust kernel in metres, and how many sweeps apart the aligned pairs are."""
MATCHES = 2500
"""Patches of a sweep that are looked up in each partner."""
MATCH_DISTANCE = 0.6
MIN_NORMAL_COSINE = 0.95
MATCH_NOISE = 0.05
"""Metres. Above a lidar's own noise, because neighbouring patches share their errors."""
LEVER = 15.0
"""Metres at which a rotation is compared with a translation."""
MIN_SENSITIVITY = 2e-3
"""A pair says nothing about a motion that moves its patches along their normals by less than this mean square."""

# Standard deviations of the correction, in radians and metres, and of its first two derivatives.
PRIOR = np.repeat([[5e-3, 3.0], [1e-2, 0.3], [4e-3, 0.2]], 3, axis=1)

Controls = Float64[np.ndarray, "C 6"]


@dataclass(frozen=True, eq=False)
class _Scan:
    """A sweep's patches, with what ties them to the spline."""

    surfels: Surfels
    pivots: Float64[np.ndarray, "S 3"]
    """Where the vehicle was as each patch was seen."""
    controls: Integer[np.ndarray, " K"]
    basis: Float64[np.ndarray, "S K"]
    """The weight of each of those control points at each patch."""


@dataclass(frozen=True, eq=False)
class Correction:
    """Of the trajectory `ego`. Before `start` and after `end` it keeps its last value."""

    spline: BSpline
    ego: Trajectory
    start: float
    end: float

    def of(self, trajectory: Trajectory, times: Float64[np.ndarray, " T"]) -> Trajectory:
        """The corrected poses at these times, of the vehicle or of a thing that was placed by its poses."""
        change, poses = self.spline(times.clip(self.start, self.end)), trajectory.at(times)
        pivots = self.ego.at(times)[:, :3, 3]
        poses[:, :3, 3] -= pivots
        poses[:, :3] = Rotation.from_rotvec(change[:, :3]).as_matrix() @ poses[:, :3]
        poses[:, :3, 3] += pivots + change[:, 3:]
        return Trajectory(times, poses)


def register(log: DriveLog) -> DriveLog:
    """The log with poses that agree with its sweeps, and with its tracks carried along.

    Only `log.sweeps` are looked at. Without two sweeps of one lidar the log comes back as it is.
    """
    runs = [[sweep for sweep in log.sweeps if sweep.sensor is lidar] for lidar in log.lidars]
    runs = [run for run in runs if len(run) > 1]
    if not runs:
        return log
    spacing = min(float(np.median(np.diff([sweep.time for sweep in run]))) for run in runs)
    span = min(run[0].time for run in runs), max(run[-1].time for run in runs)
    moving = [extend(track, spacing) for track in moving_tracks(log)]
    surfels = [[find_surfels(sweep, log.ego, moving) for sweep in run] for run in runs]
    correction = fit_correction(surfels, log.ego, span, spacing)
    tracks = (replace(each, trajectory=correction.of(each.trajectory, each.trajectory.times)) for each in log.tracks)

    # Poses are interpolated linearly, so the spline needs samples of its own where the log has few.
    samples = np.arange(correction.start, correction.end, spacing / 4)
    apart = KDTree(log.ego.times[:, None]).query(samples[:, None])[0] > spacing / 16
    return replace(log, ego=correction.of(log.ego, np.union1d(log.ego.times, samples[apart])), tracks=tuple(tracks))


def fit_correction(
    runs: Sequence[Sequence[Surfels]],
    ego: Trajectory,
    span: tuple[float, float],
    spacing: float,
    deviations: Float64[np.ndarray, "3 6"] = PRIOR,
    schedule: Schedule = SCHEDULE,
) -> Correction:
    """Aligns each lidar's run of sweeps, as `ego` has placed them. They lie `spacing` seconds apart within `span`."""
    # One more interval at each end covers the outer halves of the end sweeps, and the next frame.
    start, end = span[0] - spacing, span[1] + spacing
    knots = start + spacing * np.arange(-3, np.ceil((end - start) / spacing) + 4)
    scans = [[_scan(surfels, ego, knots) for surfels in run] for run in runs]
    controls = np.zeros((len(knots) - 4, 6))
    prior = _prior(len(controls), spacing, deviations)
    for scale, gaps in schedule:
        controls += _step(scans, controls, prior, scale, gaps)
    return Correction(BSpline(knots, controls, 3), ego, start, end)


def _scan(surfels: Surfels, ego: Trajectory, knots: Float64[np.ndarray, " N"]) -> _Scan:
    pivots = ego.at(surfels.times)[:, :3, 3]
    if not len(pivots):
        return _Scan(surfels, pivots, np.empty(0, dtype=int), np.empty((0, 0)))
    basis = BSpline.design_matrix(surfels.times.clip(knots[3], knots[-4]), knots, 3)
    controls = np.unique(basis.indices)
    return _Scan(surfels, pivots, controls, basis[:, controls].toarray())


def _prior(count: int, spacing: float, deviations: Float64[np.ndarray, "3 6"]) -> sparse.csr_array:
    """The information matrix that keeps the correction small and smooth."""
    difference = sparse.eye_array(count, format="csr")
    information = sparse.csr_array((6 * count, 6 * count))
    for row in deviations:
        information += sparse.kron(difference.T @ difference * spacing, np.diag(row**-2.0), format="csr")
        difference = (difference[1:] - difference[:-1]) / spacing
    return information


def _step(
    scans: list[list[_Scan]], controls: Controls, prior: sparse.csr_array, scale: float, gaps: tuple[int, ...]
) -> Controls:
    """Matches the sweeps as they now lie, and gives the Gauss–Newton update."""
    gradient = prior @ controls.ravel()
    known = prior.tocoo()
    entries = [(known.data, known.row, known.col)]
    for source, target, tree in _pairs(scans, controls, gaps):
        jacobian, residuals = _linearise(source, target, tree, scale)
        unknowns = (6 * np.concatenate([source.controls, target.controls])[:, None] + np.arange(6)).ravel()
        np.add.at(gradient, unknowns, jacobian.T @ residuals)
        rows, columns = np.meshgrid(unknowns, unknowns)
        entries.append(((jacobian.T @ jacobian).ravel(), rows.ravel(), columns.ravel()))
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    return -spsolve(sparse.csc_array((values, (rows, columns)), shape=prior.shape), gradient).reshape(-1, 6)


def _pairs(
    scans: list[list[_Scan]], controls: Controls, gaps: tuple[int, ...]
) -> Iterator[tuple[_Scan, _Scan, KDTree]]:
    """Corrected sweeps of one lidar that lie `gaps` apart, with a tree of the second one's patches."""
    for run in scans:
        moved = [_moved(scan, controls) for scan in run if len(scan.pivots)]
        for index, target in enumerate(moved):
            tree = KDTree(target.surfels.centres, balanced_tree=False)
            yield from ((moved[index - gap], target, tree) for gap in gaps if gap <= index)


def _moved(scan: _Scan, controls: Controls) -> _Scan:
    correction = scan.basis @ controls[scan.controls]
    rotation, pivots = Rotation.from_rotvec(correction[:, :3]), scan.pivots + correction[:, 3:]
    centres = rotation.apply(scan.surfels.centres - scan.pivots) + pivots
    normals = rotation.apply(scan.surfels.normals)
    return replace(scan, surfels=replace(scan.surfels, centres=centres, normals=normals), pivots=pivots)


def _linearise(
    source: _Scan, target: _Scan, tree: KDTree, scale: float
) -> tuple[Float64[np.ndarray, "M U"], Float64[np.ndarray, " M"]]:
    """The weighted distances between matching patches, and their derivatives by both sweeps' control points."""
    ours, theirs = source.surfels, target.surfels
    i = np.linspace(0, len(ours.centres) - 1, min(MATCHES, len(ours.centres))).astype(int)
    distances, j = tree.query(ours.centres[i], distance_upper_bound=MATCH_DISTANCE + scale)
    i, j = i[np.isfinite(distances)], j[np.isfinite(distances)]
    alike = np.einsum("ni,ni->n", ours.normals[i], theirs.normals[j]) > MIN_NORMAL_COSINE
    i, j = i[alike], j[alike]

    # Along the mean of both normals, two patches of one curved surface are no distance apart.
    normals = (ours.normals[i] + theirs.normals[j]) / 2
    residuals = np.einsum("ni,ni->n", normals, ours.centres[i] - theirs.centres[j])
    noise = np.sqrt(MATCH_NOISE**2 + 4 * (ours.thickness[i] ** 2 + theirs.thickness[j] ** 2))
    weights = 1 / (1 + (residuals / scale) ** 2) / noise  # the root of Geman–McClure's weight

    # Both sweeps share one derivative, about one pivot, so that moving them together costs exactly nothing.
    pivot = source.pivots.mean(axis=0)
    by_pose = np.hstack([np.cross((ours.centres[i] + theirs.centres[j]) / 2 - pivot, normals), normals])
    by_rotvec, by_offset = np.hsplit(weights[:, None] * by_pose @ _observable(by_pose, weights), 2)
    blocks = []
    for sign, scan, index in ((1, source, i), (-1, target, j)):
        by_correction = sign * np.hstack([by_rotvec + np.cross(pivot - scan.pivots[index], by_offset), by_offset])
        blocks.append((scan.basis[index, :, None] * by_correction[:, None]).reshape(len(i), 6 * len(scan.controls)))
    return np.hstack(blocks), weights * residuals


def _observable(by_pose: Float64[np.ndarray, "M 6"], weights: Float64[np.ndarray, " M"]) -> Float64[np.ndarray, "6 6"]:
    """Projects out the motions that the patches do not resist, such as along a tunnel, where noise would decide."""
    units = np.repeat([LEVER, 1.0], 3)
    rows = weights[:, None] * by_pose / units
    sensitivities, motions = np.linalg.eigh(rows.T @ rows)
    motions = motions[:, sensitivities > MIN_SENSITIVITY * (weights**2).sum()]
    return (motions / units[:, None]) @ (motions.T * units)
