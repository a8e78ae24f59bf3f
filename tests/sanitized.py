"""The pytest plugin of `make sanitize`, which builds the CPU kernels with sanitizers and preloads their runtime."""

import importlib.util
import os
import sys
from pathlib import Path

import pytest

BUILD = Path(__file__).parents[1] / "build" / "sanitized"
LEFT_OUT = {
    "test_an_older_processor_picks_a_build_that_it_can_run": "qemu would load the kernels without that runtime",
    "test_a_run_killed_while_it_saves_ends_as_an_unbroken_one": "it compares bits with a command's own kernels",
    "test_rendering_and_losses_keep_to_the_gpu": "under AddressSanitizer, PyTorch does not find cuDNN and aborts",
}


def pytest_configure():
    if "libasan" not in os.environ.pop("LD_PRELOAD", ""):  # compilers and other commands run without it
        raise pytest.UsageError("AddressSanitizer is not loaded. Use make sanitize.")
    libraries = list(BUILD.glob("splatad_ns/kernels/_cpu_*.so"))
    if not libraries:
        raise pytest.UsageError(f"{BUILD} has no kernels. Use make sanitize.")
    for library in libraries:
        if not all(mark in library.read_bytes() for mark in (b"__asan_report_load", b"__ubsan_handle")):
            raise pytest.UsageError(f"{library} was built without the sanitizers. Remove build/ and try again.")
        name = f"splatad_ns.kernels.{library.name.partition('.')[0]}"
        spec = importlib.util.spec_from_file_location(name, library)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])

    from emulator import toolchain

    # The sanitizer does not know the fibers' stacks, and its list of globals would link every kernel to every other.
    toolchain._KERNEL += ("-fsanitize=address,undefined", "--param=asan-stack=0", "--param=asan-globals=0", "-g1")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.originalname in LEFT_OUT:
            item.add_marker(pytest.mark.skip(LEFT_OUT[item.originalname]))
