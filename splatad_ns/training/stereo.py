"""Depth for the pixels that no lidar reaches, from how well they match in neighbouring images.

A lidar sees little above the horizon. Random seeds take many thousands of steps to find the trees and upper
storeys there, which a short run does not have.
"""

from collections.abc import Callable

import numpy as np
import torch
from jaxtyping import Float, UInt8
from scipy.ndimage import maximum_filter, uniform_filter
from torch import Tensor
from torch.nn.functional import grid_sample

from splatad_ns.drive.log import DriveLog, ImageCapture
from splatad_ns.drive.motion import to_child, to_parent
from splatad_ns.drive.sensors import Camera

DEPTHS = 1 / torch.linspace(1 / 500, 1 / 3, 64)
"""Metres: the candidates, evenly spaced in parallax. Where all match alike, as in the sky, the farthest wins."""
NEIGHBOURS = 5
PATCH = torch.cartesian_prod(*[torch.tensor([-2.0, 0.0, 2.0])] * 2)
LIDAR_REACH = np.radians(1.0)
"""A pixel counts as covered if a lidar return lies within this angle of it."""
UNSEEN_COST = 0.12
"""What a view adds in which a candidate is hidden or out of sight, as a mean difference in colour."""
NEARNESS_COST = 0.01
"""What the nearest candidate adds: a seed that is wrongly near hides the scene, while a far one does no harm."""

Load = Callable[[ImageCapture], UInt8[np.ndarray, "H W 3"]]


def pixels_of(
    points: Float[np.ndarray, "N 3"], image: ImageCapture, log: DriveLog
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """Which world points fall in the image's usable part, and the rows and columns of those."""
    camera = image.sensor
    x, y, z = to_child(log.world_from_sensor(image), points).T
    u, v = camera.fx * x / np.maximum(z, 1e-3) + camera.cx, camera.fy * y / np.maximum(z, 1e-3) + camera.cy
    seen = (z > 0) & (u >= 0) & (u < camera.width) & (v >= 0) & (v < camera.height)
    if image.mask is not None:
        seen[seen] = image.mask[v[seen].astype(int), u[seen].astype(int)]
    return seen, (v[seen].astype(int), u[seen].astype(int))


def stereo_seeds(
    image: ImageCapture,
    returns: Float[np.ndarray, "R 3"],
    count: int,
    log: DriveLog,
    load: Load,
    rng: np.random.Generator,
) -> Float[np.ndarray, "N 6"]:
    """World positions and colours for at most `count` pixels away from the lidar's `returns`, more where the image
    is busy."""
    camera, colours = image.sensor, load(image) / np.float32(255)
    covered = np.zeros(colours.shape[:2], dtype=bool)
    covered[pixels_of(returns, image, log)[1]] = True
    covered = maximum_filter(covered, size=2 * round(camera.fy * LIDAR_REACH) + 1)
    covered = covered if image.mask is None else covered | ~image.mask
    grey = colours.mean(axis=2)
    weights = ((0.01 + uniform_filter(np.abs(grey - uniform_filter(grey, 5)), 5)) * ~covered).ravel()
    count = min(count, np.count_nonzero(weights) // 4)
    if count == 0:
        return np.empty((0, 6))
    chosen = np.sort(rng.choice(weights.size, count, replace=False, p=weights / weights.sum()))
    rows, columns = np.divmod(chosen, camera.width)

    patches = torch.tensor(np.stack([columns, rows], axis=1) + 0.5, dtype=torch.float32)[:, None] + PATCH
    x, y = (patches[..., 0] - camera.cx) / camera.fx, (patches[..., 1] - camera.cy) / camera.fy
    rays = torch.stack([x, y, torch.ones_like(x)], dim=-1)
    own = _sample(load(image), camera, rays[None])[0]
    costs = (NEARNESS_COST * DEPTHS[-1] / DEPTHS)[:, None].repeat(1, count)
    world_from_camera = log.world_from_sensor(image)
    for other in _neighbours(image, log):
        move = torch.tensor(np.linalg.inv(log.world_from_sensor(other)) @ world_from_camera, dtype=torch.float32)
        points = DEPTHS[:, None, None, None] * (rays @ move[:3, :3].T) + move[:3, 3]
        theirs, inside = _sample(load(other), other.sensor, points)
        cost = (theirs - own).abs().mean(dim=(0, 3)).clamp(max=UNSEEN_COST)
        costs += torch.where(inside.all(dim=2), cost, UNSEEN_COST / 2) / NEIGHBOURS
    matched = (DEPTHS[costs.argmin(dim=0)][:, None] * rays[:, len(PATCH) // 2]).numpy()
    return np.concatenate([to_parent(world_from_camera, matched), colours[rows, columns]], axis=1)


def _neighbours(image: ImageCapture, log: DriveLog) -> list[ImageCapture]:
    """The images nearest in time among those whose cameras face much the same way."""
    forward = image.sensor.ego_from_sensor[:3, 2]
    alike = [
        other for other in log.images if other is not image and other.sensor.ego_from_sensor[:3, 2] @ forward > 0.8
    ]
    return sorted(alike, key=lambda other: abs(other.time - image.time))[:NEIGHBOURS]


def _sample(
    pixels: UInt8[np.ndarray, "H W 3"], camera: Camera, points: Float[Tensor, "D N P 3"]
) -> tuple[Float[Tensor, "3 D N P"], Tensor]:
    """The colours at points in the camera's frame, and which of them are in view."""
    size = torch.tensor([camera.width, camera.height])
    focal, centre = torch.tensor([[camera.fx, camera.fy], [camera.cx, camera.cy]], dtype=torch.float32)
    grid = points[..., :2] / points[..., 2:].clamp(min=1e-3) * (2 * focal / size) + (2 * centre / size - 1)
    image = torch.tensor(pixels).permute(2, 0, 1)[None] / 255
    colours = grid_sample(image, grid.flatten(1, 2)[None], padding_mode="border", align_corners=False)
    return colours.view(3, *points.shape[:3]), (grid.abs().amax(dim=-1) < 1) & (points[..., 2] > 0)
