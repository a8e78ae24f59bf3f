"""What covers the scene in a camera's image: the vehicle's own body, and the black around a lens's image circle."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Bool, Float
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

    colours: Float[Tensor, "H W 3"]
    cover: Float[Tensor, "H W"]
    clear: Bool[Tensor, "H W"]
    """The pixels that mostly show the scene."""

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
        with torch.inference_mode(False):  # it is cached
            shares = torch.from_numpy(pixels).to(device) / 255
            return BodyLayer(shares[..., :3].contiguous(), shares[..., 3].contiguous(), shares[..., 3] < 0.5)

    def draw(self, shot: Shot, below: Frame | None) -> Frame:
        """Lays the body over the frame."""
        assert below is not None
        clear, cover = self.clear, self.cover
        rgb, alpha = below.rgb.lerp(self.colours, cover[..., None]), below.alpha.maximum(cover)

        def gbuffer(lighting: Lighting) -> GBuffer:
            under = below.gbuffer(lighting)
            depth, normals, sky = under.depth * clear, under.normals * clear, under.sky * (1 - cover)
            return replace(under, colour=rgb, alpha=alpha, depth=depth, normals=normals, sky=sky)

        return replace(below, rgb=rgb, depth=below.depth * clear, alpha=alpha, gbuffer=gbuffer)
