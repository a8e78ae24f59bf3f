"""Measures a drive in segments: how its renders change at the seams, and what a frame costs along its length.

python benchmarks/segments.py seams DIR
python benchmarks/segments.py cost DIR
"""

import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import tyro
from size import peak_gigabytes

from splatad_ns.drive.log import Capture, ImageCapture
from splatad_ns.drive.segments import weights_at
from splatad_ns.evaluation.scoring import Scenes, ScoredImage, score
from splatad_ns.plugin.config_file import data_of_segments
from splatad_ns.simulation import Camera, Lidar, Simulator
from splatad_ns.simulation.segments.stage import Segments

FARTHEST = 2.0
"""Metres. A greater change of a range, as at an edge or a drop, counts as this."""


def seams(run: Path, /) -> None:
    """The mean change from each frame to the next, of the render and of its error, in overlaps and elsewhere. Lidars
    must fire the same rays in each sweep, as the built-in one does."""
    segments = Simulator.load(run, "cpu").stage
    assert isinstance(segments, Segments)
    log, spans = data_of_segments(segments).log, [each.span for each in segments.learned.segments]
    for sensor in log.sensors:
        captures = [capture for capture in log.captures if capture.sensor is sensor]
        pairs = [_render_and_truth(segments, capture) for capture in captures]
        most = np.inf if isinstance(captures[0], ImageCapture) else FARTHEST
        changes = np.array(
            [
                [np.abs(change).clip(max=most).mean() for change in (b - a, y - x, (b - y) - (a - x))]
                for (a, x), (b, y) in pairwise(pairs)
            ]
        )
        weights = [weights_at(spans, capture.time) for capture in captures]
        at_seam = np.array([before != after for before, after in pairwise(weights)])
        for name, rows in (("at seams", changes[at_seam]), ("elsewhere", changes[~at_seam])):
            (render, truth, error), worst = rows.mean(axis=0), (rows[:, 0] / rows[:, 1]).max()
            print(
                f"{sensor.name} {name}, {len(rows)} frames: the render changes by {render:.3f}, the truth by "
                f"{truth:.3f} and the error by {error:.3f}; at most {worst:.2f} times as much as the truth"
            )


def cost(run: Path, /, rate: float = 10.0) -> None:
    """Renders all sensors along the whole drive, and gives the time for a frame and the peak memory."""
    before, simulator = peak_gigabytes(), Simulator.load(run, "cpu")
    sensors: list[Camera | Lidar] = [*simulator.trained_cameras.values(), *simulator.lidars.values()]
    seconds = []
    for moment in np.arange(*simulator.span, 1 / rate):
        start = time.perf_counter()
        simulator.render_rig(moment, sensors=sensors)
        seconds.append(time.perf_counter() - start)
    median, mean, slow = 1000 * np.array([np.median(seconds), np.mean(seconds[1:]), np.quantile(seconds, 0.95)])
    print(f"{len(seconds)} frames: median {median:.0f} ms, mean {mean:.0f} ms, 95th percentile {slow:.0f} ms")
    print(f"At most {peak_gigabytes() - before:.2f} GB on top of the {before:.2f} GB of the libraries")


def _render_and_truth(scene: Scenes, capture: Capture) -> tuple[np.ndarray, np.ndarray]:
    """Levels of 255, or metres."""
    scored = score(scene, capture)
    if isinstance(scored, ScoredImage):
        return 255 * scored.render.rgb.numpy(), 255 * scored.truth.numpy()
    return scored.render.ranges, scored.truth.ranges


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"seams": seams, "cost": cost})
