"""Builds the stand-in driver, and CUDA programs for it, with g++."""

import functools
import hashlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

from splatad_ns.kernels import nvrtc

CSRC = Path(__file__).parent / "csrc"

_COMMON = ("-std=c++17", "-O2", "-fPIC", "-fvisibility=hidden", "-U_FORTIFY_SOURCE")
_KERNEL = (
    *_COMMON,
    "-w",
    "-nostdinc",  # kernels get the headers that they get under NVRTC
    "-fno-strict-aliasing",
    "-fno-math-errno",
    "-ffunction-sections",
    "-fdata-sections",
    "-fsanitize=alignment,bounds",  # x86 forgives a misaligned float4; a GPU does not
    "-fsanitize-undefined-trap-on-error",
)
_LAUNCH_BOUNDS = r"__launch_bounds__\s*\(((?:[^()]|\([^()]*\))*)\)"
_ENTRY_POINT = re.compile(rf'extern\s+"C"\s+__global__\s+void\s+(?:{_LAUNCH_BOUNDS}\s*)?(\w+)\s*(\([^()]*\))\s*{{')
_DYNAMIC_SHARED = re.compile(r"extern\s+thread_local\s+(\w+)\s+(\w+)\s*\[\s*\]")
# A thread-local symbol of no size, through which the driver reaches the kernel's shared memory.
_SHARED_ANCHOR = (
    r'asm(".pushsection .tbss.anchor, \"awT\", %nobits; '
    r'.globl emulated_shared_anchor; emulated_shared_anchor:; .popsection");'
)


@functools.cache
def driver_library(*options):
    """The path of the stand-in `libcuda.so.1`."""

    def build(folder):
        sources = [CSRC / "libcuda.cpp", CSRC / "scheduler.cpp"]
        link = ["-shared", "-Wl,-soname,libcuda.so.1", "-pthread", "-ldl"]
        _gxx(*_COMMON, *options, *sources, *link, "-o", folder / "libcuda.so.1")

    texts = [path.read_text() for path in sorted(CSRC.iterdir())]
    return _cached("driver", [*options, *texts], build) / "libcuda.so.1"


def compile_program(program, architecture):
    """Stands in for `nvrtc.compile_program`. Each kernel is linked alone, so that its shared memory is its own."""
    # Reading from within the source's folder keeps its path out of the key, so copies of a tree share entries.
    options = ["-include", CSRC / "shim.h", *program.preprocessor_options(), "-x", "c++", "-"]
    text = _gxx(*_KERNEL, "-E", *options, text=program.text(), folder=program.source.parent)

    def build(folder):
        _gxx(*_KERNEL, "-c", "-x", "c++", "-", "-o", folder / "program.o", text=_host_source(text))
        for _, name, _ in _ENTRY_POINT.findall(text):
            exports = folder / "exports"
            exports.write_text(f"{{ global: emulated_{name}; emulated_shared_anchor; local: *; }};")
            link = ["-shared", "-Wl,--gc-sections", f"-Wl,--version-script={exports}", driver_library()]
            _gxx(folder / "program.o", *link, "-o", folder / f"{name}.so")

    return os.fsencode(_cached(program.source.stem, [*_KERNEL, text], build)) + b"\0"


def _host_source(text):
    """The preprocessed program, less what g++ cannot express, plus the symbols that the driver looks up."""

    def with_descriptor(match):
        # In the kernel's own namespace, and on its first line so that line numbers hold.
        bounds, name, parameters = (" ".join(part.split()) for part in match.groups(default=""))
        run = f"[](const void* arguments) {{ emulator::call({name}, arguments); }}"
        descriptor = f"emulator::Kernel emulated_{name} = {{{run}, emulator::max_threads({bounds})}};"
        return f'extern "C" {{ void {name}{parameters}; [[gnu::visibility("default")]] {descriptor} }} {match[0]}'

    text = _ENTRY_POINT.sub(with_descriptor, text)
    text = re.sub(rf"\b__global__\b|{_LAUNCH_BOUNDS}", "", text)
    text = _DYNAMIC_SHARED.sub(r"\1* \2 = static_cast<\1*>(emulator::dynamic_shared)", text)
    return text + _SHARED_ANCHOR


def _cached(name, inputs, build):
    """A folder filled by `build`, which runs once for these inputs."""
    key = hashlib.sha256(repr([_gxx("--version"), Path(__file__).read_text(), *inputs]).encode()).hexdigest()
    folder = nvrtc.cache_folder().parent / "emulator" / f"{name}-{key[:32]}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch) / "draft"
            draft.mkdir()
            build(draft)
            try:
                draft.rename(folder)
            except OSError:
                if not folder.exists():  # otherwise another process finished first
                    raise
    return folder


def _gxx(*arguments, text="", folder=None):
    result = subprocess.run(["g++", *arguments], input=text, cwd=folder, capture_output=True, encoding="utf-8")
    if result.returncode != 0:
        raise nvrtc.CompileError(f"g++ failed:\n{result.stderr}")
    return result.stdout
