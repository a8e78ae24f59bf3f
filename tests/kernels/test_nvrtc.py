"""The real NVRTC, which needs no GPU."""

import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from emulator.toy_kernels import COLLECTIVES, OVERSIZED, PROJECTION, run
from kernel_resources import kernel_resources

from splatad_ns.kernels import nvrtc
from splatad_ns.kernels.nvrtc import CompileError, Program

pytest.importorskip("cuda.bindings.nvrtc")

ELF = b"\x7fELF"


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def program(tmp_path):
    (tmp_path / "math").mkdir()
    (tmp_path / "math" / "inner.h").write_text("constexpr float kValue = 1;")
    (tmp_path / "math" / "outer.h").write_text('#include "inner.h"')
    (tmp_path / "cuda").mkdir()
    (tmp_path / "cuda" / "fill.cu").write_text(
        '#include "../math/outer.h"\n'
        "struct Arguments { int index; float* output; };\n"
        'extern "C" __global__ void fill(const Arguments a) { a.output[a.index] = kValue * SCALE; }\n'
    )
    return Program(tmp_path / "cuda" / "fill.cu", (("SCALE", "2"),))


@pytest.fixture
def compilations(monkeypatch):
    calls, compile_afresh = [], nvrtc._compile
    monkeypatch.setattr(nvrtc, "_compile", lambda *arguments: calls.append(arguments) or compile_afresh(*arguments))
    return calls


@pytest.mark.parametrize("architecture", [80, 89, 90, 120])
def test_gsplats_device_code_compiles(architecture):
    assert nvrtc.compile_program(PROJECTION, architecture).startswith(ELF)


def test_an_unknown_gpu_gets_ptx_with_its_terminator(program):
    image = nvrtc.compile_program(program, 85)
    assert b".target sm_80" in image and image.endswith(b"\0")
    assert b".entry fill" in nvrtc.compile_program(program, 990)


def test_a_gpu_that_is_too_old_is_named(program):
    with pytest.raises(CompileError, match="This GPU is sm_20"):
        nvrtc.compile_program(program, 20)


def test_an_error_gives_the_file_line_and_cause(program):
    with pytest.raises(CompileError, match=r'fill\.cu\(3\): error: identifier "SCALE" is undefined'):
        nvrtc.compile_program(replace(program, defines=()), 90)


def test_the_epilogue_can_assert_a_layout(program):
    layout = "static_assert(sizeof(Arguments) == 16 && offsetof(Arguments, output) == {});"
    assert nvrtc.compile_program(replace(program, epilogue=layout.format(8)), 90).startswith(ELF)
    with pytest.raises(CompileError, match=r"epilogue\(1\): error: static assertion failed"):
        nvrtc.compile_program(replace(program, epilogue=layout.format(4)), 90)


def test_a_program_is_compiled_once(program, compilations):
    assert nvrtc.compile_program(program, 90) == nvrtc.compile_program(program, 90)
    assert len(compilations) == 1
    assert len(list(nvrtc.cache_folder().iterdir())) == 1


def test_what_changes_the_image_misses_the_cache(program):
    images = [
        nvrtc.compile_program(program, 90),
        nvrtc.compile_program(program, 80),
        nvrtc.compile_program(replace(program, defines=(("SCALE", "3"),)), 90),
        nvrtc.compile_program(replace(program, epilogue='extern "C" __global__ void idle() {}'), 90),
    ]
    (program.source.parents[1] / "math" / "inner.h").write_text("constexpr float kValue = 5;")
    images.append(nvrtc.compile_program(program, 90))
    assert len(set(images)) == len(images)


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-100], lambda data: data[:-1] + b"?"])
def test_a_damaged_entry_is_replaced(program, compilations, damage):
    image = nvrtc.compile_program(program, 90)
    (entry,) = nvrtc.cache_folder().iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert nvrtc.compile_program(program, 90) == nvrtc.compile_program(program, 90) == image
    assert len(compilations) == 2


def test_an_unwritable_cache_only_warns(program, tmp_path, caplog):
    (tmp_path / "cache").write_text("a file where the folder should be, which stops root too")
    assert nvrtc.compile_program(program, 90).startswith(ELF)
    assert "XDG_CACHE_HOME" in caplog.text


def test_the_report_gives_each_kernels_resources():
    resources = kernel_resources(COLLECTIVES, 90)
    assert [resources[kernel].shared_bytes for kernel in ("twice", "mirror", "roomy")] == [0, 1024, 48 * 1024]
    assert all(0 < kernel.registers < 64 and kernel.spill_bytes == 0 for kernel in resources.values())


def test_the_report_shows_spills(program):
    # Two blocks of 1024 threads leave each thread 32 registers.
    crowded = """extern "C" __global__ void __launch_bounds__(1024, 2) crowded(volatile float* data) {
        float values[64];
        _Pragma("unroll") for (int i = 0; i < 64; ++i) values[i] = data[i];
        _Pragma("unroll") for (int i = 0; i < 64; ++i) data[i] = values[63 - i];
    }"""
    resources = kernel_resources(replace(program, epilogue=crowded), 90)
    assert resources["crowded"].stack_bytes >= resources["crowded"].spill_bytes > 0
    assert resources["fill"].stack_bytes == resources["fill"].spill_bytes == 0


def test_too_much_static_shared_memory_does_not_compile():
    with pytest.raises(CompileError, match="too much shared data"):
        nvrtc.compile_program(OVERSIZED, 90)


def test_a_cpu_tensor_is_refused_before_it_reaches_the_driver():
    with pytest.raises(ValueError, match="must be a CUDA device, not cpu"):
        run("twice", torch.zeros(32))


def test_missing_bindings_are_named_when_needed(program, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.nvrtc", None)
    with pytest.raises(ImportError, match="need cuda-bindings"):
        nvrtc.compile_program(program, 90)


def test_importing_needs_neither_the_bindings_nor_gsplat():
    script = "import sys; sys.modules.update(cuda=None, gsplat=None); import splatad_ns.kernels.driver"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
