"""The GPU, or what stands in for it in a rehearsal, and how its results are compared with the CPU's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from unittest import mock

import torch

from gpu_checks.cases import REHEARSAL

GPU, CPU = torch.device("cpu" if REHEARSAL else "cuda"), torch.device("cpu")
Record = Callable[[str, Any], None]
"""pytest's `record_property`, which puts a figure beside the case's verdict."""
T = TypeVar("T")


@contextmanager
def on_gpu() -> Iterator[torch.device]:
    """In a rehearsal, the CUDA kernels run in the emulator, and the decoder has the precision that it has on a GPU."""
    if not REHEARSAL:
        yield GPU
        return
    import emulator

    with emulator.emulated(), _decoding_in(torch.bfloat16):
        yield GPU


@contextmanager
def on_cpu() -> Iterator[torch.device]:
    """In float32, also on a processor that has bfloat16."""
    with _decoding_in(torch.float32):
        yield CPU


def on_both(work: Callable[[torch.device], T]) -> tuple[T, T]:
    """The GPU's result and the CPU's."""
    with on_gpu() as device:
        found = work(device)
    with on_cpu() as device:
        return found, work(device)


def _decoding_in(dtype: torch.dtype) -> Any:
    return mock.patch("splatad_ns.scene.scene.decoder_dtype", lambda device: dtype)
