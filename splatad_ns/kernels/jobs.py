"""Launches the kernels that work through a table of jobs, which are written for both devices on csrc/math/jobs.h."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from splatad_ns.kernels import backend, checks
from splatad_ns.kernels.arguments import FIELDS, STRUCTURES, pack

RUN = 4096
"""Items, as in csrc/math/jobs.h."""

Job = dict[str, Any]
"""Every field of a job's structure but `first_run`. Its arrays are contiguous float32 tensors, or `None`."""


def run_count(jobs: list[Job]) -> int:
    """Into how many runs these jobs are cut."""
    return sum(-(-job["size"] // RUN) for job in jobs)


def padded(values: list[Any], length: int) -> list[Any]:
    """Fills up the values of an array within a job with zeros."""
    return values + [0] * (length - len(values))


@dataclass(frozen=True)
class JobKernel:
    """A kernel of csrc/cuda/training.cu, and the structure of csrc/training_arguments.h that it takes."""

    name: str
    struct: str

    def batches(self, jobs: list[Job]) -> Iterator[list[Job]]:
        """The jobs that have any items, in tables that each fit one launch."""
        jobs, most = [job for job in jobs if job["size"]], FIELDS[self.struct]["jobs"].length
        return (jobs[first : first + most] for first in range(0, len(jobs), most))

    def __call__(self, jobs: list[Job], sums: Tensor | None = None, **shared: Any) -> None:
        """Does the jobs, without gradients. The caller answers for the arrays' lengths."""
        read, written, numbers, lists = _roles(self.struct)
        for batch in self.batches(jobs):
            checks.integer("a job's size", max(job["size"] for job in batch), 0, checks.MAX_COUNT)
            inputs, outputs, values = ([job[n] for n in names for job in batch] for names in (read, written, numbers))
            values += [value for name in lists for job in batch for value in job[name]]
            arrays = [each for each in (*inputs, *outputs) if each is not None]
            kinds = {(each.device, each.dtype, each.is_contiguous()) for each in arrays}
            if kinds != {(arrays[0].device, torch.float32, True)}:
                raise TypeError(f"{self.name} takes contiguous float32 tensors on one device")
            names = " ".join([self.name, self.struct, *shared])
            _launch(names, len(batch), inputs, outputs, values, sums, list(shared.values()))


@functools.cache
def _roles(struct: str) -> tuple[list[str], list[str], list[str], list[str]]:
    """Sorts a job's fields into the arrays that are read, those that are written, numbers, and lists of numbers."""
    roles: tuple[list[str], list[str], list[str], list[str]] = [], [], [], []
    for name, field in FIELDS[FIELDS[struct]["jobs"].kind].items():
        if name != "first_run":
            roles[0 if field.is_const else 1 if field.kind.endswith("*") else 3 if field.length else 2].append(name)
    return roles


@functools.cache
def _record(struct: str) -> np.dtype:
    return np.dtype(STRUCTURES[FIELDS[struct]["jobs"].kind])


@backend.operator("job_kernel", lambda *_: None, mutates=["outputs", "sums"])
def _launch(
    names: str,
    count: int,
    inputs: list[Tensor | None],
    outputs: list[Tensor | None],
    values: list[float],
    sums: Tensor | None,
    shared: list[float],
) -> None:
    """`names` are the kernel's, its structure's, and those of `shared`. The lists go field by field, and so is the
    table filled: the host sets a GPU's pace, and job by job this would cost more than the launches that it saves."""
    kernel, struct, *fields = names.split()
    common = {n: int(x) if FIELDS[struct][n].kind == "int" else x for n, x in zip(fields, shared, strict=True)}
    arguments = pack(struct, count=count, **common, **({} if sums is None else {"sums": sums}))
    jobs = np.frombuffer(arguments.jobs, _record(struct), count)
    addresses = [0 if each is None else each.data_ptr() for each in (*inputs, *outputs)]
    read, written, numbers, lists = _roles(struct)
    for group, flat in ((read + written, np.array(addresses, np.uint64)), (numbers + lists, np.array(values))):
        for name in group:
            column = jobs[name]
            column[...], flat = flat[: column.size].reshape(column.shape), flat[column.size :]
    runs = (jobs["size"].astype(np.int64) + RUN - 1) // RUN
    jobs["first_run"], arguments.runs = runs.cumsum() - runs, int(runs.sum())
    device = next(each.device for each in (*outputs, sums) if each is not None)
    backend.run(backend.cuda_program("training"), kernel, arguments, arguments.runs * backend.BLOCK, device)
