"""The PLY layout of 3D Gaussian Splatting, with spherical harmonics of degree 0."""

import math
from pathlib import Path

import torch

from splatad_ns.drive.clouds import write_ply
from splatad_ns.scene.file import replacing
from splatad_ns.scene.snapshot import Snapshot

HARMONIC = 0.5 / math.sqrt(math.pi)
FAINTEST = math.log(1 / 254)
"""The logit of an opacity of 1/255."""
COLUMNS = (
    *("x", "y", "z", "nx", "ny", "nz", "f_dc_0", "f_dc_1", "f_dc_2", "opacity"),
    *("scale_0", "scale_1", "scale_2", "rot_0", "rot_1", "rot_2", "rot_3"),
)


def write_splats(path: Path, splats: Snapshot) -> int:
    """Returns how many it wrote. Those that cannot show are left out."""
    colours, quats = (splats.colours - 0.5) / HARMONIC, splats.quats / splats.quats.norm(dim=1, keepdim=True)
    table = torch.column_stack([splats.means, 0 * splats.means, colours, splats.opacities, splats.scales, quats])
    table = table[table.isfinite().all(dim=1) & (splats.opacities >= FAINTEST)]
    with replacing(path) as draft:
        write_ply(draft, dict(zip(COLUMNS, table.T.cpu().numpy(), strict=True)))
    return len(table)
