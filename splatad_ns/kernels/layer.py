"""One layer of a decoder: our own kernel for float32 on the CPU, and PyTorch's convolution elsewhere."""

from typing import Any, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import conv2d, linear, pad

from splatad_ns.kernels import backend
from splatad_ns.kernels.arguments import pack
from splatad_ns.kernels.pixels import PixelKernel

_G = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]], device="cpu") / 24
_TERMS = {1: torch.ones(1, 1, device="cpu"), 3: torch.kron(_G, _G)}
"""By a filter's side, the matrix that takes its taps to the terms of csrc/cpu/winograd.h."""
_FINISH, _RUN = PixelKernel("decoder", "finish_layer", "FinishLayerArgs"), 8
_FINISH_BLOCK, _HEAD_OUTPUTS = PixelKernel("decoder", "finish_block", "FinishBlockArgs"), 6


class Filter(NamedTuple):
    weight: Float[Tensor, "outputs inputs side side"]
    bias: Float[Tensor, " outputs"]


def layer(
    x: Float[Tensor, "H W inputs"],
    weight: Float[Tensor, "outputs inputs side side"],
    bias: Float[Tensor, " outputs"],
    skip: Float[Tensor, "H W outputs"] | None = None,
    relu: bool = True,
) -> Float[Tensor, "H W outputs"]:
    """relu(convolution + bias + skip), with zero padding and a `side` of 1 or 3, in the precision of `x`."""
    if x.is_cpu and x.dtype == torch.float32:
        return _forward(x.contiguous(), weight, bias.contiguous(), None if skip is None else skip.contiguous(), relu)
    if weight.shape[-1] == 1 and skip is None:
        total = linear(x.flatten(0, 1), weight.flatten(1).to(x.dtype), bias.to(x.dtype))
        return (total.relu_() if relu else total).unflatten(0, x.shape[:2])
    return finish(_convolved(x, weight), bias, skip, relu)


def end_of_block(
    x: Tensor, own: Filter, skip: Tensor, projection: Filter | None = None, head: Filter | None = None
) -> Tensor:
    """A residual block's last layer. The 1×1 `projection` is applied to its skip, and the 1×1 `head` to its output,
    which is then float32. A render in bfloat16 does all but the convolution in one pass."""
    channels, skip_channels = len(own.bias), skip.shape[2]
    fits = channels % _RUN == skip_channels % _RUN == 0 and (head is None or len(head.bias) == _HEAD_OUTPUTS)
    if torch.is_grad_enabled() or x.dtype != torch.bfloat16 or not fits:
        output = layer(x, *own, skip if projection is None else layer(skip, *projection, relu=False))
        return output if head is None else layer(output, *head, relu=False).float()
    if projection is None and channels != skip_channels:
        raise ValueError(f"a skip of {skip_channels} channels needs a projection to {channels}")
    height, width, _ = x.shape
    values: dict[str, Any] = {"sums": _words(_convolved(x, own.weight)), "bias": own.bias, "skip": _words(skip)}
    if projection is not None:
        values |= {"projection": _aligned(projection.weight.flatten(1)), "projection_bias": projection.bias}
    if head is None:
        values["output"] = (output := x.new_empty(height, width, channels)).view(torch.int16)
    else:
        output = x.new_empty(height, width, _HEAD_OUTPUTS, dtype=torch.float32)
        values |= {"head": _aligned(head.weight.flatten(1)), "head_bias": head.bias, "head_output": output}
    _FINISH_BLOCK(height, width, channels=channels, skip_channels=skip_channels, **values)
    return output


