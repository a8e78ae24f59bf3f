"""Finds the open sky in a log's images, without a learned model.

It is smooth and lies above the horizon. Where the lidar looks, it is what drops the rays. Higher up, it reaches the top
of the picture in a colour that a sky can have. Pixels that are in doubt, such as the edges of clouds, are not sky.
"""

import functools
import math
from dataclasses import replace

import cv2
import numpy as np
from jaxtyping import Bool, Float32, Float64, Integer, UInt8
from scipy import ndimage

from splatad_ns.drive.log import DriveLog, ImageCapture, SweepCapture
from splatad_ns.drive.motion import compensate

PIXEL, FEWEST_PIXELS = math.radians(0.2), 200
"""The angle of a mask's pixel, unless the image's own are larger or that leaves fewer along its shorter side."""
SMOOTH = 0.05
"""The most that a bright colour may change across three such pixels."""
NIGHT, NIGHT_BLUR = (0.35, 0.5), 2.0
"""It is night if half of the upper picture, and nearly all of it, are darker than this. Its noise is then blurred away
over so many pixels."""
VOTE = math.radians(1.2)
"""Rays within about this angle decide together whether a pixel returns them, so that a wire is outvoted."""
FEWEST_RAYS = 10
NARROWEST_WALL = math.radians(8)
SMALLEST_REGION = 0.002
"""As a share of the image, for a region that is taken for sky by its colour alone."""
DARKEST_BLUE, WARMEST = 0.4, 0.04
"""By day such a region has so much blue, and at most so much more red or green."""
ALIKE, BESIDE = 0.08, 0.05
"""Gaps between branches are sky if they are this near its colour, and within this share of the image from it."""
FAR = 500.0
"""Metres at which a dropped ray is drawn."""

Mask = Bool[np.ndarray, "h w"]
Rays = tuple[Float64[np.ndarray, "R 3"], Bool[np.ndarray, " R"]]
"""Where each ends in the world, and whether it returned."""


class SkyMasks:
    """The sky of every image in a log, kept small and as bits."""

    def __init__(self, log: DriveLog) -> None:
        rays = functools.lru_cache(2 * len(log.lidars))(lambda sweep: _rays(sweep, log))
        self._packed: dict[tuple[str, int], tuple[UInt8[np.ndarray, "h b"], int]] = {}
        for image in sorted(log.images, key=lambda image: image.time):
            sweeps = sorted(log.sweeps, key=lambda sweep: abs(sweep.time - image.time))[: len(log.lidars)]
            mask = find_sky(image, [rays(sweep) for sweep in sweeps], log)
            self._packed[image.sensor.name, image.frame] = np.packbits(mask, axis=1), mask.shape[1]

    def of(self, image: ImageCapture, size: tuple[int, int] | None = None) -> Mask:
        """An image's mask at a width and height, by default the image's own."""
        bits, width = self._packed[image.sensor.name, image.frame]
        size = size or (image.sensor.width, image.sensor.height)
        return cv2.resize(np.unpackbits(bits, axis=1, count=width), size, interpolation=cv2.INTER_NEAREST_EXACT) > 0


