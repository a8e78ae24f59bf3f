"""Between the colours of a picture, which are sRGB, and linear light. The shading kernel has the same curves, in
kernels/csrc/math/compose.h."""

from torch import Tensor


def to_linear(srgb: Tensor) -> Tensor:
    """Decodes sRGB to linear light."""
    # The curve, held at the joint, plus the straight part below it. `where` and `pow` are slow on a CPU.
    curve = (srgb.clamp(min=0.04045) + 0.055).div_(1.055).log_().mul_(2.4).exp_()
    return curve.add_((srgb - 0.04045).clamp_(max=0), alpha=1 / 12.92).clamp_(min=0)


def to_srgb(linear: Tensor) -> Tensor:
    """Encodes linear light as sRGB, clipped to 0 to 1."""
    curve = linear.clamp(0.0031308, 1).log_().div_(2.4).exp_().mul_(1.055).sub_(0.055)
    return curve.add_((linear - 0.0031308).clamp_(max=0), alpha=12.92).clamp_(0, 1)
