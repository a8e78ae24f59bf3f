"""The scene at one instant, as the plain Gaussians that splat viewers understand."""

from typing import NamedTuple

import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.linalg import cross

from splatad_ns.scene.motion import rotate
from splatad_ns.scene.scene import Scene, Staging

INVISIBLE = -20.0
"""An opacity logit that the exporter leaves out."""


class Snapshot(NamedTuple):
    """In the world frame, with logarithmic scales, opacities as logits, and base colours without the decoder."""

    means: Float[Tensor, "N 3"]
    quats: Float[Tensor, "N 4"]
    scales: Float[Tensor, "N 3"]
    opacities: Float[Tensor, " N"]
    colours: Float[Tensor, "N 3"]


@torch.no_grad()
def snapshot(scene: Scene, time: float | None = None, staging: Staging | None = None) -> Snapshot:
    """By default at the start of the drive. Absent actors are invisible, and so is a Gaussian whose mean is not
    finite, which would make nerfstudio's exporter drop them all."""
    staging = staging or scene.staging(scene.recording.span[0] if time is None else time)
    cloud, bodies = staging.cloud, staging.bodies
    assert cloud.body_ids is not None
    ids = cloud.body_ids.long()
    means = rotate(bodies.rotation[ids], cloud.means) + bodies.position[ids]
    shown = staging.present[ids] & means.isfinite().all(dim=1)
    turns = torch.tensor(Rotation.from_matrix(bodies.rotation.cpu().numpy()).as_quat()).roll(1, dims=1).to(means)
    return Snapshot(
        means.where(shown[:, None], 0),
        quaternion_product(turns[ids], cloud.quats),
        cloud.scales.detach(),
        cloud.opacities.where(shown, INVISIBLE),
        cloud.features[:, :3].clamp(0, 1),
    )


def quaternion_product(a: Float[Tensor, "N 4"], b: Float[Tensor, "N 4"]) -> Float[Tensor, "N 4"]:
    """Of quaternions with the scalar first."""
    (s, u), (t, v) = a.split([1, 3], dim=1), b.split([1, 3], dim=1)
    return torch.cat([s * t - (u * v).sum(dim=1, keepdim=True), s * v + t * u + cross(u, v)], dim=1)
