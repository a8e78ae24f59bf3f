"""What covers the scene in a camera's image: the vehicle's own body, and the black around a lens's image circle."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from splatad_ns.kernels.lenses import CACHED
from splatad_ns.lighting.gbuffer import GBuffer
from splatad_ns.lighting.settings import Lighting
from splatad_ns.render.frame import Frame, Shot
from splatad_ns.scene.originals import Original
from splatad_ns.sensors import Lens


@dataclass(frozen=True, eq=False)
class BodyLayer:
    """It has no depth, so under new lighting only the ambient light reaches it."""

    pixels: UInt8[Tensor, "H W 4"]

    @property
    def cover(self) -> Float[Tensor, "H W"]:
        return self.pixels[..., 3] / 255

    @staticmethod
    @functools.lru_cache(CACHED)
    def of(original: Original | None, lens: Lens, device: torch.device) -> "BodyLayer | None":
        """For a camera that is mounted where `original` was, or for any other. `None` if nothing covers its image."""
        pixels, seen = original.body_in(lens) if original else None, lens.seen()
        if pixels is None and seen is None:
            return None
        pixels = np.zeros((lens.height, lens.width, 4), np.uint8) if pixels is None else pixels
        if seen is not None:
            pixels[~seen, 3] = 255
        return BodyLayer(torch.from_numpy(pixels).to(device))

    def draw(self, shot: Shot, below: Frame | None) -> Frame:
        """Lays the body over the frame."""
        assert below is not None
        clear = (cover := self.cover) < 0.5
        rgb, alpha = below.rgb.lerp(self.pixels[..., :3] / 255, cover[..., None]), below.alpha.maximum(cover)

        def gbuffer(lighting: Lighting) -> GBuffer:
            under = below.gbuffer(lighting)
            depth, normals, sky = under.depth * clear, under.normals * clear, under.sky * (1 - cover)
            return replace(under, colour=rgb, alpha=alpha, depth=depth, normals=normals, sky=sky)

        return replace(below, rgb=rgb, depth=below.depth * clear, alpha=alpha, gbuffer=gbuffer)
