"""The small networks that turn blended features and ray directions into what a sensor reports."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from splatad_ns.kernels.backend import paged
from splatad_ns.kernels.develop import decoder_inputs
from splatad_ns.kernels.layer import Filter, end_of_block, laid_out, layer
from splatad_ns.kernels.lenses import PixelRays
from splatad_ns.scene.kept import kept

REACH = 4
"""Pixels to each side on which a colour depends."""
PATCH = (216, 280)
"""The rows and columns of the patches in which a CPU decodes a large image, so that their layers stay in its cache."""


def resampled(image: Float[Tensor, "H W C"], size: Sequence[int]) -> Float[Tensor, "h w C"]:
    """An image at another height and width: averaged if that is smaller, and else interpolated."""
    if tuple(size) == image.shape[:2]:
        return image
    mode = "area" if size[0] * size[1] < image.shape[0] * image.shape[1] else "bicubic"
    return nn.functional.interpolate(image[None].permute(0, 3, 1, 2), tuple(size), mode=mode)[0].permute(1, 2, 0)


class Seen(NamedTuple):
    """What a decoder is told of each pixel or ray."""

    features: Float[Tensor, "H W C"]
    rays: PixelRays
    rotation: Float[Tensor, "3 3"]
    """From the sensor to the world."""

    def cropped(self, rows: slice, columns: slice) -> "Seen":
        """A part of the image."""
        return Seen(self.features[rows, columns], self.rays.cropped(rows, columns), self.rotation)


class Conv(nn.Conv2d):
    """A convolution on [height, width, channels], then a ReLU.

    The sensor's embedding is one more input. It is the same at every pixel, so it acts as a bias, which costs nothing.
    """

    def __init__(self, inputs: int, outputs: int, side: int = 1, embedding: int = 0, relu: bool = True) -> None:
        super().__init__(inputs, outputs, side)
        self.relu = relu
        self.embedding_weight = nn.Parameter(0.1 * torch.randn(outputs, embedding)) if embedding else None

    def forward(self, x: Tensor, embedding: Tensor | None = None) -> Tensor:  # type: ignore[override]
        """The layer's output, in the precision of `x`."""
        return layer(x, *self.filter(x.dtype, embedding), relu=self.relu)

    def filter(self, dtype: torch.dtype, embedding: Tensor | None = None) -> Filter:
        """Its weights, and its bias with the embedding's share."""
        bias: Tensor = self.bias  # type: ignore[assignment]
        if self.embedding_weight is not None and embedding is not None:
            bias = bias.addmv(self.embedding_weight, embedding)
        as_it_is = dtype == self.weight.dtype or self.kernel_size == (1, 1)
        return Filter(self.weight if as_it_is else kept(laid_out, self.weight, dtype), bias)


class Residual(nn.Module):
    """Two 3×3 convolutions with a skip connection."""

    def __init__(self, inputs: int, outputs: int, embedding: int = 0) -> None:
        super().__init__()
        self.first, self.second = Conv(inputs, outputs, 3, embedding), Conv(outputs, outputs, 3)
        self.skip = None if inputs == outputs else Conv(inputs, outputs, 1, embedding, relu=False)

    def forward(self, x: Tensor, embedding: Tensor | None = None, head: Conv | None = None) -> Tensor:
        """The block's output on [height, width, channels], or that of a 1×1 `head` after it."""
        projection, last = (None if each is None else each.filter(x.dtype, embedding) for each in (self.skip, head))
        return end_of_block(self.first(x, embedding), self.second.filter(x.dtype), x, projection, last)


class CameraDecoder(nn.Module):
    """(M, b) = network(features, ray direction, embedding); colour = (1 + M) · base colour + b"""

    def __init__(self, inputs: int, embedding: int, width: int, convolutional: bool) -> None:
        super().__init__()
        block = Residual if convolutional else Conv
        self.first, self.second = block(inputs, width, embedding=embedding), block(width, width)
        self.last = Conv(width, 6, relu=False)
        for parameter in self.last.parameters():  # so that training starts from the base colour
            parameter.data *= 0.01

    def forward(
        self, seen: Seen, embedding: Float[Tensor, " E"], dtype: torch.dtype = torch.float32
    ) -> Float[Tensor, "H W 6"]:
        """M and b in float32, from a network that works in `dtype`."""
        height, width, _ = seen.features.shape
        if not seen.features.is_cpu or torch.is_grad_enabled() or height * width <= 3 * math.prod(PATCH):
            return self._corrections(seen, embedding, dtype)
        corrections = paged(seen.features.new_empty(height, width, 6))
        for down, across in itertools.product(_spans(height, PATCH[0]), _spans(width, PATCH[1])):
            patch = self._corrections(seen.cropped(down.wider, across.wider), embedding, dtype)
            corrections[down.own, across.own] = patch[down.within, across.within]
        return corrections

    def _corrections(self, seen: Seen, embedding: Tensor, dtype: torch.dtype) -> Tensor:
        x = self.first(decoder_inputs(*seen, dtype), embedding)
        return (
            self.second(x, head=self.last) if isinstance(self.second, Residual) else self.last(self.second(x)).float()
        )


class LidarDecoder(nn.Module):
    def __init__(self, inputs: int, embedding: int, width: int) -> None:
        super().__init__()
        self.first, self.second = Conv(inputs, width, embedding=embedding), Conv(width, width)
        self.last = Conv(width, 2, relu=False)

    def forward(self, seen: Seen, embedding: Float[Tensor, " E"]) -> tuple[Float[Tensor, " R"], Float[Tensor, " R"]]:
        """For one row of rays: the intensity, and the logit of the chance that the ray is dropped."""
        inputs = decoder_inputs(*seen, torch.float32)
        intensity, drop = self.last(self.second(self.first(inputs, embedding))).squeeze(0).unbind(dim=1)
        return intensity.sigmoid(), drop


class _Span(NamedTuple):
    """A patch along one side of the image: its own pixels, those on which they depend, and the first among those."""

    own: slice
    wider: slice
    within: slice


def _spans(length: int, step: int) -> Iterator[_Span]:
    for first in range(0, length, step):
        before = min(first, REACH)
        yield _Span(
            slice(first, first + step), slice(first - before, first + step + REACH), slice(before, before + step)
        )
