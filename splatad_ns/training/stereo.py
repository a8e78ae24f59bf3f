"""Depth for the pixels that no lidar reaches, from how well they match in neighbouring images.

A lidar sees little above the horizon. Random seeds take many thousands of steps to find the trees and upper
storeys there, and a few views do not hold them to the right depth.
"""

from collections.abc import Callable
from itertools import islice

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn.functional import grid_sample

from splatad_ns.drive.log import DriveLog, ImageCapture
from splatad_ns.geometry import to_child, to_parent
from splatad_ns.sensors import Camera

DEPTHS = torch.linspace(500**-0.5, 3**-0.5, 128) ** -2
"""Metres: the candidates. Even steps of parallax would spend most of them within 10 m, where little stands so high."""
NEIGHBOURS = 5
BATCH = 128
"""Patches that are matched at once. Their samples then stay in the CPU's cache."""
SHORTEST_BASELINE = 0.1
"""Metres between two images that can tell depths apart."""
PATCH = torch.tensor([[-2.0, -2], [2, -2], [0, 0], [-2, 2], [2, 2]])
POOLED, PIXELS_PER_COLOUR = 3, 20.0
"""So many chosen pixels pool their costs, since one patch of leaves matches at many depths. They are the nearest in
place and colour, whose whole range counts as so many pixels."""
LIDAR_REACH = np.radians(1.0)
"""A pixel counts as covered if a lidar return lies within this angle of it."""
HIDDEN_COST = 0.15
"""The most that a view adds, as a mean difference in colour, since something may hide the patch there."""
DISTINCT = 0.9
"""A match counts if it costs less than this share of what the usual depth does."""
NEARNESS_COST = 0.01
"""What the nearest candidate adds: a seed that is wrongly near hides the scene, while a far one does no harm."""
STANDING_COST, STANDING_RATIO = 0.015, 0.3
"""Trees and walls stand on what the lidar meets below them. A depth adds this cost once the logarithm of its ratio to
that one is so large."""

Load = Callable[[ImageCapture], UInt8[np.ndarray, "H W 3"]]


