"""The real training step on the GPU: its gradients, its options, and resuming."""

import functools
import io
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
import torch
from torch import Tensor

from gpu_checks.cases import REHEARSAL
from gpu_checks.cases.gpu import CPU, GPU, Record, on_both
from gpu_checks.pack import DRIVE, SCENE
from splatad_ns.benchmark.workloads import autotuned
from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.log import DriveLog
from splatad_ns.scene.file import load_scene, save_scene
from splatad_ns.training.presets import preset
from splatad_ns.training.training import Training, seed_scene

MOST_GRADIENT_ERROR = {"float32": 0.03, "bfloat16": 0.1}
"""Of ‖found − expected‖ / ‖expected‖ in each group of parameters. A ray on a threshold may rightly differ."""
STEPS = 60 if REHEARSAL else 200


@pytest.fixture(scope="module")
def log() -> DriveLog:
    """The built-in drive of the packed scene, with each capture cast only once."""
    log = Demo(**DRIVE).read()
    images = tuple(replace(each, load=functools.cache(each.load)) for each in log.images)
    return replace(log, images=images, sweeps=tuple(replace(c, load=functools.cache(c.load)) for c in log.sweeps))


@pytest.mark.parametrize(("kind", "precision"), [("sweep", "float32"), ("image", "float32"), ("image", "bfloat16")])
def test_a_step_has_the_cpus_losses_and_gradients(
    log: DriveLog, kind: str, precision: str, monkeypatch: pytest.MonkeyPatch, record_property: Record
) -> None:
    """After one step, Adam's first moment is a tenth of the gradient."""
    if kind == "image":
        part = replace(log, images=log.images[4:5], sweeps=())
    else:
        part = replace(log, images=(), sweeps=log.sweeps[4:5])
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)

    def step(device: torch.device) -> dict[str, Tensor]:
        scene = load_scene(SCENE, device)
        scene.config.half_precision = precision == "bfloat16"
        training = Training(scene, part, preset("default").training, 1000)
        # The image's background is random, and each device draws other numbers.
        with mock.patch("torch.rand", lambda *size, device: torch.full(size, 0.5, device=device)):
            values = {"losses": torch.stack(list(training.step(750).values()))}
        for name, optimizer in training.optimizers.by_name.items():
            if moments := [state["exp_avg"].flatten() for state in optimizer.state.values()]:
                values[name] = torch.cat(moments)
        return {name: each.cpu() for name, each in values.items()}

    found, expected = on_both(step)
    assert found.keys() == expected.keys() and all(expected[name].any() for name in ("means", "decoders", "actors"))
    errors = {name: float((found[name] - x).norm() / x.norm().clamp(min=1e-12)) for name, x in expected.items()}
    record_property("errors", errors)
    assert errors["losses"] < 0.02
    assert all(error < MOST_GRADIENT_ERROR[precision] for error in errors.values()), errors


@pytest.mark.parametrize("variant", ["mcmc", "adaptive"])
def test_a_run_with_every_option_learns_and_densifies(log: DriveLog, variant: str, record_property: Record) -> None:
    scene_config, config = replace(preset("default").scene, lidar_opacity=True, sky_map=True), preset("small").training
    config.seeding = replace(config.seeding, lidar_points=7000, ground_points=3000, stereo_points=1000)
    config.losses = replace(config.losses, range=0.1, line_of_sight=0.1, normals=0.01, planes=0.01)
    config.densification.strategy = "mcmc" if variant == "mcmc" else "adaptive"
    config.keep_in_boxes = config.optimize_capture_poses = True
    config.cache_gigabytes = 0.001  # so that most captures are uploaded just before their step
    masks = {image.sensor.name: image.load()[..., 2] < 250 for image in log.images}
    log = replace(log, images=tuple(replace(image, mask=masks[image.sensor.name]) for image in log.images))
    scene = seed_scene(log, log.span, scene_config, config).to(GPU)
    training, seeds, epoch = Training(scene, log, config, STEPS), len(scene.gaussians), len(log.captures)

    with autotuned():
        losses = total_losses(training, range(STEPS))
    first, last = float(losses[:epoch].mean()), float(losses[-epoch:].mean())
    record_property("loss", {"first epoch": first, "last epoch": last})
    record_property("gaussians", {"seeded": seeds, "trained": len(scene.gaussians)})
    assert last < first and len(scene.gaussians) != seeds
    assert all(parameter.isfinite().all() for parameter in scene.parameters())


@pytest.mark.parametrize(("first", "second"), [(CPU, GPU), (GPU, CPU)], ids=["to the GPU", "from the GPU"])
def test_a_run_resumes_on_another_device(
    log: DriveLog, first: torch.device, second: torch.device, tmp_path: Path, record_property: Record
) -> None:
    """On sweeps and without MCMC's noise, so that no step draws random numbers."""
    log, config, stored = replace(log, images=()), preset("default").training, io.BytesIO()
    config.densification.noise = 0
    training = Training(load_scene(SCENE, first), log, config, 1000)
    total_losses(training, range(700, 705))
    save_scene(training.scene, tmp_path / "scene.safetensors")
    torch.save(training.state_dict(), stored)

    resumed = Training(load_scene(tmp_path / "scene.safetensors", second), log, config, 1000)
    resumed.load_state_dict(torch.load(io.BytesIO(stored.getvalue()), map_location="cpu", weights_only=True))
    found, expected = (total_losses(each, range(705, 710)).tolist() for each in (resumed, training))
    record_property("losses", {"resumed": found, "unbroken": expected})
    assert found == pytest.approx(expected, rel=0.01)


def total_losses(training: Training, steps: Iterable[int]) -> Tensor:
    """Takes the steps, and returns the total loss of each."""
    return torch.stack([torch.stack(list(training.step(step).values())).sum() for step in steps]).cpu()
