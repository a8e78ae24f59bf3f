"""Compiles CUDA sources with the NVRTC that PyTorch's wheel brings, and keeps the results on disk."""

import hashlib
import importlib.util
import logging
import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

_CSRC = Path(__file__).parent / "csrc"
_OPTIONS = ("--std=c++17", "--use_fast_math", "--device-as-default-execution-space")
_LOCAL_INCLUDE = re.compile(rb'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)
_DIGEST_BYTES = hashlib.sha256().digest_size


class CompileError(RuntimeError):
    """A program could not be compiled. The message holds the compiler's log."""


@dataclass(frozen=True)
class Program:
    """One translation unit, which may hold several kernels."""

    source: Path
    """A `.cu` file, which includes others by relative path."""
    defines: tuple[tuple[str, str], ...] = ()
    """Names and values of preprocessor macros."""
    epilogue: str = ""
    """Code appended to the source. It can use `offsetof`."""

    def text(self) -> str:
        """What the compiler reads. Errors are reported against the lines of the source or the epilogue."""
        return (
            "#include <cstddef>\n"
            f'#line 1 "{self.source.name}"\n{self.source.read_text(encoding="utf-8")}\n'
            f'#line 1 "epilogue"\n{self.epilogue}\n'
        )

    def preprocessor_options(self) -> list[str]:
        """The macros and the include path, in the syntax that NVRTC shares with GCC."""
        gsplat = gsplat_sources()
        folders = (_CSRC / "cuda" / "standins", _CSRC / "cuda", gsplat, gsplat / "third_party" / "glm")
        return [*(f"-D{name}={value}" for name, value in self.defines), *(f"-I{folder}" for folder in folders)]


def compile_program(program: Program, architecture: int) -> bytes:
    """An image that the driver can load on a GPU of this architecture (90 for compute capability 9.0)."""
    options = [*_OPTIONS, f"--gpu-architecture={_target(architecture)}"]
    entry = cache_folder() / f"{program.source.stem}-{_fingerprint(program, options)}.bin"
    image = _read_entry(entry)
    if image is None:
        image, _ = _compile(program, options)
        _write_entry(entry, image)
    return image


def version() -> str:
    """The CUDA release of the installed NVRTC, such as 13.0."""
    return "{}.{}".format(*_call("nvrtcVersion"))


def cache_folder() -> Path:
    """Where compiled programs are kept. It is safe to delete."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "splatad-ns" / "kernels"


def gsplat_sources() -> Path:
    """The installed gsplat's `cuda/csrc`, found without importing gsplat and all that it imports."""
    spec = importlib.util.find_spec("gsplat")
    if spec is None or spec.origin is None:
        raise CompileError("The CUDA kernels include gsplat's headers, but it is missing: pip install gsplat==1.4.0")
    return Path(spec.origin).parent / "cuda" / "csrc"


def import_bindings(library: str) -> ModuleType:
    """A module of `cuda.bindings`, imported on demand since CPU builds of PyTorch do not bring it."""
    try:
        return importlib.import_module(f"cuda.bindings.{library}")
    except ImportError as error:
        raise ImportError(
            "The CUDA kernels need cuda-bindings, which comes with the CUDA builds of PyTorch 2.11 and later on Linux."
        ) from error


def _target(architecture: int) -> str:
    """Machine code if NVRTC knows the GPU; otherwise the newest PTX, which the GPU's driver translates."""
    (known,) = _call("nvrtcGetSupportedArchs")
    if architecture in known:
        return f"sm_{architecture}"
    if architecture < min(known):
        raise CompileError(
            f"This GPU is sm_{architecture}, and the installed NVRTC starts at sm_{min(known)}. "
            "Install a PyTorch built for an older CUDA."
        )
    return f"compute_{max(older for older in known if older < architecture)}"


def _compile(program: Program, options: list[str]) -> tuple[bytes, str]:
    """The image and the compiler's log."""
    nvrtc = import_bindings("nvrtc")
    arguments = [os.fsencode(option) for option in (*options, *program.preprocessor_options())]
    # NVRTC resolves relative includes against the folder in the program's name.
    name = os.fsencode(program.source.absolute())
    (handle,) = _call("nvrtcCreateProgram", program.text().encode(), name, 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(handle, len(arguments), arguments)
        log = _output(handle, "ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise CompileError(
                f"NVRTC could not compile {program.source} {dict(program.defines)}: {status.name}\n{log}"
            )
        return _output(handle, "CUBIN") or _output(handle, "PTX"), log
    finally:
        nvrtc.nvrtcDestroyProgram(handle)


def _output(handle: Any, kind: str) -> bytes:
    (size,) = _call(f"nvrtcGet{kind}Size", handle)
    buffer = bytearray(size)
    if size:
        _call(f"nvrtcGet{kind}", handle, buffer)
    return bytes(buffer)


def _call(function: str, *arguments: Any) -> list[Any]:
    status, *results = getattr(import_bindings("nvrtc"), function)(*arguments)
    if status != 0:
        raise CompileError(f"{function} failed: {status.name}")
    return results


def _fingerprint(program: Program, options: list[str]) -> str:
    """A digest of all that decides the image. It leaves out paths, so that installations share entries."""
    gsplat = gsplat_sources()
    files = [
        *_included_files(program.source),
        *sorted(path for path in _CSRC.rglob("*") if path.is_file()),
        gsplat / "utils.cuh",
        gsplat.parents[1] / "version.py",  # stands for the hundreds of GLM headers
    ]
    digest = hashlib.sha256(repr((program.text(), program.defines, options, _call("nvrtcVersion"))).encode())
    for path in files:
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:32]


def _included_files(source: Path) -> list[Path]:
    files = [source.resolve()]
    for path in files:  # grows as includes are found
        for name in _LOCAL_INCLUDE.findall(path.read_bytes()):
            included = (path.parent / os.fsdecode(name)).resolve()
            if included.is_file() and included not in files:
                files.append(included)
    return files


def _read_entry(entry: Path) -> bytes | None:
    """The image, if present and intact. The driver takes no length, so a truncated one could crash it."""
    try:
        content = entry.read_bytes()
    except OSError:
        return None
    digest, image = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    return image if hashlib.sha256(image).digest() == digest else None


def _write_entry(entry: Path, image: bytes) -> None:
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=entry.parent) as folder:
            draft = Path(folder) / entry.name
            draft.write_bytes(hashlib.sha256(image).digest() + image)
            draft.replace(entry)
    except OSError as error:
        logging.getLogger(__name__).warning(
            "Cannot cache a CUDA kernel (%s), so every run compiles it. Set XDG_CACHE_HOME to a writable folder.", error
        )
