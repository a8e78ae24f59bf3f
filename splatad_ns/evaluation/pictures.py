"""Pictures of a render, on the left, beside the truth."""

import math
from collections.abc import Sequence
from dataclasses import replace

import matplotlib
import numpy as np
from jaxtyping import Float, Int, UInt8
from PIL import Image, ImageDraw, ImageFont
from scipy.spatial import KDTree

from splatad_ns.evaluation.scoring import Capture, Scored, ScoredImage
from splatad_ns.geometry import to_parent
from splatad_ns.sensors import Lidar, Sweep
from splatad_ns.sensors.grid import azimuth_arc

WIDTH = 720
"""Pixels across one side of a sweep's picture, and of the overview."""
PANORAMA_HEIGHT = 128
RANGES = (2.0, 80.0)
"""Metres at the two ends of the logarithmic colour scale."""
PLAN_REACH = 40.0
"""Metres ahead of and behind the lidar in the plan view, which reaches half as far to each side."""
PLAN_HEIGHTS = (-3.0, 2.0)
"""Metres above the lidar at the two ends of the plan view's colour scale."""
WORST_COLOUR, WORST_RANGE = 0.25, 1.0
WRONG_DROP, WRONG_RETURN = (40, 200, 90), (60, 140, 255)
CAPTION_HEIGHT, GAP = 22, 6
PAPER, INK = (32, 32, 32), (235, 235, 235)

Pixels = UInt8[np.ndarray, "H W 3"]


def picture(capture: Capture, scored: Scored, width: int | None = None) -> Image.Image:
    """A render beside its truth, each `width` pixels wide. By default, an image keeps its size."""
    name = f"{capture.sensor.name} {capture.frame}"
    if isinstance(scored, ScoredImage):
        colours = (scored.render.rgb, scored.truth)
        return _row(name, [(255 * rgb).round().byte().cpu().numpy() for rgb in colours], width)
    lidar, sweeps, width = capture.sensor, (scored.render, scored.truth), width or WIDTH
    assert isinstance(lidar, Lidar)
    views = {"range": range_panorama, "intensity": intensity_panorama, "from above": plan_view}
    return stack([_row(f"{name}, {kind}", [view(s, lidar, width) for s in sweeps]) for kind, view in views.items()])


def error_map(capture: Capture, scored: Scored, width: int) -> Image.Image:
    """A render's errors, from black for none. In a sweep, wrong drops are green and wrong returns blue."""
    if isinstance(scored, ScoredImage):
        errors = (scored.render.rgb - scored.truth).abs().mean(dim=2).cpu().numpy()
        pixels = _coloured(errors.ravel() / WORST_COLOUR, "inferno").reshape(*errors.shape, 3)
        return Image.fromarray(pixels).resize((width, max(round(len(errors) * width / errors.shape[1]), 1)))
    render, truth, lidar = scored.render, scored.truth, capture.sensor
    assert isinstance(lidar, Lidar)
    colours = _coloured(np.abs(render.ranges - truth.ranges) / WORST_RANGE, "inferno")
    colours[truth.returned & ~render.returned], colours[render.returned & ~truth.returned] = WRONG_DROP, WRONG_RETURN
    either = replace(truth, ranges=truth.ranges + render.ranges)
    return Image.fromarray(_panorama(either, lidar, 2 * width + GAP, colours))


def stack(pictures: Sequence[Image.Image]) -> Image.Image:
    """Puts pictures one below the other."""
    sheet = Image.new("RGB", (max(each.width for each in pictures), sum(each.height for each in pictures)), PAPER)
    top = 0
    for each in pictures:
        sheet.paste(each, (0, top))
        top += each.height
    return sheet


def range_panorama(sweep: Sweep, lidar: Lidar, width: int) -> Pixels:
    """A sweep's ranges by ring and azimuth, from red for near to blue for far."""
    near, far = np.log(RANGES)
    nearness = (far - np.log(sweep.ranges.clip(min=1e-3))) / (far - near)
    return _panorama(sweep, lidar, width, _coloured(nearness, "turbo"))


def intensity_panorama(sweep: Sweep, lidar: Lidar, width: int) -> Pixels:
    """A sweep's intensities by ring and azimuth, on a square-root scale, since most returns are weak."""
    return _panorama(sweep, lidar, width, _coloured(np.sqrt(sweep.intensities), "viridis"))


