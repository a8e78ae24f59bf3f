"""A step of gpu_check.py: learn a short KITTI drive, then score its held-out half on the card and on the CPU."""

import argparse
import contextlib
import math
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

import torch

from splatad_ns.dataparsers.kitti import Kitti
from splatad_ns.drive.log import ImageCapture, SweepCapture
from splatad_ns.drive.selection import downscale, split
from splatad_ns.evaluation.scoring import score_captures
from splatad_ns.scene.scene import Scene
from splatad_ns.training import presets
from splatad_ns.training.training import Training, seed_scene

STEPS, REHEARSAL_STEPS = 1000, 150
LEAST_GAIN = 3.0
"""In decibels of held-out PSNR."""
MOST_RANGE_ERROR = 0.02
"""The median of its square. The seeds lie on the lidar's returns, so it is small from the start."""
AGREEMENT = {"psnr": 2e-3, "ssim": 2e-3, "depth_median_l2": 2e-2, "intensity_rmse": 1e-2, "ray_drop_accuracy": 2e-3}
"""How far the card's scores of one scene may lie from the CPU's, relatively. The card decodes in bfloat16."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a KITTI raw drive")
    parser.add_argument("--rehearse", action="store_true", help="train on the CPU, and score in the emulator")
    options = parser.parse_args()
    device, steps = ("cpu", REHEARSAL_STEPS) if options.rehearse else ("cuda", STEPS)

    log = downscale(Kitti(options.data).read(), 2)
    train, held_out = split(log)
    config = presets.small_training()
    scene = seed_scene(train, log.span, presets.small_scene(), config).to(device)
    before = score("untrained", scene, held_out.captures)

    training, start = Training(scene, train, config, steps), time.perf_counter()
    total = torch.stack([loss for step in range(steps) for loss in training.step(step).values()]).sum().item()
    print(f"{steps} steps on {device} at {(time.perf_counter() - start) / steps * 1e3:.0f} ms each")
    after = score("trained", scene, held_out.captures)

    sample = (held_out.images[0], held_out.sweeps[0])
    with stand_in() if options.rehearse else contextlib.nullcontext():
        on_card = score("one frame, CUDA", scene, sample)
    on_cpu = score("one frame, CPU", scene.cpu(), sample)

    demands = {
        "every loss is finite": math.isfinite(total),
        "every parameter is finite": all(parameter.isfinite().all() for parameter in scene.parameters()),
        f"PSNR gains {LEAST_GAIN} dB": after["psnr"] >= before["psnr"] + LEAST_GAIN,
        f"the range error stays under {MOST_RANGE_ERROR} m²": after["depth_median_l2"] < MOST_RANGE_ERROR,
        "the intensity error falls": after["intensity_rmse"] < before["intensity_rmse"],
    }
    for name, tolerance in AGREEMENT.items():
        demands[f"CUDA's {name} is the CPU's"] = math.isclose(on_card[name], on_cpu[name], rel_tol=tolerance)
    if unmet := [demand for demand, met in demands.items() if not met]:
        sys.exit(f"Not met: {'; '.join(unmet)}")


def score(label: str, scene: Scene, captures: Iterable[ImageCapture | SweepCapture]) -> dict[str, float]:
    scores = {name: fmean(values) for name, values in score_captures(scene, captures).items()}
    print(f"{label:<16}", *(f"{name} {scores[name]:<8.4g}" for name in AGREEMENT))
    return scores


def stand_in() -> contextlib.AbstractContextManager[None]:
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
    import emulator

    return emulator.emulated()


if __name__ == "__main__":
    main()
