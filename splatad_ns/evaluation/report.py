"""The mean scores of many captures: overall, by sensor and on the actors."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any
from urllib.parse import quote

from splatad_ns.drive.log import DriveLog, ImageCapture, SweepCapture
from splatad_ns.evaluation.pictures import WIDTH, picture, stack
from splatad_ns.evaluation.regions import ActorScores
from splatad_ns.evaluation.scoring import Capture, Progress, Scenes, score_each
from splatad_ns.formats.table import Table
from splatad_ns.scene.scene import Scene

Json = dict[str, Any]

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
    progress: Progress = iter,
) -> dict[str, float]:
    """Each metric's mean over the captures that have it. One that none has is left out, with a warning.

    The folder `pictures` gets one of each capture, and `overview.png` with each sensor's middle capture.
    """
    for kind, noun, names in ((ImageCapture, "images", IMAGE_METRICS), (SweepCapture, "sweeps", SWEEP_METRICS)):
        if not any(isinstance(capture, kind) for capture in captures):
            warnings.warn(f"{', '.join(names)} are left out: there are no {noun} to score.", stacklevel=1)
    rows, overview, shown = [], [], middles(captures)
    for capture, scored in score_each(scene, captures, perceptual, progress):
        rows.append(scored.metrics)
        if pictures is not None:
            pictures.mkdir(parents=True, exist_ok=True)
            picture(capture, scored).save(pictures / f"{stem_of(capture)}.png")
            if capture in shown:
                overview.append(picture(capture, scored, WIDTH))
    if pictures is not None and overview:
        stack(overview).save(pictures / "overview.png")
    return _means(rows)


def run_protocol(scene: Scenes, whole: DriveLog, captures: Sequence[Capture], progress: Progress = iter) -> Json:
    """Scores some captures of `whole`: overall, by sensor, on the actors that it labels, and one by one."""
    actors, rows = ActorScores(whole), list[Json]()
    for capture, scored in score_each(scene, captures, perceptual=True, progress=progress):
        actors.add(capture, scored)
        rows.append({"sensor": capture.sensor.name, "frame": int(capture.frame), **scored.metrics})
    sensors = dict.fromkeys(row["sensor"] for row in rows)
    return {
        "all": _means(rows),
        "sensors": {name: _means([row for row in rows if row["sensor"] == name]) for name in sensors},
        "actors": actors.means(),
        "labels": actors.by_label(),
        "captures": rows,
    }


def stem_of(capture: Capture) -> str:
    """A capture's file name without a suffix, whatever its sensor is called."""
    return f"{quote(capture.sensor.name, safe='')}_{capture.frame:06d}"


def table(means: dict[str, float]) -> Table:
    """Each metric with its mean and its meaning."""
    rows = [[name, f"{means[name]:#.4g}" if name in means else "left out", text] for name, text in METRICS.items()]
    return Table("Scores", ["Metric", "Mean", ""], rows)


def summary(metrics: dict[str, float]) -> str:
    """The metrics of quality on one line."""
    return ", ".join(f"{name} {metrics[name]:#.4g}" for name in METRICS if name in metrics and "per_sec" not in name)


def middles(captures: Sequence[Capture]) -> list[Capture]:
    """Each sensor's middle capture."""
    names = dict.fromkeys(capture.sensor.name for capture in captures)
    by_sensor = ([capture for capture in captures if capture.sensor.name == name] for name in names)
    return [own[len(own) // 2] for own in by_sensor]


def _means(rows: Sequence[Json]) -> dict[str, float]:
    return {name: fmean(values) for name in METRICS if (values := [row[name] for row in rows if name in row])}
