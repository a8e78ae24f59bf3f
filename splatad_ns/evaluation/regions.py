"""Scores of the pixels and rays that fall on moving actors, by their labelled boxes."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool
from PIL import Image, ImageDraw
from scipy.spatial import ConvexHull

from splatad_ns.drive.check.overlays import CORNERS, EDGES, project
from splatad_ns.drive.log import DriveLog, ImageCapture, SweepCapture, Track
from splatad_ns.drive.motion import compensate
from splatad_ns.drive.tracks import inside_box, moving_tracks
from splatad_ns.evaluation.scoring import Capture, Scored, ScoredImage
from splatad_ns.geometry import to_parent

NEAR = 0.5
"""Metres from a camera at which a box is cut off."""


def box_mask(track: Track, image: ImageCapture, log: DriveLog) -> Bool[np.ndarray, "H W"]:
    """The pixels that a track's box covers, whether or not something stands before it."""
    canvas, (first, last) = Image.new("1", (image.sensor.width, image.sensor.height)), track.trajectory.times[[0, -1]]
    corners = to_parent(track.trajectory.at(image.time), CORNERS * track.size)
    outline = np.concatenate([np.linspace(corners[a], corners[b], 17) for a, b in EDGES])
    outline = project(outline, image, log)
    outline = outline[outline[:, 2] > NEAR]
    if first <= image.time <= last and len(outline) > 3:
        points = outline[:, :2].clip(-1e5, 1e5) - 0.5
        hull = points[ConvexHull(points, qhull_options="QJ").vertices]
        ImageDraw.Draw(canvas).polygon(hull.round().ravel().tolist(), 1)
    return np.array(canvas) & (True if image.mask is None else image.mask)


class ActorScores:
    """Pools the errors of all captures, since an actor may fill one image and be a speck in the next."""

    def __init__(self, log: DriveLog) -> None:
        self._log, self._tracks = log, moving_tracks(log)
        self._colours: dict[str | None, np.ndarray] = defaultdict(lambda: np.zeros(2))
        self._rays: dict[str | None, list[np.ndarray]] = defaultdict(list)

    def add(self, capture: Capture, scored: Scored) -> None:
        """Takes in the errors of a capture's pixels or rays that fall on each actor."""
        if isinstance(scored, ScoredImage):
            assert isinstance(capture, ImageCapture)
            errors = (scored.render.rgb - scored.truth).square().mean(dim=2).cpu().numpy()
            for label, mask in self._grouped([box_mask(track, capture, self._log) for track in self._tracks]).items():
                self._colours[label] += errors[mask].sum(), mask.sum()
            return
        assert isinstance(capture, SweepCapture)
        truth, render = (sweep.take(scored.truth.returned) for sweep in (scored.truth, scored.render))
        points = compensate(truth, capture.sensor, self._log.ego, capture.time)
        times = capture.time + truth.times.astype(float)
        brighter = render.intensities - truth.intensities if truth.intensities.any() else np.full(len(times), np.nan)
        errors = np.stack([render.ranges - truth.ranges, brighter, render.returned])
        for label, mask in self._grouped([inside_box(track, points, times)[0] for track in self._tracks]).items():
            self._rays[label].append(errors[:, mask])

    def means(self, label: str | None = None) -> dict[str, float]:
        """Scores the actors with one label, or all. Range and intensity count the true returns that were kept."""
        means, (error, pixels) = {}, self._colours[label]
        if pixels:
            means["psnr"] = -10 * math.log10(max(error / pixels, 1e-10))
        ranges, intensities, returned = np.concatenate([np.zeros((3, 0)), *self._rays[label]], axis=1)
        if len(returned):
            means["returned_share"] = float(returned.mean())
        if returned.any():
            means["depth_median_l2"] = float(np.median(ranges[returned > 0] ** 2))
        if (recorded := (returned > 0) & np.isfinite(intensities)).any():
            means["intensity_rmse"] = math.sqrt(np.mean(intensities[recorded] ** 2))
        return means

    def by_label(self) -> dict[str, dict[str, float]]:
        """The `means` of each label that was seen."""
        return {label: means for label in sorted({t.label for t in self._tracks}) if (means := self.means(label))}

    def _grouped(self, masks: Sequence[np.ndarray]) -> dict[str | None, np.ndarray]:
        groups: dict[str | None, np.ndarray] = {}
        for track, mask in zip(self._tracks, masks, strict=True):
            for label in (None, track.label):
                groups[label] = groups.get(label, False) | mask
        return groups
