"""Draws the static Gaussians on flat ground and walls to the planes that the lidar measured there."""

import numpy as np
import torch
from jaxtyping import Float, Int64
from scipy.spatial import KDTree
from torch import Tensor
from torch.linalg import cross

from splatad_ns.drive.log import DriveLog
from splatad_ns.drive.selection import spread
from splatad_ns.drive.surfels import find_surfels
from splatad_ns.scene.recording import Recording
from splatad_ns.scene.rig import Viewpoint
from splatad_ns.scene.scene import Scene
from splatad_ns.training.config import LossConfig
from splatad_ns.training.losses import Losses, LossTerm

REACH, HEIGHT = 0.8, 0.15
"""Metres from a patch's centre, and from its plane, within which a Gaussian belongs to it."""
MOST_SWEEPS = 100
SHARES = 4
"""A step takes one of so many parts of the assigned Gaussians."""


class PlanarRegulariser(LossTerm):
    """Gaussians are assigned to planes anew only when densification has changed them, so the assignment is state."""

    rows: Int64[Tensor, " M"]
    planes: Float[Tensor, "M 4"]
    """A unit normal, and the plane's distance from the origin along it."""

    def __init__(self, log: DriveLog, recording: Recording, weights: LossConfig) -> None:
        super().__init__()
        self.weights = weights
        found = [find_surfels(sweep, recording.ego, recording.actors) for sweep in spread(log.sweeps, MOST_SWEEPS)]
        self._centres = np.concatenate([np.empty((0, 3)), *(surfels.centres for surfels in found)])
        self._normals = np.concatenate([np.empty((0, 3)), *(surfels.normals for surfels in found)])
        self._tree = KDTree(self._centres)

    def follow(self, scene: Scene) -> None:
        """Assigns each static Gaussian near a flat patch to that patch's plane."""
        gaussians = scene.gaussians
        means = gaussians.params["means"].detach().cpu().numpy()
        rows = np.flatnonzero((gaussians.body_ids.cpu().numpy() == 0) & np.isfinite(means).all(axis=1))
        distances, nearest = self._tree.query(means[rows], distance_upper_bound=REACH, workers=torch.get_num_threads())
        rows, nearest = rows[np.isfinite(distances)], nearest[np.isfinite(distances)]
        normals = self._normals[nearest]
        planes = np.column_stack([normals, (normals * self._centres[nearest]).sum(axis=1)])
        close = np.abs((normals * means[rows]).sum(axis=1) - planes[:, 3]) < HEIGHT
        self.register_buffer("rows", torch.tensor(rows[close], device=scene.device))
        self.register_buffer("planes", torch.tensor(planes[close], dtype=torch.float32, device=scene.device))

    def of_scene(self, scene: Scene, viewpoint: Viewpoint, step: int) -> Losses:
        """The Gaussians' extent along their planes' normals as a share of their size, and their distance from the
        planes in metres. Both are averaged over all Gaussians."""
        gaussians = scene.gaussians
        rows, planes = self.rows[step % SHARES :: SHARES], self.planes[step % SHARES :: SHARES].T
        means, quats, scales = (gaussians.params[name].index_select(0, rows).T for name in ("means", "quats", "scales"))
        normals, scales = planes[:3].contiguous(), scales.contiguous().exp()
        # The normal in each Gaussian's own axes, with the components first so that each operation is on whole rows.
        quats = quats.contiguous()
        w, axis = quats[:1], quats[1:]
        twist = cross(normals, axis, dim=0)
        local = normals + 2 * (w * twist + cross(twist, axis, dim=0)) / quats.square().sum(dim=0)
        extent = ((local * scales).square().sum(dim=0) / scales.detach().square().sum(dim=0) + 1e-3).sqrt()
        distance = ((means * normals).sum(dim=0) - planes[3]).abs()
        per_gaussian = SHARES / len(gaussians)
        extent, distance = extent.sum() * per_gaussian, distance.sum() * per_gaussian
        return {"normals": self.weights.normals * extent, "planes": self.weights.planes * distance}
