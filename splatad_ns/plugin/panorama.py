"""An equirectangular picture, put together from six views through a fisheye.

A fisheye sorts the Gaussians by range, whichever way it faces, so the views agree where they meet.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import grid_sample

from splatad_ns.geometry import rigid
from splatad_ns.geometry.motion import Motion
from splatad_ns.kernels.motion import composed
from splatad_ns.plugin.outputs import Outputs
from splatad_ns.scene.rig import Viewpoint
from splatad_ns.sensors import Camera, DistortedLens
from splatad_ns.sensors.distortion import EQUIDISTANT

FACES = Rotation.from_euler("yx", [(0, 0), (90, 0), (180, 0), (270, 0), (0, 90), (0, -90)], degrees=True)
"""From each view to the panorama's camera."""
ACROSS = math.radians(100)
"""A cube's face, with a margin for the decoder and the lighting's filters."""


def panorama(camera: Camera, viewpoint: Viewpoint, render: Callable[[Camera, Viewpoint], Outputs]) -> Outputs:
    """The pictures of `render` all around, at the camera's size and with its axis in the middle. Depth is range."""
    device = viewpoint.motion.position.device
    side = max(math.ceil(ACROSS * max(camera.width / math.tau, camera.height / math.pi)), 8)
    lens = DistortedLens.spanning(side, side, ACROSS, EQUIDISTANT)
    turns = (Motion.at_rest(torch.tensor(rigid(face), dtype=torch.float32, device=device)) for face in FACES)
    views = [
        render(camera.with_lens(lens), replace(viewpoint, motion=composed(viewpoint.motion, turn))) for turn in turns
    ]
    grid = _places(camera.width, camera.height, lens, device)

    def joined(name: str) -> Tensor:
        strip = torch.cat([view[name] for view in views], dim=1).permute(2, 0, 1)[None]
        mode = "nearest" if name == "depth" else "bilinear"
        return grid_sample(strip, grid[None], mode, "border", align_corners=False)[0].permute(1, 2, 0)

    return Outputs({name: functools.partial(joined, name) for name in views[0]})


@functools.lru_cache(1)
def _places(width: int, height: int, lens: DistortedLens, device: torch.device) -> Float[Tensor, "H W 2"]:
    """Where each pixel lies in the six views side by side, from −1 to 1."""
    azimuths = math.tau * ((np.arange(width) + 0.5) / width - 0.5)
    dips = math.pi * ((np.arange(height)[:, None] + 0.5) / height - 0.5)
    parts = np.cos(dips) * np.sin(azimuths), np.sin(dips), np.cos(dips) * np.cos(azimuths)
    rays, axes = np.stack(np.broadcast_arrays(*parts), axis=-1), FACES.as_matrix()
    faces = (rays @ axes[:, :, 2].T).argmax(axis=-1)
    columns, rows = lens.resized(1, 1).project(*np.einsum("hwi,hwij->jhw", rays, axes[faces]))
    places = np.stack([(faces + columns) / len(axes), rows], axis=-1)
    return torch.tensor(2 * places - 1, dtype=torch.float32, device=device)
