"""The emulator computes what a GPU computes, and exposes what a GPU might get away with."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import emulator
from emulator.toy_kernels import TOYS, run
from splatad_ns.kernels import backend
from splatad_ns.kernels.driver import CudaError
from splatad_ns.kernels.nvrtc import Program


@pytest.fixture(params=emulator.ORDERS)
def order(request):
    with emulator.emulated(request.param):
        yield request.param


def test_shared_memory_and_barrier(order):
    values = torch.arange(3 * 200.0)
    assert torch.equal(run("mirror", values, blocks=3), values.view(3, -1).flip(1).flatten())


def test_shuffles_and_atomics_sum_a_grid(order):
    assert run("total", torch.arange(1000.0), blocks=4, threads=256)[0] == sum(range(1000))


@pytest.mark.parametrize("shift", [-200, 0, 200], ids=["none positive", "some positive", "all positive"])
def test_warp_and_block_operations(order, shift):
    warps = torch.randint(-99, 99, (3, 32), generator=torch.Generator().manual_seed(0)).float() + shift
    lane, positive = torch.arange(32), warps > 0
    columns = [
        warps[:, [5]],
        warps[:, lane // 8 * 8 + 1],
        warps[:, lane ^ 3],
        warps[:, torch.where(lane < 30, lane + 2, lane)],
        warps[:, torch.where(lane % 16 >= 2, lane - 2, lane)],
        positive.sum(1, keepdim=True),
        (positive.int().argmax(1, keepdim=True) + 1) * positive.any(1, keepdim=True),
        positive.any(1, keepdim=True),
        positive.all(1, keepdim=True),
        positive.sum(),
        positive.any(),
        positive.all(),
        warps.amax(1, keepdim=True),
        warps.view(3, 16, 2).sum(1)[:, lane % 2],
    ]
    expected = torch.stack([column.float().expand(3, 32) for column in columns], dim=-1)
    assert torch.equal(run("exchange", warps.flatten(), count=len(columns), output=torch.zeros(3, 32, 14)), expected)


def test_removing_a_barrier_spoils_the_result(order, monkeypatch):
    monkeypatch.setattr(backend, "SOURCES", TOYS)
    values = torch.arange(256.0)
    with emulator.mutated("collectives.cu", "__syncthreads();"):
        assert run("mirror", values, program=Program(backend.SOURCES / "collectives.cu")).isnan().sum() == 128
    assert torch.equal(run("mirror", values, program=Program(backend.SOURCES / "collectives.cu")), values.flip(0))


def test_a_mutation_must_change_something(monkeypatch):
    monkeypatch.setattr(backend, "SOURCES", TOYS)
    with pytest.raises(ValueError, match="0 occurrences"), emulator.mutated("projection.cu", "__syncthreads();"):
        pass


@pytest.mark.parametrize(("order", "lucky_writer", "unlucky_writer"), [("forward", 0, 31), ("reversed", 31, 0)])
def test_a_race_within_a_warp_shows_in_one_order_or_the_other(order, lucky_writer, unlucky_writer):
    with emulator.emulated(order):
        assert run("unsynchronised_broadcast", torch.ones(32), count=lucky_writer).isnan().sum() == 0
        assert run("unsynchronised_broadcast", torch.ones(32), count=unlucky_writer).isnan().sum() == 31


def test_shuffled_order_is_neither_of_the_others_and_repeats():
    with emulator.emulated("shuffled"):
        first, second = (run("unsynchronised_broadcast", torch.ones(32), count=16).isnan() for _ in range(2))
    assert torch.equal(first, second)
    assert first[:16].any() and first[17:].any()


def test_a_warp_runs_ahead_through_its_own_meetings():
    with emulator.emulated("reversed"):
        assert run("overwrite_early", torch.zeros(64)).tolist() == [2] * 32 + [1] * 32


def test_shared_memory_is_poisoned_for_every_block(order):
    assert run("read_before_writing", torch.zeros(96), blocks=3).isnan().all()


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (
            "barrier_after_return",
            r"divergent barrier: thread 0 waits at collectives.cu:\d+, but thread 40 has returned",
        ),
        ("two_barriers", r"divergent barrier: thread 0 waits at .*, but thread 32 waits at"),
        ("shuffle_in_branch", r"divergent mask: .* with mask 0xffffffff, but thread \d+ waits at"),
        ("mask_without_caller", r"divergent mask: .* with mask 0x0000ffff, which leaves it out"),
        ("misaligned_load", "misaligned access"),
        ("beyond_shared_array", "index out of bounds"),
        ("wild_store", "illegal address"),
    ],
)
def test_undefined_behaviour_fails_only_its_launch(order, kernel, message):
    with pytest.raises(CudaError, match=f"CUDA_ERROR_LAUNCH_FAILED while launching {kernel} .*{message}"):
        run(kernel, torch.zeros(64))
    assert torch.equal(run("mirror", torch.arange(64.0)), torch.arange(64.0).flip(0))


def test_portable_fibers_in_a_process_that_uses_pytorch_and_nvrtc_afterwards(tmp_path):
    script = """
import functools, os, sys, torch, emulator
from emulator import toolchain
from emulator.toy_kernels import COLLECTIVES, run
from splatad_ns.kernels import nvrtc
from torch._subclasses.fake_tensor import FakeTensorMode

toolchain.driver_library = functools.partial(toolchain.driver_library, "-DEMULATOR_PORTABLE_FIBERS")
with emulator.emulated("shuffled"):
    assert run("total", torch.arange(256.0))[0] == sum(range(256))
assert not torch.cuda.is_available() and torch.cuda.device_count() == 0
with FakeTensorMode():
    assert (torch.ones(3, device="cuda") * 2).is_cuda
torch.ones(3, requires_grad=True).sum().backward()
os.environ["XDG_CACHE_HOME"] = sys.argv[1]
assert nvrtc.compile_program(COLLECTIVES, 90).startswith(b"\\x7fELF")
"""
    path = os.pathsep.join([str(Path(emulator.__file__).parents[1]), *sys.path])
    result = subprocess.run(
        [sys.executable, "-c", script, tmp_path], env={**os.environ, "PYTHONPATH": path}, capture_output=True
    )
    assert result.returncode == 0, result.stderr.decode()
