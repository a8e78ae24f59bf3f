"""The mean scores of many captures, with their pictures, and how they are shown."""

import statistics
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from urllib.parse import quote

from rich import box
from rich.table import Column, Table

from splatad_ns.drive.log import ImageCapture, SweepCapture
from splatad_ns.evaluation.pictures import WIDTH, picture, stack
from splatad_ns.evaluation.scoring import score, warm_up
from splatad_ns.scene.scene import Scene

Capture = ImageCapture | SweepCapture

IMAGE_METRICS = {
    "psnr": "dB, higher is better",
    "ssim": "higher is better",
    "lpips": "lower is better",
    "megapixels_per_sec": "rendering speed",
}
SWEEP_METRICS = {
    "depth_median_l2": "m², lower is better",
    "intensity_rmse": "lower is better",
    "ray_drop_accuracy": "0 to 1, higher is better",
    "chamfer_distance": "m², lower is better",
    "phantom_returns": "in a sweep, lower is better",
    "megarays_per_sec": "rendering speed",
}
METRICS = IMAGE_METRICS | SWEEP_METRICS


def evaluate(
    scene: Scene,
    captures: Sequence[Capture],
    perceptual: bool = False,
    pictures: Path | None = None,
    progress: Callable[[Sequence[Capture]], Iterable[Capture]] = iter,
) -> dict[str, float]:
    """Each metric's mean over the captures that have it. One that none has is left out, with a warning.

    The folder `pictures` gets one of each capture, and `overview.png` with each sensor's middle capture.
    """
    for kind, noun, names in ((ImageCapture, "images", IMAGE_METRICS), (SweepCapture, "sweeps", SWEEP_METRICS)):
        if not any(isinstance(capture, kind) for capture in captures):
            warnings.warn(f"{', '.join(names)} are left out: there are no {noun} to score.", stacklevel=1)
    warm_up(scene, captures)
    values, overview, middles = defaultdict(list), [], _middles(captures)
    for capture in progress(captures):
        scored = score(scene, capture, perceptual)
        for name, value in scored.metrics.items():
            values[name].append(value)
        if pictures is not None:
            pictures.mkdir(parents=True, exist_ok=True)
            picture(capture, scored).save(pictures / f"{stem_of(capture)}.png")
            if capture in middles:
                overview.append(picture(capture, scored, WIDTH))
    if pictures is not None and overview:
        stack(overview).save(pictures / "overview.png")
    return {name: statistics.fmean(values[name]) for name in METRICS if name in values}


def stem_of(capture: Capture) -> str:
    """A file name without a suffix, whatever the sensor is called."""
    return f"{quote(capture.sensor.name, safe='')}_{capture.frame:06d}"


def table(means: dict[str, float]) -> Table:
    shown = Table("Metric", Column("Mean", justify="right"), "", box=box.SIMPLE_HEAD)
    for name, meaning in METRICS.items():
        shown.add_row(name, f"{means[name]:#.4g}" if name in means else "left out", meaning)
    return shown


def summary(metrics: dict[str, float]) -> str:
    """The metrics of quality on one line."""
    return ", ".join(f"{name} {metrics[name]:#.4g}" for name in METRICS if name in metrics and "per_sec" not in name)


def _middles(captures: Sequence[Capture]) -> set[Capture]:
    by_sensor = defaultdict(list)
    for capture in captures:
        by_sensor[capture.sensor.name].append(capture)
    return {each[len(each) // 2] for each in by_sensor.values()}
