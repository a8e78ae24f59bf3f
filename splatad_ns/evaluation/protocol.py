"""One protocol's scores: overall, by sensor, on the actors, and for each capture."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Any

from splatad_ns.drive.log import DriveLog
from splatad_ns.evaluation.regions import ActorScores
from splatad_ns.evaluation.report import METRICS, Capture
from splatad_ns.evaluation.scoring import score, warm_up
from splatad_ns.scene.scene import Scene

Json = dict[str, Any]


def run_protocol(
    scene: Scene,
    whole: DriveLog,
    captures: Sequence[Capture],
    progress: Callable[[Sequence[Capture]], Iterable[Capture]] = iter,
) -> Json:
    """`captures` are some of those of `whole`, whose labels say where the actors are."""
    warm_up(scene, captures)
    actors, rows = ActorScores(whole), list[Json]()
    for capture in progress(captures):
        scored = score(scene, capture, perceptual=True)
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


def _means(rows: Sequence[Json]) -> dict[str, float]:
    return {name: fmean(values) for name in METRICS if (values := [row[name] for row in rows if name in row])}
