"""The scene at one instant, as the plain Gaussians that splat viewers understand."""

import torch
from scipy.spatial.transform import Rotation

from splatad_ns.formats.splat_file import Snapshot
from splatad_ns.geometry.motion import quaternion_product, rotate
from splatad_ns.scene.scene import Scene, SceneState

INVISIBLE = -20.0
"""An opacity logit that the exporter leaves out."""


@torch.no_grad()
def snapshot(scene: Scene, time: float | None = None, state: SceneState | None = None) -> Snapshot:
    """The scene at a time, by default the drive's start. Absent actors are invisible, and so is a Gaussian whose mean
    is not finite, which would make nerfstudio's exporter drop them all."""
    state = state or scene.state_at(scene.recording.span[0] if time is None else time)
    gaussians, bodies = state.gaussians, state.bodies
    assert gaussians.body_ids is not None
    ids = gaussians.body_ids.long()
    means = rotate(bodies.rotation[ids], gaussians.means) + bodies.position[ids]
    shown = state.present[ids] & means.isfinite().all(dim=1)
    rotations = torch.tensor(Rotation.from_matrix(bodies.rotation.cpu().numpy()).as_quat(scalar_first=True)).to(means)
    return Snapshot(
        means.where(shown[:, None], 0),
        quaternion_product(rotations[ids], gaussians.quats),
        gaussians.scales.detach(),
        gaussians.opacities.where(shown, INVISIBLE),
        gaussians.features[:, :3].clamp(0, 1),
    )
