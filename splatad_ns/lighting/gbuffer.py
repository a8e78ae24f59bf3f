"""What deferred shading knows of each pixel."""

from dataclasses import dataclass

from jaxtyping import Float
from torch import Tensor

from splatad_ns.lighting.frustum import Frustum


@dataclass(frozen=True)
class GBuffer:
    camera: Frustum
    colour: Float[Tensor, "H W 3"]
    """The picture as it was recorded, in sRGB."""
    alpha: Float[Tensor, "H W"]
    """The share of a pixel that anything covers."""
    sky: Float[Tensor, "H W"]
    """The share of a pixel that shows sky."""
    depth: Float[Tensor, "H W"]
    """The surface's depth in the camera. Where it is 0 there is none, and only the ambient light arrives."""
    points: Float[Tensor, "3 H W"]
    normals: Float[Tensor, "3 H W"]
    """Like the points, in the world's frame."""
    tolerance: float
    """Metres by which a point may lie off its true surface. Lighting's small lengths are multiples of it."""
    material: Float[Tensor, "2 H W"] | None = None
    """Each surface's roughness and specular share. Where they are NaN or missing, the lighting's hold."""
    crisp: bool = False
    """Whether colour and depth have the same edges, as rays give them and splats do not."""
    coarseness: float = 1.0
    """About how many of its pixels a texel of a shadow map is to span."""

    def normal_image(self) -> Float[Tensor, "H W 3"]:
        """The normals as an image, which is zero where there is no surface."""
        return (self.normals * (self.depth.sign() * (self.sky < 0.5) * (self.alpha > 0.2))).permute(1, 2, 0)