def plan_view(sweep: Sweep, lidar: Lidar, width: int) -> Pixels:
    """The returns from above, coloured by height, with the vehicle heading right. A pixel shows its highest."""
    points = to_parent(lidar.ego_from_sensor, sweep.points()[sweep.returned]) - lidar.ego_from_sensor[:3, 3]
    x, y, z = points[points[:, 2].argsort()].T
    height, scale, (low, high) = width // 2, width / (2 * PLAN_REACH), PLAN_HEIGHTS
    columns, rows = np.floor(width / 2 + scale * x).astype(int), np.floor(height / 2 - scale * y).astype(int)
    inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    pixels = np.zeros((height, width, 3), dtype=np.uint8)
    pixels[rows[inside], columns[inside]] = _coloured((z[inside] - low) / (high - low), "turbo")
    return pixels


def _panorama(sweep: Sweep, lidar: Lidar, width: int, colours: UInt8[np.ndarray, "R 3"]) -> Pixels:
    """A band for each ring, highest first, and the vehicle's heading in the middle. Black is no return. A lidar that
    does not spin shows its field of view."""
    palette = np.concatenate([colours * sweep.returned[:, None], np.zeros((1, 3), dtype=np.uint8)])
    if lidar.listed:
        return palette[_nearest_listed_rays(sweep, lidar.listed, lidar.grid.azimuth_step, width)]
    bands = palette[_nearest_rays(sweep, lidar, width)[np.argsort(lidar.elevations)[::-1]]]
    return bands.repeat(max(PANORAMA_HEIGHT // len(bands), 1), axis=0)


def _nearest_rays(sweep: Sweep, lidar: Lidar, width: int) -> Int[np.ndarray, "rings W"]:
    """For each ring and column, the index of the ray that is within a firing of it, or else the number of rays."""

    def place(rings: np.ndarray, azimuths: np.ndarray) -> np.ndarray:
        # On the unit circle there is no seam, and rings lie further apart than any two of its points.
        return np.stack(np.broadcast_arrays(4.0 * rings, np.cos(azimuths), np.sin(azimuths)), axis=-1)

    heading = math.atan2(lidar.ego_from_sensor[0, 1], lidar.ego_from_sensor[0, 0])
    azimuths = heading + math.pi - (np.arange(width) + 0.5) * math.tau / width
    wanted = place(np.arange(len(lidar.elevations))[:, None], azimuths)
    return KDTree(place(sweep.rings, sweep.azimuths)).query(wanted, distance_upper_bound=min(lidar.azimuth_step, 2))[1]


def _nearest_listed_rays(sweep: Sweep, pattern: Sweep, reach: float, width: int) -> Int[np.ndarray, "H W"]:
    """For each pixel of the pattern's field of view, the index of the nearest ray within `reach` radians, or else the
    number of rays."""
    start, across = azimuth_arc(pattern.azimuths)
    top, down = pattern.elevations.max(), np.ptp(pattern.elevations)
    height = int(np.clip(width * down / max(across, reach), PANORAMA_HEIGHT, max(width // 2, PANORAMA_HEIGHT)))
    azimuths = start + across * (1 - (np.arange(width) + 0.5) / width)
    elevations = top - down * (np.arange(height)[:, None] + 0.5) / height
    parts = np.cos(elevations) * np.cos(azimuths), np.cos(elevations) * np.sin(azimuths), np.sin(elevations)
    wanted = np.stack(np.broadcast_arrays(*parts), axis=-1)
    return KDTree(sweep.directions()).query(wanted, distance_upper_bound=reach)[1]


def _coloured(shares: Float[np.ndarray, " N"], colour_map: str) -> UInt8[np.ndarray, "N 3"]:
    return matplotlib.colormaps[colour_map](shares.clip(0, 1), bytes=True)[:, :3]


def _row(name: str, pair: Sequence[Pixels], width: int | None = None) -> Image.Image:
    rows, columns, _ = pair[0].shape
    width = width or columns
    height = max(round(rows * width / columns), 1)
    sheet = Image.new("RGB", (2 * width + GAP, CAPTION_HEIGHT + height), PAPER)
    for left, side, pixels in zip((0, width + GAP), ("Render", "Truth"), pair, strict=True):
        panel = Image.new("RGB", (width, sheet.height), PAPER)
        ImageDraw.Draw(panel).text((4, 3), f"{side}: {name}", INK, ImageFont.load_default(14))
        panel.paste(Image.fromarray(pixels).resize((width, height), Image.Resampling.LANCZOS), (0, CAPTION_HEIGHT))
        sheet.paste(panel, (left, 0))
    return sheet
