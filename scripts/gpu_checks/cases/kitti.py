"""Each method learns a short KITTI drive on the GPU, and its held-out frames are scored."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from gpu_checks.cases import REHEARSAL, RESULTS
from gpu_checks.cases.gpu import GPU, Record, on_both
from gpu_checks.pack import KITTI
from splatad_ns.benchmark.workloads import autotuned
from splatad_ns.dataparsers.kitti import Kitti
from splatad_ns.drive.log import ImageCapture, SweepCapture
from splatad_ns.drive.selection import downscale, split
from splatad_ns.evaluation import pictures
from splatad_ns.evaluation.report import evaluate
from splatad_ns.evaluation.scoring import score
from splatad_ns.scene.file import load_scene, save_scene
from splatad_ns.scene.scene import Scene
from splatad_ns.training.presets import preset
from splatad_ns.training.training import Training, seed_scene

STEPS = 100 if REHEARSAL else 1000
LEAST_GAIN = 3.0
"""In decibels of held-out PSNR."""
SMALL_RANGE_ERROR = 0.02
"""The median of its square. Seeds that lie on the lidar's returns can be within this from the start."""
PARITY = {"psnr": 5e-3, "ssim": 5e-3, "depth_median_l2": 2e-2, "intensity_rmse": 1e-2, "ray_drop_accuracy": 2e-3}
"""How far the GPU's scores of one scene may lie from the CPU's, relatively. The GPU decodes in bfloat16."""


@pytest.mark.parametrize("size", ["small", "full"])
def test_it_learns(size: str, tmp_path: Path, record_property: Record) -> None:
    if size == "small":
        scene_config, config, factor = preset("small").scene, preset("small").training, 2
    else:
        scene_config, config, factor = preset("default").scene, preset("default").training, 1
    if REHEARSAL:
        config.seeding = replace(config.seeding, lidar_points=60_000, near_points=1000, far_points=10_000)
        factor = 4
    log = downscale(Kitti(KITTI).read(), factor)
    train, held_out = split(log)
    scene = seed_scene(train, log.span, scene_config, config).to(GPU)
    record_property("untrained", before := scores(scene, held_out.captures))

    training = Training(scene, train, config, STEPS)
    with autotuned():
        losses = torch.stack([loss for step in range(STEPS) for loss in training.step(step).values()])
    record_property("trained", after := scores(scene, held_out.captures))
    sample = (held_out.images[0], held_out.sweeps[0])
    sheet = pictures.stack([pictures.picture(each, score(scene, each), pictures.WIDTH) for each in sample])
    sheet.save(RESULTS / f"kitti-{size}.jpg")

    assert losses.isfinite().all() and all(parameter.isfinite().all() for parameter in scene.parameters())
    assert after["psnr"] >= before["psnr"] + LEAST_GAIN
    assert after["depth_median_l2"] < max(before["depth_median_l2"], SMALL_RANGE_ERROR)
    assert after["intensity_rmse"] < before["intensity_rmse"]

    save_scene(scene, file := tmp_path / "scene.safetensors")
    found, expected = on_both(lambda device: scores(load_scene(file, device), sample))
    record_property("one frame", {"GPU": found, "cpu": expected})
    for name, tolerance in PARITY.items():
        assert found[name] == pytest.approx(expected[name], rel=tolerance), name


def scores(scene: Scene, captures: Sequence[ImageCapture | SweepCapture]) -> dict[str, float]:
    """The mean scores without the speeds, since other jobs share the GPU."""
    return {name: mean for name, mean in evaluate(scene, captures).items() if not name.endswith("_per_sec")}
