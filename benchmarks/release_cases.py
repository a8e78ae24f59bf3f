"""One case of against_release.py, in a form that both versions can run: release_cases.py LIBRARY CASE ARGUMENTS…

LIBRARY is the folder in which the release is installed, or empty for this checkout."""

import importlib
import itertools
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from statistics import median

import torch

LIGHTING = {"recorded": 0, "ambient": 0.2, "sun": {}, "headlights": "ego"}
REPEATS = {"cloud": 7, "camera": 3, "lidar": 15, "lit": 15}


def main(library: str, case: str, *arguments: str) -> None:
    if library:
        sys.meta_path[:] = [finder for finder in sys.meta_path if "splatad" not in type(finder).__module__]
        sys.path.insert(0, library)
    assert Path(str(importlib.import_module("splatad_ns").__file__)).is_relative_to(library or "/")
    benchmark = "splatad_ns.evaluation.benchmark" if library else "splatad_ns.benchmark"
    if case in ("train", "eval"):
        sys.argv = [f"ns-{case}", *arguments]
        importlib.import_module(f"nerfstudio.scripts.{case}").entrypoint()
    elif case == "street":
        scene, _ = importlib.import_module(f"{benchmark}.street").street(500_000)
        importlib.import_module("splatad_ns.scene.file").save_scene(scene, Path(arguments[0]))
    else:
        if case == "cloud":
            _, both_ways = importlib.import_module(f"{benchmark}.workloads").cloud_cases(torch.device("cpu"))
        run = both_ways.run if case == "cloud" else render(case, arguments[0])
        print(median(timeit.repeat(run, number=1, repeat=1 + REPEATS[case])[1:]))


def render(case: str, scene: str) -> Callable[[], object]:
    simulator = importlib.import_module("splatad_ns.simulation").Simulator.load(scene, "cpu")
    camera, lidar, (start, end) = next(iter(simulator.cameras)), next(iter(simulator.lidars)), simulator.span
    if case == "lit":  # it drives on, since a repeated frame would find its shadow maps cached
        lit, times = simulator.with_lighting(LIGHTING), itertools.count(start, 0.1)
        return lambda: lit.render_camera(camera, next(times))
    if case == "camera":
        return lambda: simulator.render_camera(camera, (start + end) / 2)
    return lambda: simulator.render_lidar(lidar, (start + end) / 2)


if __name__ == "__main__":
    main(*sys.argv[1:])