def find_sky(image: ImageCapture, sweeps: list[Rays], log: DriveLog) -> Mask:
    """The pixels of an image that show open sky, given the `sweeps` nearest in time. The mask may be smaller than the
    image."""
    camera = image.sensor
    scale = min(1.0, max(1 / (PIXEL * camera.lens.rows_per_radian), FEWEST_PIXELS / min(camera.width, camera.height)))
    size = max(round(camera.width * scale), 1), max(round(camera.height * scale), 1)

    def shrunk(values: np.ndarray) -> np.ndarray:
        return cv2.resize(values.astype(np.float32), size, interpolation=cv2.INTER_AREA)

    colours, above = shrunk(image.load()) / 255, shrunk(_rising(image, log)) > 0.5
    usable = np.ones_like(above) if image.mask is None else shrunk(image.mask) > 0.99
    if not (above & usable).any():
        return np.zeros_like(above)
    if night := bool((np.quantile(colours[above & usable].max(axis=1), [0.5, 0.95]) < NIGHT).all()):
        colours = cv2.GaussianBlur(colours, (0, 0), NIGHT_BLUR)
    contrast = cv2.morphologyEx(colours, cv2.MORPH_GRADIENT, np.ones((3, 3))).max(axis=2)
    smooth = (contrast < SMOOTH * np.minimum(1, 0.3 + 2 * colours.max(axis=2))) & usable

    # Beside an outline, a ray may have met the thing next to it.
    inner = ndimage.binary_erosion(smooth, border_value=1)
    returned, dropped = (shrunk(counts) / scale**2 * inner for counts in _ray_counts(image, sweeps, log))
    solid, clear = _votes(returned, dropped, VOTE * camera.lens.rows_per_radian * scale)
    # A plain wall goes on upwards, beyond the highest beam, until an edge or the dropped rays end it.
    narrowest = math.ceil(NARROWEST_WALL * camera.lens.pixels_per_radian * scale)
    walls = ndimage.binary_opening(solid, np.ones((1, narrowest))) & smooth
    solid |= ndimage.binary_propagation(walls, np.array([[0, 1, 0]] * 3, bool), smooth & ~clear)

    regions, count = ndimage.label(smooth & above)
    total = functools.partial(_sums, regions, count)
    areas, returns, drops = total(np.ones_like(returned)).clip(min=1), total(returned), total(dropped)
    red, green, blue = (total(plane) / areas for plane in cv2.split(colours))
    at_top = (total(usable & (usable.cumsum(axis=0) <= 4)) > 0) & (areas > SMALLEST_REGION * regions.size)
    unmet = (returns < drops + 2) & (total(solid) < areas / 2)
    bright = max(DARKEST_BLUE, float(np.quantile(colours[usable, 2], 0.6)))
    by_colour = (blue >= bright - 0.05) & (np.maximum(red, green) < blue + WARMEST)
    by_lidar = (total(clear * dropped) >= FEWEST_RAYS) & (night | by_colour | (drops > returns))
    sure = at_top & (by_lidar | (unmet & (night | by_colour)))
    sure[0] = False
    if not sure.any():
        return np.zeros_like(above)
    distances, (rows, columns) = ndimage.distance_transform_edt(~sure[regions], return_indices=True)
    alike = total(np.abs(colours - colours[rows, columns]).max(axis=2)) < ALIKE * areas
    beside = total(distances < BESIDE * max(size)) > 0
    return (sure | (unmet & alike & beside))[regions] & (regions > 0) & ~solid


def _rays(capture: SweepCapture, log: DriveLog) -> Rays:
    """Without those of the directions in which no ring returns: there the lidar is blind."""
    sweep = capture.load()
    degrees = np.floor(np.degrees(sweep.azimuths) / 2).astype(int)
    sweep = sweep.take(np.isin(degrees, degrees[sweep.returned]))
    drawn = replace(sweep, ranges=np.where(sweep.returned, sweep.ranges, FAR))
    return compensate(drawn, capture.sensor, log.ego, capture.time), sweep.returned


def _ray_counts(image: ImageCapture, sweeps: list[Rays], log: DriveLog) -> Float32[np.ndarray, "2 H W"]:
    """In each pixel, of the returned rays and of the dropped ones."""
    counts = np.zeros((2, image.sensor.height, image.sensor.width), np.float32)
    for ends, returned in sweeps:
        seen, pixels = log.pixels_of(ends, image)
        np.add.at(counts, (1 - returned[seen].astype(int), *pixels), 1)
    return counts


def _votes(
    returned: Float32[np.ndarray, "h w"], dropped: Float32[np.ndarray, "h w"], reach: float
) -> tuple[Mask, Mask]:
    """The pixels around which most rays return, and those around which nearly all are dropped."""
    returned, dropped = (cv2.GaussianBlur(counts, (0, 0), reach) for counts in (returned, dropped))
    asked = (returned + dropped) * math.tau * reach**2 > 1.5
    return asked & (returned > dropped), asked & (dropped > 4 * returned)


def _sums(regions: Integer[np.ndarray, "h w"], count: int, values: np.ndarray) -> Float64[np.ndarray, " regions"]:
    return np.bincount(regions.ravel(), values.ravel(), minlength=count + 1)


def _rising(image: ImageCapture, log: DriveLog) -> Mask:
    """The pixels whose rays point above the horizon."""
    return image.sensor.lens.rays() @ log.world_from_sensor(image)[2, :3] > 0
