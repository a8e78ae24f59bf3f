"""The speed of what users call: `Simulator` with its downloads, terrain, and lighting."""

import pytest

from gpu_checks.cases import timing
from gpu_checks.cases.gpu import GPU, Record
from gpu_checks.pack import TERRAIN
from splatad_ns.benchmark import measures
from splatad_ns.benchmark.workloads import driving, lit_case
from splatad_ns.simulation import Simulator
from splatad_ns.terrain import picture
from splatad_ns.terrain.file import load_terrain
from splatad_ns.terrain.placed import Placed
from splatad_ns.terrain.tour import Lens


@pytest.mark.parametrize("sensor", ["camera", "lidar"])
def test_simulator(sensor: str, record_property: Record) -> None:
    scene, log = timing.fresh_street("5M")
    scene.freeze()
    simulator, (image,), (sweep,) = Simulator(scene), log.images, log.sweeps
    renders = {
        "camera": driving(simulator, image.sensor.name, image.time),
        "lidar": lambda: simulator.render_lidar(sweep.sensor.name, sweep.time),
    }
    record_property("seconds", measures.seconds(renders[sensor], GPU, timing.REPEATS))


def test_terrain(record_property: Record) -> None:
    placed = Placed(load_terrain(TERRAIN, GPU))
    camera = Lens(1280 // timing.SHRINK, 720 // timing.SHRINK).at((-20, 0, 1.7), yaw_deg=10)
    record_property("size", (camera.lens.width, camera.lens.height))
    record_property("seconds", measures.seconds(lambda: picture.render(placed, camera), GPU, timing.REPEATS))


@pytest.mark.parametrize("size", ["500k", "5M"])
def test_lighting(size: str, record_property: Record) -> None:
    case = timing.measure(record_property, lambda: lit_case(*timing.fresh_street(size)))
    assert case.unlit
    record_property("unlit seconds", measures.seconds(case.unlit, GPU, timing.REPEATS))


def test_profile_of_lighting(record_property: Record) -> None:
    timing.profile(record_property, lit_case(*timing.fresh_street("500k")).run)