def stereo_seeds(
    image: ImageCapture,
    returns: Float[np.ndarray, "R 3"],
    sky: Bool[np.ndarray, "H W"],
    count: int,
    log: DriveLog,
    load: Load,
    rng: np.random.Generator,
) -> Float[np.ndarray, "N 6"]:
    """World positions and colours for at most `count` pixels away from the lidar's `returns` and from the sky, more
    where the image is busy. A pixel whose depth nothing tells gets no seed."""
    camera, colours = image.sensor, load(image) / np.float32(255)
    world_from_camera = log.world_from_sensor(image)
    seen, pixels = log.pixels_of(returns, image)
    measured: np.ndarray = np.full(colours.shape[:2], np.inf, np.float32)
    np.minimum.at(measured, pixels, camera.lens.depth(*to_child(world_from_camera, returns[seen]).T).astype(np.float32))
    side = 2 * round(camera.lens.rows_per_radian * LIDAR_REACH) + 1
    measured = cv2.erode(measured, np.ones((side, side), np.uint8), borderType=cv2.BORDER_REPLICATE)
    near_sky = cv2.dilate(sky.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
    wanted = np.isinf(measured) & ~near_sky & (True if image.mask is None else image.mask)
    grey = (colours[..., 0] + colours[..., 1] + colours[..., 2]) / 3
    weights = ((0.01 + _blurred(np.abs(grey - _blurred(grey)))) * wanted).ravel()
    count = min(count, np.count_nonzero(weights) // 4)
    if count == 0:
        return np.empty((0, 6))
    chosen = np.sort(rng.choice(weights.size, count, replace=False, p=weights / weights.sum()))
    rows, columns = np.divmod(chosen, camera.width)

    patches = torch.tensor(np.stack([columns, rows], axis=1) + 0.5, dtype=torch.float32)[:, None] + PATCH
    rays = torch.tensor(camera.unproject(*patches.numpy().transpose(2, 0, 1)), dtype=torch.float32)
    places = np.column_stack([rows, columns, PIXELS_PER_COLOUR * colours[rows, columns]])
    _, alike = KDTree(places).query(places, range(1, min(POOLED, count) + 1))
    costs = _matching_costs(image, rays, log, load).T[alike].mean(dim=1).T
    distinct = costs.amin(dim=0) < DISTINCT * costs.median(dim=0).values
    beneath = torch.from_numpy(_depths_beneath(measured, sky, rows, columns))
    apart = (DEPTHS[:, None] / beneath).log().abs().clamp(max=STANDING_RATIO) / STANDING_RATIO
    best = (costs + STANDING_COST * apart + (NEARNESS_COST * DEPTHS[-1] / DEPTHS)[:, None]).argmin(dim=0)
    known = (distinct | (apart[best, torch.arange(count)] < 1)).numpy()
    matched = (DEPTHS[best][:, None] * rays[:, len(PATCH) // 2]).numpy()
    return np.concatenate([to_parent(world_from_camera, matched), colours[rows, columns]], axis=1)[known]


def _matching_costs(
    image: ImageCapture, rays: Float[Tensor, "N P 3"], log: DriveLog, load: Load
) -> Float[Tensor, "D N"]:
    """The mean difference in colour between each patch and the neighbouring images, at each depth."""
    batches = rays.permute(2, 1, 0).contiguous()[:, :, None].split(BATCH, dim=3)
    colours, costs = _planes(load(image)), torch.zeros(len(DEPTHS), len(rays))
    own = [_sample(colours, image.sensor, batch)[0] for batch in batches]
    for other in _neighbours(image, log):
        other_from_own = np.linalg.inv(log.world_from_sensor(other)) @ log.world_from_sensor(image)
        move, colours, parts = torch.tensor(other_from_own, dtype=torch.float32), _planes(load(other)), []
        for batch, ours in zip(batches, own, strict=True):
            points = (DEPTHS[:, None] * torch.tensordot(move[:3, :3], batch, 1)).add_(move[:3, 3, None, None, None])
            theirs, inside = _sample(colours, other.sensor, points)
            differences = theirs.sub_(ours).abs_().flatten(0, 1).mean(dim=0)
            parts.append(differences.clamp_(max=HIDDEN_COST).where(inside, torch.nan))
        cost = torch.cat(parts, dim=1)
        # A depth at which a patch is out of sight gets the usual cost. Any less, and the nearest depths would win.
        usual = cost.nanmedian(dim=0).values.nan_to_num(0)
        costs += torch.where(cost.isnan(), usual, cost) / NEIGHBOURS
    return costs


def _blurred(grey: Float[np.ndarray, "H W"]) -> Float[np.ndarray, "H W"]:
    return cv2.blur(grey, (5, 5), borderType=cv2.BORDER_REFLECT)


def _depths_beneath(
    measured: Float[np.ndarray, "H W"], sky: Bool[np.ndarray, "H W"], rows: np.ndarray, columns: np.ndarray
) -> Float[np.ndarray, " N"]:
    """For some pixels, that of the first return below each, unless sky lies between. Infinite if there is none."""
    stops = np.isfinite(measured) | sky
    stops[-1] = True
    places = np.flatnonzero(stops.T)  # column by column
    return measured[places[np.searchsorted(places, columns * len(sky) + rows)] % len(sky), columns]


def _neighbours(image: ImageCapture, log: DriveLog) -> list[ImageCapture]:
    """The images nearest in time among those that face much the same way from another place."""
    forward, place = image.sensor.ego_from_sensor[:3, 2], log.world_from_sensor(image)[:3, 3]
    alike = [other for other in log.images if other.sensor.ego_from_sensor[:3, 2] @ forward > 0.8]
    nearest = sorted(alike, key=lambda other: abs(other.time - image.time))
    apart = (each for each in nearest if np.linalg.norm(log.world_from_sensor(each)[:3, 3] - place) > SHORTEST_BASELINE)
    return list(islice(apart, NEIGHBOURS))


def _planes(pixels: UInt8[np.ndarray, "H W 3"]) -> Float[Tensor, "1 3 H W"]:
    return torch.from_numpy(pixels / np.float32(255)).permute(2, 0, 1)[None]


def _sample(
    image: Float[Tensor, "1 3 H W"], camera: Camera, points: Float[Tensor, "3 P D N"]
) -> tuple[Float[Tensor, "3 P D N"], Bool[Tensor, "D N"]]:
    """The colours at the patches' points in the camera's frame, and which patches are wholly in view."""
    (x, y, z), lens = points, camera.lens.resized(2, 2)
    places = lens.project(x, y, z if camera.distortion else z.clamp(min=1e-3), torch)
    u, v = (place.nan_to_num(0).sub_(1) for place in places)
    grid = torch.view_as_real(torch.complex(u, v))  # several times faster than stacking along the last axis
    colours = grid_sample(image, grid.flatten(0, 1)[None], padding_mode="border", align_corners=False)
    inside = (u.abs_().maximum(v.abs_()).amax(dim=0) < 1) & (lens.depth(x, y, z).amin(dim=0) > 0)
    return colours.view(points.shape), inside