def laid_out(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """A filter as PyTorch's convolution takes it fastest."""
    return weight.to(dtype, memory_format=torch.channels_last)


def decoder_dtype(device: torch.device) -> torch.dtype:
    """The decoder's precision: bfloat16 on a GPU that has it. Unlike float16, it holds tiny gradients unscaled."""
    native = device.type == "cuda" and torch.cuda.is_available() and torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.bfloat16 if native else torch.float32


def finish(sums: Tensor, bias: Tensor, skip: Tensor | None, relu: bool) -> Tensor:
    """relu(sums + bias + skip) in one pass, on images of float32 or bfloat16 whose channels come last."""
    return _Finish.apply(sums, bias, skip, relu)


class _Finish(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, sums: Tensor, bias: Tensor, skip: Tensor | None, relu: bool) -> Tensor:
        output, channels = sums.new_empty(sums.shape), sums.shape[-1]
        images = {"sums": sums, "skip": skip, "output": output}
        halves = {name: _words(image).flatten(0, 1) for name, image in images.items() if image is not None}
        sizes = {"pixels": sums.numel() // channels, "channels": channels, "halves": sums.element_size() // 2}
        _FINISH(1, -(-sums.numel() // _RUN), bias=bias, relu=relu, **halves, **sizes)
        ctx.relu = relu
        ctx.save_for_backward(output)
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, v_output: Tensor) -> tuple[Tensor | None, ...]:
        v_sums = torch.ops.aten.threshold_backward(v_output, ctx.saved_tensors[0], 0) if ctx.relu else v_output
        return v_sums, v_sums.sum(dim=(0, 1), dtype=torch.float32), v_sums if ctx.needs_input_grad[2] else None, None


def _convolved(x: Tensor, weight: Tensor) -> Tensor:
    """For PyTorch the channels come first, in shape alone. In memory they stay last."""
    sums = conv2d(x[None].permute(0, 3, 1, 2), laid_out(weight, x.dtype), padding="same")
    return sums.permute(0, 2, 3, 1).squeeze(0)


def _words(image: Tensor) -> Tensor:
    return _aligned(image).view(torch.int16)


def _aligned(array: Tensor) -> Tensor:
    """Contiguous, and starting on a multiple of 16 bytes."""
    array = array.contiguous()
    return array.clone() if array.storage_offset() * array.element_size() % 16 else array


def _run(kernel: str, x: Tensor, weight: Tensor, relu: bool, **arrays: Tensor | None) -> None:
    (height, width, inputs), (outputs, _, side, _) = x.shape, weight.shape
    sizes = {"height": height, "width": width, "inputs": inputs, "outputs": outputs, "side": side}
    arguments = pack("LayerArgs", input=x, relu=relu, **sizes, **arrays)
    backend.run_on_cpu(None, kernel, arguments)


def _new_output(x: Tensor, weight: Tensor, *_: Any) -> Tensor:
    return x.new_empty((*x.shape[:2], weight.shape[0]))


@torch.library.custom_op("splatad::layer_forward", mutates_args=(), device_types="cpu")
def _forward(x: Tensor, weight: Tensor, bias: Tensor, skip: Tensor | None, relu: bool) -> Tensor:
    output = backend.paged(_new_output(x, weight))
    fits = weight.shape[1:] in [(x.shape[2], side, side) for side in _TERMS] and bias.shape == output.shape[2:]
    if not fits or (skip is not None and skip.shape != output.shape):
        raise ValueError(f"weight {list(weight.shape)}, bias or skip does not fit x {list(x.shape)}")
    terms = _TERMS[weight.shape[-1]] @ weight.permute(2, 3, 1, 0).flatten(2).flatten(0, 1)
    weights = pad(terms.view(len(terms), x.shape[2], -1), (0, -len(weight) % 16))
    _run("layer_forward", x, weight, relu, weights=weights, bias=bias, skip=skip, output=output)
    return output


def _new_gradients(x: Tensor, weight: Tensor, output: Tensor, *_: Any) -> tuple[Tensor, Tensor, Tensor]:
    return torch.empty_like(output), x.new_empty(weight.permute(2, 3, 1, 0).shape), x.new_zeros(weight.shape[0])


@torch.library.custom_op("splatad::layer_backward", mutates_args=(), device_types="cpu")
def _backward(x: Tensor, weight: Tensor, output: Tensor, v_output: Tensor, relu: bool) -> tuple[Tensor, Tensor, Tensor]:
    v_sum, v_weights, v_bias = _new_gradients(x, weight, output)
    terms = _TERMS[weight.shape[-1]]
    v_terms = x.new_zeros(len(terms), v_weights[0, 0].numel())
    gradients = {"v_output": v_output, "v_sum": backend.paged(v_sum), "v_weights": v_terms, "v_bias": v_bias}
    _run("layer_backward", x, weight, relu, output=output, **gradients)
    return v_sum, (terms.T @ v_terms).view_as(v_weights), v_bias


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, weight, _, skip, ctx.relu = inputs
    ctx.skipped = skip is not None
    ctx.save_for_backward(x, weight, output)


def _gradients(ctx: Any, v_output: Tensor) -> tuple[Tensor | None, ...]:
    x, weight, output = ctx.saved_tensors
    v_sum, v_weights, v_bias = _backward(x, weight, output, v_output.contiguous(), ctx.relu)
    v_x = _forward(v_sum, weight.transpose(0, 1).flip(2, 3), x.new_zeros(x.shape[2]), None, False)
    return v_x, v_weights.permute(3, 2, 0, 1), v_bias, v_sum if ctx.skipped else None, None


_forward.register_fake(_new_output)
_backward.register_fake(_new_gradients)
_forward.register_autograd(_gradients, setup_context=_remember)
