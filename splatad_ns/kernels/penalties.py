"""Regularisers whose gradients have a closed form. One kernel serves all, where autograd launches over a hundred."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from splatad_ns.kernels.jobs import Job, JobKernel, padded, run_count

MOST_AXES = 4

_PENALISE = JobKernel("penalise", "PenaltyJobs")


@dataclass(frozen=True)
class Penalty:
    """A sum of means over `parameter[index]`, which must be contiguous but for its first axis. No two penalties of a
    step may share a value."""

    parameter: Tensor
    index: Any = ...
    norm: float = 0.0
    """The weight of the mean norm of its rows."""
    square: float = 0.0
    """The weight of its mean square."""
    sigmoid: float = 0.0
    """The weight of its mean sigmoid."""
    smooth_along: tuple[int, ...] = ()
    """Up to four axes. Each adds the mean square of the changes from one value to the next."""


def mean_norm(*parts: tuple[Tensor, Any]) -> list[Penalty]:
    """The mean norm of the rows of several parameters together. Each comes with an index that keeps all its rows."""
    rows = sum(len(parameter) for parameter, _ in parts)
    return [Penalty(parameter, index, norm=len(parameter) / rows) for parameter, index in parts]


def gradient_of(parameter: Tensor) -> Tensor | None:
    """The gradient to add to, which is zeros if the backward pass left none. A frozen parameter has none."""
    if parameter.requires_grad and parameter.grad is None:
        parameter.grad = torch.zeros_like(parameter)
    return parameter.grad


@torch.no_grad()
def penalise(penalties: Mapping[str, Sequence[Penalty]], weights: Mapping[str, float]) -> dict[str, Tensor]:
    """Adds the gradients of the weighted penalties to their parameters' own, and returns their values by name."""
    jobs = [
        _job(penalty, weights[name]) | {"term": term}
        for term, name in enumerate(penalties)
        for penalty in penalties[name]
    ]
    totals = []
    for batch in _PENALISE.batches(jobs):
        sums = batch[0]["values"].new_empty(len(penalties), run_count(batch))
        _PENALISE(batch, sums=sums, terms=len(penalties))
        totals.append(sums.sum(dim=1))
    return dict(zip(penalties, sum(totals[1:], totals[0]), strict=True)) if totals else {}


def _job(penalty: Penalty, weight: float) -> Job:
    parameter = penalty.parameter
    part = parameter[penalty.index]
    if not (size := part.numel()):
        return {"size": 0}
    sliced = part._base is parameter and part.ndim > 1 and part[0].is_contiguous()
    if not sliced or len(penalty.smooth_along) > MOST_AXES:
        raise ValueError(f"a penalty takes a slice with contiguous rows and four axes at most, not {penalty.index}")
    axes = [axis % part.ndim for axis in penalty.smooth_along if part.shape[axis] > 1]
    lengths = [part.shape[axis] for axis in axes]
    return {
        "values": parameter,
        "gradients": gradient_of(parameter),
        "start": part.storage_offset() - parameter.storage_offset(),
        "columns": size // len(part),
        "stride": part.stride(0),
        "norm": weight * penalty.norm / len(part),
        "square": weight * penalty.square / size,
        "sigmoid": weight * penalty.sigmoid / size,
        "differences": padded([weight / (size - size // length) for length in lengths], MOST_AXES),
        "steps": padded([math.prod(part.shape[axis + 1 :]) for axis in axes], MOST_AXES),
        "lengths": padded(lengths, MOST_AXES),
        "size": size,
    }
