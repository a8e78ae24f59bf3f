"""Pictures that show whether a log's calibration, times and boxes agree: overlays on its images, and a plan view."""

from collections.abc import Collection, Sequence
from itertools import combinations, product

import matplotlib
import numpy as np
from jaxtyping import Bool, Float
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from splatad_ns.drive.beams import Points
from splatad_ns.drive.check.plausibility import sampled
from splatad_ns.drive.log import DriveLog, ImageCapture, SweepCapture, Track
from splatad_ns.drive.motion import deskewed_returns
from splatad_ns.geometry import to_child, to_parent
from splatad_ns.geometry.boxes import CORNERS

WIDTH = 1200
NEAR = 0.3
DEPTHS = (2.0, 80.0)
"""Metres at the two ends of the logarithmic colour scale."""
PLAN_MARGIN = 45.0
BOX_REACH = 0.15
"""Seconds beyond its labels for which a box is drawn."""
ACTOR, STATIC, PATH = (255, 60, 220), (255, 255, 255), (60, 255, 120)
MASKED = (255, 160, 0)
EDGES = [pair for pair in combinations(range(8), 2) if (pair[0] ^ pair[1]).bit_count() == 1] + [(4, 7), (5, 6)]
"""A cross marks the front."""


def project(points: Points, image: ImageCapture, log: DriveLog) -> Points:
    """World points as column, row and depth, each seen from where the camera was when its line was read. The depth
    is 0 beyond the reach of the lens."""
    camera, time = image.sensor, np.asarray(image.time)
    for _ in range(3 if camera.readout_time else 1):
        local = to_child(log.ego_from_sensor(image), to_child(log.ego.at(time), points))
        columns, rows, _ = camera.project(local)
        time = image.time + camera.line_times(columns, rows)
    return np.column_stack([columns, rows, np.where(np.isnan(columns), 0, camera.lens.depth(*local.T))])


def overlay(
    image: ImageCapture, sweeps: Sequence[SweepCapture], log: DriveLog, actors: Collection[Track]
) -> Image.Image:
    """The image under the boxes and the returns, from near red to far blue. Masked pixels are tinted orange."""
    camera, scale = image.sensor, WIDTH / max(image.sensor.width, image.sensor.height)
    size = (max(round(camera.width * scale), 1), max(round(camera.height * scale), 1))
    canvas = np.array(Image.fromarray(image.load()).resize(size, Image.Resampling.BILINEAR))
    points, world_from_camera = _returns(sweeps, log), log.world_from_sensor(image)
    local = to_child(world_from_camera, points)
    off_centre = np.abs(camera.project(local)[0] - camera.width / 2)
    seen = project(points[(camera.lens.depth(*local.T) > NEAR) & (off_centre < 0.6 * camera.width)], image, log)
    seen = seen[seen[:, 2] > 0]
    seen = seen[np.argsort(-seen[:, 2])]
    nearness = np.log(DEPTHS[1] / seen[:, 2].clip(min=NEAR)) / np.log(DEPTHS[1] / DEPTHS[0])
    _scatter(canvas, seen[:, :2] * scale, nearness, "turbo", side=3 if len(seen) < 8000 else 2)
    if image.mask is not None:
        _tint(canvas, ~np.array(Image.fromarray(image.mask).resize(size, Image.Resampling.NEAREST)))

    picture = Image.fromarray(canvas)
    pen, along = ImageDraw.Draw(picture), np.linspace(0, 1, 9)[:, None]
    for track, corners in _boxes(log, image.time):
        if not NEAR < camera.lens.depth(*to_child(world_from_camera, corners).T).max() < DEPTHS[1]:
            continue
        colour = ACTOR if track in actors else STATIC
        lines = np.array([corners[a] + along * (corners[b] - corners[a]) for a, b in EDGES])
        seen = project(lines.reshape(-1, 3), image, log) * [scale, scale, 1]
        for line in seen.reshape(len(EDGES), -1, 3):
            pen.line(line[line[:, 2] > NEAR, :2].clip(-1e5, 1e5).ravel().tolist(), colour, 2 if track in actors else 1)
        if track in actors and (seen[:, 2] > NEAR).all():
            _label(pen, seen[:, 0].mean(), seen[:, 1].min(), track)
    return picture


