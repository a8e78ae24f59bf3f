"""The CPU kernels: repeatable, the same in every vector width, and within the instructions of older processors."""

import contextlib
import importlib
import os
import pickle
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from kernels import passes, replay
from kernels.rendering import Oracle, assert_small, relative_errors, run
from kernels.scenes import camera_scene, lidar_scene
from splatad_ns.kernels import backend
from splatad_ns.kernels.layer import layer

BUILDS = ["scalar", "portable", "avx2", "avx512"]


def build(name):
    return importlib.import_module(f"splatad_ns.kernels._cpu_{name}")


def runnable(name):
    if BUILDS.index(name) > BUILDS.index(build("portable").widest_build()):
        pytest.skip(f"this processor lacks {name}")
    return build(name)


@contextlib.contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def run_layer():
    generator = torch.Generator().manual_seed(0)
    shapes = {"x": (5, 101, 19), "weight": (17, 19, 3, 3), "bias": (17,)}
    arguments = {name: torch.randn(shape, generator=generator) for name, shape in shapes.items()}
    return run(arguments, renderer=lambda leaves: {"output": layer(**leaves)})


@pytest.mark.parametrize("make_scene", [camera_scene, lidar_scene])
def test_the_same_threads_give_the_same_bits_and_others_nearly(make_scene):
    """Enough Gaussians for every thread to get some, and for the backward pass to take several waves."""
    scene = make_scene(30_000, opacity=(0.005, 0.03))
    with threads(1):
        alone = run(scene)
    with threads(3):
        first, second = run(scene), run(scene)
    assert all(torch.equal(first[name], second[name]) for name in first)
    assert_small(relative_errors(first, alone), 1e-5)


@pytest.mark.parametrize("name", BUILDS)
@pytest.mark.parametrize("channels", [3, 16])
@pytest.mark.parametrize("make_scene", [camera_scene, lidar_scene])
def test_every_build_matches_the_reference_and_the_portable_one(make_scene, channels, name, monkeypatch):
    module, oracle = runnable(name), Oracle(make_scene(channels=channels))
    monkeypatch.setattr(backend, "cpu_kernels", lambda: module)
    found = run(oracle.arguments, decided=oracle.decided)
    assert_small(relative_errors(found, oracle.expected))
    if name != "portable":
        monkeypatch.setattr(backend, "cpu_kernels", lambda: build("portable"))
        assert_small(relative_errors(found, run(oracle.arguments, decided=oracle.decided)), 3e-4)


@pytest.mark.parametrize("name", ["scalar", "avx2", "avx512"])
def test_every_build_of_the_layer_agrees_with_the_portable_one(name, monkeypatch):
    results = []
    for module in (runnable(name), build("portable")):
        monkeypatch.setattr(backend, "cpu_kernels", lambda module=module: module)
        results.append(run_layer())
    assert_small(relative_errors(*results), 1e-5)


@pytest.mark.parametrize("name", BUILDS)
def test_every_build_has_the_right_similarity_and_descent(name):
    runnable(name)
    with backend.cpu_build(name):
        assert backend.name(torch.device("cpu")) == name
        assert_small(passes.ssim_errors("cpu") | passes.fused_adam_errors("cpu"), 1e-4)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has several builds")
@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-x86_64, from the package qemu-user")
@pytest.mark.parametrize(
    ("processor", "name"), [("Nehalem", "portable"), ("SandyBridge", "portable"), ("Haswell", "avx2")]
)
def test_an_older_processor_picks_a_build_that_it_can_run(processor, name, tmp_path):
    with threads(1), replay.recording(runnable(name)) as (calls, effects):
        for channels in (3, 16):
            run(camera_scene(40, channels=channels))
            run(lidar_scene(40, channels=channels))
        run_layer()
        passes.ssim_errors("cpu")
        passes.fused_adam_errors("cpu", steps=1)
    assert len({path for path, *_ in calls}) == 20, "six kernels for each sensor, and eight that need none"

    file = tmp_path / "calls"
    file.write_bytes(pickle.dumps(calls))
    script = [sys.executable, replay.__file__, Path(build(name).__file__).parent, file]
    # The environment may pin NumPy's BLAS to newer instructions.
    environment = os.environ | {"OPENBLAS_CORETYPE": "Nehalem", "OPENBLAS_NUM_THREADS": "1"}
    command = ["qemu-x86_64", "-cpu", processor, *script]
    result = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    chosen, replayed = pickle.loads(file.read_bytes())
    assert chosen == name
    assert [path for (path, *_), a, b in zip(calls, replayed, effects, strict=True) if a != b] == []
