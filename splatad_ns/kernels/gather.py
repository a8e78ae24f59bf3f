"""Looks up rows of several learned tables, or interpolates between them, in one launch and one for the gradients."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor
from torch.autograd.function import once_differentiable

from splatad_ns.kernels.jobs import Job, JobKernel, padded

MOST_ROWS = 4

_FORWARD, _BACKWARD = JobKernel("gather_forward", "GatherJobs"), JobKernel("gather_backward", "GatherJobs")


class Rows(NamedTuple):
    """The weighted sum of up to four successive rows of a table: by default, just the row `first`."""

    table: Float[Tensor, "K *rest width"]
    first: int
    weights: Sequence[float] = (1.0,)


def gather(*groups: Sequence[Rows], blank: int = 0) -> tuple[Tensor, ...]:
    """For each group, its `Rows` joined along their last axis. A result that has two axes can be given `blank` lines
    of zeros before the others."""
    for group in groups:
        for table, first, weights in group:
            if not 0 <= first <= len(table) - len(weights) or len(weights) > MOST_ROWS:
                raise IndexError(f"{len(weights)} rows from {first} on cannot be gathered from {len(table)}")
            if table.shape[1:-1] != group[0].table.shape[1:-1] or table.ndim < 2 or (blank and table.ndim != 3):
                raise ValueError(f"a table of shape {list(table.shape)} does not fit its group")
    return _Gather.apply(groups, blank, *(rows.table for group in groups for rows in group))


def _jobs(group: Sequence[Rows], blank: int) -> list[Job]:
    jobs, column, stride = [], 0, sum(rows.table.shape[-1] for rows in group)
    for table, first, weights in group:
        place = {"height": table.shape[1:-1].numel(), "width": table.shape[-1], "column": column, "stride": stride}
        mix = {"first": first, "rows": len(weights), "weights": padded(list(weights), MOST_ROWS)}
        jobs.append(place | mix | {"blank": blank})
        column += table.shape[-1]
    return jobs


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, groups: Sequence[Sequence[Rows]], blank: int, *tables: Tensor) -> tuple[Tensor, ...]:
        results, jobs, ctx.places = [], [], []
        for index, group in enumerate(groups):
            own, lines = _jobs(group, blank), group[0].table.shape[1:-1]
            results.append(tables[0].new_empty(*([blank + lines[0]] if blank else lines), own[0]["stride"]))
            for rows, job in zip(group, own, strict=True):
                size = (blank + job["height"]) * job["width"]
                jobs.append(job | {"source": rows.table.contiguous(), "target": results[-1], "size": size})
                ctx.places.append((index, rows.table.shape, job))
        _FORWARD(jobs)
        return tuple(results)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *v_results: Tensor) -> tuple[Tensor | None, ...]:
        sources, jobs, v_tables = [each.contiguous() for each in v_results], [], []
        for (index, shape, job), needed in zip(ctx.places, ctx.needs_input_grad[2:], strict=True):
            v_tables.append(sources[index].new_empty(shape) if needed else None)
            jobs.append(job | {"source": sources[index], "target": v_tables[-1], "size": needed * shape.numel()})
        _BACKWARD(jobs)
        return None, None, *v_tables
