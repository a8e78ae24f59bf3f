"""The road as a closed, smooth surface: discs that tile the ground, and are kept on it while they learn its look."""

import math

import numpy as np
import torch
from jaxtyping import Float, Float32, Float64, Int64
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn.functional import grid_sample, normalize

from splatad_ns.drive.ground import Ground
from splatad_ns.drive.log import DriveLog
from splatad_ns.geometry.motion import quaternion_to_matrix
from splatad_ns.kernels.road import Discs, lay_discs, reward_discs
from splatad_ns.scene.scene import Scene
from splatad_ns.training.config import LossConfig
from splatad_ns.training.losses import Losses, LossTerm

DOUBLING = 7.0
"""Metres from the vehicle's path at which the discs lie twice as far apart as on it."""
LEVEL_STEP = math.sqrt(2)
"""The ratio between the spacings of two successive grids."""
ON_GROUND, LEVEL = 0.04, 0.9
"""Metres from the ground, and the cosine of the tilt against it, within which a Gaussian is one of its discs."""
PLAY, THICKNESS, WIDEST = 0.01, 0.1, 1.0
"""Metres by which a disc may leave the ground; and its greatest scales across it and along it, in spacings."""
REWARD = 1.5
"""Times MCMC's penalties. Those would fade and shrink the discs that no ray meets, and leave holes."""
EVERY = 4
"""Steps between the times at which the discs are put back."""


class Tiling:
    """About `count` places on the ground, which lie closer together near the vehicle's path."""

    def __init__(self, ground: Ground, log: DriveLog, count: int) -> None:
        self.ground = ground
        path = KDTree(log.ego.at(np.linspace(*log.span, 1000))[:, :2, 3])
        cells = np.argwhere(ground.known) * ground.cell + ground.corner
        self._growth = np.zeros(ground.known.shape, np.float32)
        self._growth[ground.known] = 1 + path.query(cells)[0] / DOUBLING
        self._finest = ground.cell * math.sqrt((self._growth[ground.known] ** -2.0).sum() / count)

    def spacings(self) -> Float32[np.ndarray, "X Y"]:
        """Metres between neighbours in each cell of smooth ground, and 0 in the others."""
        return self._finest * self._growth * self.ground.smooth

    def points(self) -> Float64[np.ndarray, "N 3"]:
        """The places, on square grids whose spacings grow in steps."""
        ground, found = self.ground, []
        cells = np.argwhere(ground.known) * ground.cell + ground.corner
        levels = np.rint(np.log(self._growth[ground.known]) / math.log(LEVEL_STEP))
        for level in np.unique(levels):
            spacing, corners = self._finest * LEVEL_STEP**level, cells[levels == level] - ground.cell / 2
            side = math.ceil(ground.cell / spacing)
            nodes = spacing * (np.ceil(corners / spacing)[:, None] + np.argwhere(np.ones((side, side))))
            found.append(nodes[(nodes < corners[:, None] + ground.cell).all(axis=2)])
        places = np.concatenate(found)
        points = np.column_stack([places, ground.height_at(places)])
        return points[np.isfinite(points[:, 2])]


class RoadSurface(LossTerm):
    """Discs are assigned to the ground anew only when densification has changed them, so the assignment is state."""

    rows: Int64[Tensor, " M"]
    planes: Float[Tensor, "M 4"]
    """A unit normal, and the plane's distance from the origin along it."""
    ceilings: Float[Tensor, "M 3"]
    """The greatest logarithmic scales."""
    heights: Float[Tensor, "X Y"]
    spacings: Float[Tensor, "X Y"]

    def __init__(self, tiling: Tiling, weights: LossConfig) -> None:
        super().__init__()
        self.weights, self.corner, self.cell = weights, tiling.ground.corner, tiling.ground.cell
        for name, field in (("heights", tiling.ground.heights), ("spacings", tiling.spacings())):
            self.register_buffer(name, torch.tensor(field, dtype=torch.float32), persistent=False)

    @torch.no_grad()
    def follow(self, scene: Scene) -> None:
        """Finds the static Gaussians that lie flat on smooth ground."""
        params = scene.gaussians.params
        means = params["means"].nan_to_num()
        cells = (means[:, :2] - means.new_tensor(self.corner)) / self.cell
        heights, spacings = _sampled(self.heights, cells), _sampled(self.spacings, cells, "nearest", "zeros")
        near = (scene.gaussians.body_ids == 0) & (spacings > 0) & ((means[:, 2] - heights).abs() < ON_GROUND)
        rows = near.nonzero()[:, 0]
        steps = torch.eye(2, device=scene.device)
        falls = [_sampled(self.heights, cells[rows] - s) - _sampled(self.heights, cells[rows] + s) for s in steps]
        normals = normalize(torch.stack([*falls, torch.full_like(falls[0], 2 * self.cell)], dim=1))
        level = (quaternion_to_matrix(params["quats"][rows])[:, :, 0] * normals).sum(dim=1).abs() > LEVEL
        rows, normals = rows[level], normals[level]
        offsets = (normals[:, :2] * means[rows, :2]).sum(dim=1) + normals[:, 2] * heights[rows]
        self.register_buffer("rows", rows)
        self.register_buffer("planes", torch.column_stack([normals, offsets]))
        self.register_buffer("ceilings", spacings[rows].outer(means.new_tensor([THICKNESS, WIDEST, WIDEST])).log())

    def add_gradients(self, scene: Scene) -> Losses:
        """How much of the discs' full opacity and size is missing."""
        share = REWARD / len(scene.gaussians)
        weights = share * self.weights.opacity, share * self.weights.scale / 3
        return {"road": reward_discs(dict(scene.gaussians.params.items()), self._discs(), *weights)}

    def constrain(self, scene: Scene, steps_left: int) -> None:
        """Lays each disc back on its plane, within its greatest scales, and at least half opaque to both sensors."""
        if steps_left % EVERY == 0:
            lay_discs(dict(scene.gaussians.params.items()), self._discs(), PLAY)

    def _discs(self) -> Discs:
        return Discs(self.rows, self.planes, self.ceilings)


def _sampled(
    field: Float[Tensor, "X Y"], cells: Float[Tensor, "N 2"], mode: str = "bilinear", outside: str = "border"
) -> Float[Tensor, " N"]:
    grid = (2 * cells + 1) / cells.new_tensor(field.shape) - 1
    return grid_sample(field[None, None], grid.flip(1)[None, None], mode, outside, align_corners=False).flatten()
