"""The pytest plugin of `make sanitize`, which builds the CPU kernels with sanitizers and preloads their runtime."""

import importlib.util
import os
import sys
from pathlib import Path

import pytest

BUILD = Path(__file__).parents[1] / "build" / "sanitized"


def pytest_configure():
    if "libasan" not in os.environ.pop("LD_PRELOAD", ""):  # compilers and other commands run without it
        raise pytest.UsageError("AddressSanitizer is not loaded. Use make sanitize.")
    os.environ["XDG_CACHE_HOME"] = str(BUILD / "cache")
    libraries = list(BUILD.glob("splatad_ns/kernels/_cpu_*.so"))
    if not libraries:
        raise pytest.UsageError(f"{BUILD} has no kernels. Use make sanitize.")
    for library in libraries:
        name = f"splatad_ns.kernels.{library.name.partition('.')[0]}"
        spec = importlib.util.spec_from_file_location(name, library)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])

    from emulator import toolchain

    # The sanitizer does not know the fibers' stacks.
    toolchain._KERNEL += ("-fsanitize=address,undefined", "--param=asan-stack=0", "-g1")
