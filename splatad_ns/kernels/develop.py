"""The two ends of a decoder, each in one kernel: its input, and the picture that is made of its output."""

import functools
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor
from torch.autograd.function import once_differentiable

from splatad_ns.kernels.lenses import CACHED, PixelRays
from splatad_ns.kernels.pixels import PixelKernel

HORIZON = -0.05
"""The sine of the lowest elevation that shows sky, as in csrc/math/develop.h."""

_INPUTS = PixelKernel("decoder", "decoder_inputs", "DecoderInputsArgs")
_DEVELOP = PixelKernel("decoder", "develop", "DevelopArgs")
_DEVELOP_BACKWARD = PixelKernel("decoder", "develop_backward", "DevelopArgs")
_QUANTISE = PixelKernel("decoder", "quantise", "QuantiseArgs")


class Surround(NamedTuple):
    """All that makes a picture besides the Gaussians and the decoder."""

    rays: PixelRays
    rotation: Float[Tensor, "3 3"]
    """From the camera to the world. Like `background`, it gets no gradient."""
    background: Float[Tensor, " 3"]
    sky: Float[Tensor, "3 side side"] | None = None
    flat_field: Float[Tensor, "3 rows columns"] | None = None
    glare: Float[Tensor, "3 rows columns"] | None = None
    window: tuple[float, float] = (1.0, 1.0)
    """The shares of the image's width and height, from the top left, that those two grids of nodes span."""
    seen: Bool[Tensor, "H W"] | None = None
    """The other pixels are black."""


def decoder_inputs(
    features: Float[Tensor, "H W C"], rays: PixelRays, rotation: Float[Tensor, "3 3"], dtype: torch.dtype
) -> Float[Tensor, "H W C+3"]:
    """Each pixel's features, and its ray as a unit vector in the world. Only the features get a gradient."""
    return _Inputs.apply(features, rays, rotation.detach(), dtype)


def develop(
    base: Float[Tensor, "H W 3"], alpha: Float[Tensor, "H W"], corrections: Float[Tensor, "H W 6"], surround: Surround
) -> tuple[Float[Tensor, "H W 3"], Float[Tensor, "H W 3"]]:
    """The colours of csrc/math/develop.h, within 0 and 1 and before that. `corrections` are three gains and biases."""
    return _Develop.apply(base, alpha, corrections, surround.sky, surround.flat_field, surround.glare, surround)


def quantise(rgb: Float[Tensor, "H W 3"]) -> UInt8[Tensor, "H W 3"]:
    """Rounds colours from 0 to 1 to the nearest of 256 levels."""
    levels = rgb.new_empty(rgb.shape, dtype=torch.uint8)
    _QUANTISE(len(rgb), 3 * rgb.shape[1], values=rgb.flatten(1), bytes=levels.flatten(1))
    return levels


class _Inputs(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, rays: PixelRays, rotation: Tensor, dtype: torch.dtype) -> Tensor:
        height, width, channels = features.shape
        inputs = features.new_empty((height, width, channels + 3), dtype=dtype)
        output = {"half_inputs": inputs.view(torch.int16)} if dtype == torch.bfloat16 else {"inputs": inputs}
        _INPUTS(height, width, rays=rays, rotation=rotation, features=features, channels=channels, **output)
        return inputs

    @staticmethod
    def backward(ctx: Any, v_inputs: Tensor) -> tuple[Tensor | None, ...]:
        return v_inputs[..., :-3], None, None, None


class _Nodes(NamedTuple):
    """As in csrc/pixel_arguments.h."""

    colours: Tensor
    rows: int
    columns: int
    down: float
    across: float

    @staticmethod
    def over(colours: Tensor | None, size: torch.Size, window: tuple[float, float]) -> "_Nodes | None":
        if colours is None:
            return None
        _, rows, columns = colours.shape
        return _Nodes(colours, rows, columns, (rows - 1) / (size[0] * window[1]), (columns - 1) / (size[1] * window[0]))

    def gradient(self, v_pixels: Float[Tensor, "3 H W"]) -> Float[Tensor, "3 rows columns"]:
        down = _weights(v_pixels.shape[1], self.rows, self.down, v_pixels.device)
        across = _weights(v_pixels.shape[2], self.columns, self.across, v_pixels.device)
        return down.T.expand(3, -1, -1).bmm(v_pixels) @ across


@functools.lru_cache(4 * CACHED)
def _weights(pixels: int, nodes: int, step: float, device: torch.device) -> Float[Tensor, "pixels nodes"]:
    """Those of linear interpolation along one side of an image."""
    places = ((np.arange(pixels, dtype=np.float32) + 0.5) * step).clip(max=nodes - 1)
    weights = (1 - np.abs(places[:, None] - np.arange(nodes, dtype=np.float32))).clip(min=0)
    return torch.from_numpy(weights).to(device, non_blocking=True)


def _arguments(base: Tensor, alpha: Tensor, corrections: Tensor, surround: Surround) -> dict[str, Any]:
    values: dict[str, Any] = surround._asdict() | {"base": base, "alpha": alpha, "corrections": corrections}
    window = values.pop("window")
    values |= {name: _Nodes.over(values[name], alpha.shape, window) for name in ("flat_field", "glare")}
    return values | {"sky_side": 0 if surround.sky is None else surround.sky.shape[1]}


class _Develop(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, base: Tensor, alpha: Tensor, corrections: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
        rgb, unclipped = base.new_empty(base.shape), base.new_empty(base.shape)
        _DEVELOP(
            len(alpha), alpha.shape[1], rgb=rgb, unclipped=unclipped, **_arguments(base, alpha, corrections, others[-1])
        )
        ctx.surround = others[-1]
        ctx.save_for_backward(base, alpha, corrections)
        ctx.set_materialize_grads(False)
        return rgb, unclipped

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, v_rgb: Tensor | None, v_unclipped: Tensor | None) -> tuple[Tensor | None, ...]:
        base, alpha, corrections = ctx.saved_tensors
        values, size = _arguments(base, alpha, corrections, ctx.surround), alpha.shape
        shapes = {"v_base": base.shape, "v_alpha": size, "v_corrections": corrections.shape}
        shapes |= {"v_pixels": (3, 3, *size), "sky_places": (*size, 2)}
        outputs = {name: base.new_empty(shape) for name, shape in shapes.items()}
        _DEVELOP_BACKWARD(size[0], size[1], v_rgb=v_rgb, v_unclipped=v_unclipped, **values, **outputs)
        v_base, v_alpha, v_corrections, (of_sky, of_field, of_glare), places = outputs.values()
        v_sky = _sky_gradient(values["sky"], places, of_sky) if ctx.needs_input_grad[3] else None
        v_field = values["flat_field"].gradient(of_field) if ctx.needs_input_grad[4] else None
        v_glare = values["glare"].gradient(of_glare) if ctx.needs_input_grad[5] else None
        return v_base, v_alpha, v_corrections, v_sky, v_field, v_glare, None


def _sky_gradient(sky: Tensor, places: Tensor, v_pixels: Tensor) -> Tensor:
    """The kernel samples the sky as `grid_sample` does: bilinearly, held at the border, with the corners unaligned."""
    bilinear, border, wanted = 0, 1, [True, False]
    operands = v_pixels[None], sky[None], places[None], bilinear, border, False, wanted
    return torch.ops.aten.grid_sampler_2d_backward(*operands)[0].squeeze(0)
