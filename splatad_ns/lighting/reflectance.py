"""How much light a surface sends on to the camera."""

from jaxtyping import Float
from torch import Tensor

BUMPS = 0.12
"""The cosine within which a surface counts as partly facing a light. Without it, the least error in a normal would
turn a road under headlights black."""
FACING_AWAY = -0.25
"""The cosine below which no light arrives."""


def reflect(
    to_light: Float[Tensor, " P"],
    to_eye: Float[Tensor, " P"],
    between: Float[Tensor, " P"],
    roughness: Float[Tensor, " P"] | float,
    f0: Float[Tensor, " P"] | float,
) -> tuple[Float[Tensor, " P"], Float[Tensor, " P"]]:
    """π · BRDF · cos θ, diffuse and specular, from the cosines n·l, n·v and l·v. The diffuse part is for albedo 1."""
    lit, seen = _softened(to_light), _softened(to_eye)

    # Oren–Nayar: a rough surface throws light back the way it came, which is why headlights show a road at all.
    # cos θ · (A + B · max(0, l·v − n·l n·v) / max(n·l, n·v))
    variance = roughness**4
    a, b = 1 - 0.5 * variance / (variance + 0.33), 0.45 * variance / (variance + 0.09)
    back = between.addcmul(to_light, to_eye, value=-1).clamp_(min=0).div_(lit.maximum(seen).clamp_(min=BUMPS / 4))
    diffuse = back.mul_(b).add_(a).mul_(lit)

    # GGX with α = roughness², Hammon's form of Smith's masking, and Schlick's Fresnel term.
    # π D = α² / ((n·h)² (α² − 1) + 1)²;  V = ½ / mix(2 n·l n·v, n·l + n·v, α);  F = f0 + (f90 − f0) (1 − v·h)⁵
    alpha, halfway = roughness**2, (between * 0.5 + 0.5).clamp_(1e-6, 1)  # (v·h)²
    spread = (to_light + to_eye).square_().div_(halfway).clamp_(max=4).mul_((alpha**2 - 1) / 4).add_(1).square_()
    masking = (lit + seen).mul_(alpha).addcmul_(lit, seen * (2 - 2 * alpha)).add_(1e-6)
    glancing = 1 - halfway.sqrt_()
    f90 = (25 * f0).clamp_(max=1) if isinstance(f0, Tensor) else min(25 * f0, 1)
    fresnel = glancing.square().square_().mul_(glancing).mul_(f90 - f0).add_(f0)
    return diffuse, fresnel.mul_(lit).div_(spread.mul_(masking)).mul_(0.5 * alpha**2)


def _softened(cosine: Tensor) -> Tensor:
    """max(cosine, 0) with its corner rounded: 0 at `FACING_AWAY`, and 1 at 1."""
    low, high = (c + (c * c + BUMPS**2) ** 0.5 for c in (FACING_AWAY, 1.0))
    return cosine.square().add_(BUMPS**2).sqrt_().add_(cosine).sub_(low).clamp_(min=0).div_(high - low)
