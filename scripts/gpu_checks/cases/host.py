"""What the host has."""

import importlib.util
import os
import platform
from collections.abc import Callable

import numpy as np
import torch

from gpu_checks.cases import REHEARSAL
from gpu_checks.pack import ON_HOST


def test_it_has_the_packages_that_are_not_packed(record_property: Callable[[str, object], None]) -> None:
    record_property(
        "versions", {"python": platform.python_version(), "torch": torch.__version__, "numpy": np.__version__}
    )
    record_property("cores", len(os.sched_getaffinity(0)))
    missing = [package for package, module in ON_HOST.items() if importlib.util.find_spec(module) is None]
    assert not missing, f"the host lacks {', '.join(missing)}"


def test_it_has_a_gpu_unless_this_is_a_rehearsal(record_property: Callable[[str, object], None]) -> None:
    if REHEARSAL:
        assert not torch.cuda.is_available(), "the emulator cannot run beside a GPU. Leave out --rehearse"
        return
    assert torch.cuda.is_available(), f"PyTorch {torch.__version__} finds no CUDA GPU"
    record_property("GPU", torch.cuda.get_device_name())
    record_property("capability", torch.cuda.get_device_capability())
    assert torch.ones(8, device="cuda").sum().item() == 8
