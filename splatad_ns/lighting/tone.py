"""Between the colours of a picture, which are sRGB, and linear light."""

from torch import Tensor

from splatad_ns.lighting.settings import ToneMapping

MIDDLE_GREY = 0.15
"""In linear light."""


def to_linear(srgb: Tensor) -> Tensor:
    """Decodes sRGB to linear light."""
    # The curve, held at the joint, plus the straight part below it. `where` and `pow` are slow on a CPU.
    curve = (srgb.clamp(min=0.04045) + 0.055).div_(1.055).log_().mul_(2.4).exp_()
    return curve.add_((srgb - 0.04045).clamp_(max=0), alpha=1 / 12.92).clamp_(min=0)


def to_srgb(linear: Tensor) -> Tensor:
    """Encodes linear light as sRGB, clipped to 0 to 1."""
    curve = linear.clamp(0.0031308, 1).log_().div_(2.4).exp_().mul_(1.055).sub_(0.055)
    return curve.add_((linear - 0.0031308).clamp_(max=0), alpha=12.92).clamp_(0, 1)


def flattened(linear: Tensor, amount: float) -> Tensor:
    """Evens out brightness: middle grey stays, and what is brighter is pressed towards it."""
    return linear / (linear * (amount / MIDDLE_GREY)).add_(1 - amount + 1e-9) if amount else linear


def mix(surface: Tensor, sky: Tensor, share: Tensor) -> Tensor:
    """Blends a share of sky into a surface's linear colour. Splats blend in sRGB, for which the root stands in."""
    return surface.sqrt().lerp_(sky.sqrt(), share).square_()


def develop(linear: Tensor, exposure: float, tone_mapping: ToneMapping) -> Tensor:
    """Turns linear light into an sRGB picture, by an exposure in stops and a tone mapping."""
    light = linear * 2**exposure
    if tone_mapping == "reinhard":
        light = light.div_(light + 1)
    elif tone_mapping == "filmic":  # leaves the shadows as they are, and rolls the highlights off
        light = light.neg_().exp_().neg_().add_(1)
    return to_srgb(light)