def plan_view(sweeps: Sequence[SweepCapture], log: DriveLog, actors: Collection[Track]) -> Image.Image:
    """The world from above, with x to the right and y up. Boxes are where they are half way through the drive."""
    path = sampled(log.ego, log.span).world_from_body[:, :3, 3]
    low, high = path[:, :2].min(axis=0) - PLAN_MARGIN, path[:, :2].max(axis=0) + PLAN_MARGIN
    scale = WIDTH / (high - low).max()

    def place(points: Points) -> Float[np.ndarray, "N 2"]:
        return ((points[:, :2] - [low[0], high[1]]) * [scale, -scale]).clip(-1e5, 1e5)

    width, height = ((high - low) * scale).clip(min=100).astype(int)
    canvas, points = np.full((height, width, 3), 16, dtype=np.uint8), _returns(sweeps, log)
    points = points[points[:, 2].argsort()]
    _scatter(canvas, place(points), (points[:, 2] - path[:, 2].mean() + 3) / 8, "viridis", side=1)

    picture = Image.fromarray(canvas)
    pen = ImageDraw.Draw(picture)
    for track in actors:
        pen.line(place(sampled(track.trajectory, log.span).world_from_body[:, :3, 3]).ravel().tolist(), ACTOR)
    for track, corners in _boxes(log, sum(log.span) / 2):
        outline = place(corners[[0, 2, 6, 4]])
        pen.polygon(outline.ravel().tolist(), outline=ACTOR if track in actors else STATIC)
        if track in actors:
            _label(pen, outline[:, 0].mean(), outline[:, 1].min(), track)
    pen.line(place(path).ravel().tolist(), PATH, 3)
    pen.ellipse((place(path[:1]) + np.array([[-5], [5]])).ravel().tolist(), PATH)
    pen.line([20, height - 20, 20 + 10 * scale, height - 20], STATIC, 3)
    pen.text((20, height - 42), "10 m", STATIC, ImageFont.load_default(14))
    return picture


def _returns(sweeps: Sequence[SweepCapture], log: DriveLog) -> Points:
    return np.concatenate([np.empty((0, 3)), *(deskewed_returns(sweep, log.ego)[0] for sweep in sweeps)])


def _boxes(log: DriveLog, time: float) -> list[tuple[Track, Points]]:
    present = [track for track in log.tracks if track.trajectory.covers(time, BOX_REACH)]
    return [(track, to_parent(track.trajectory.at(time), CORNERS * track.size)) for track in present]


def _scatter(
    canvas: np.ndarray, places: Float[np.ndarray, "N 2"], shades: Float[np.ndarray, " N"], colours: str, side: int
) -> None:
    """Squares of `side` pixels. Later ones cover earlier ones."""
    corners = np.floor(places.clip(-1e5, 1e5) - (side - 1) / 2).astype(int)
    inside = ((corners >= 0) & (corners <= np.array(canvas.shape[1::-1]) - side)).all(axis=1)
    (columns, rows), paint = corners[inside].T, matplotlib.colormaps[colours](shades[inside].clip(0, 1), bytes=True)
    for down, across in product(range(side), repeat=2):
        canvas[rows + down, columns + across] = paint[:, :3]


def _tint(canvas: np.ndarray, region: Bool[np.ndarray, "H W"]) -> None:
    canvas[region] = 0.6 * canvas[region] + 0.4 * np.array(MASKED)
    canvas[region & ndimage.maximum_filter(~region, size=7)] = MASKED


def _label(pen: ImageDraw.ImageDraw, x: float, y: float, track: Track) -> None:
    if abs(x) < 1e4 and abs(y) < 1e4:
        text = " ".join(track.id[:8].split())
        pen.text((x, y - 2), text, ACTOR, ImageFont.load_default(13), "md", stroke_width=1, stroke_fill="black")
