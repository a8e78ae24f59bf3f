"""`Simulator`, lighting, terrain and export give on the GPU what they give on the CPU."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch

from gpu_checks.cases.gpu import CPU, Record, on_both
from gpu_checks.pack import SCENE, TERRAIN
from splatad_ns.formats.splat_file import write_splats
from splatad_ns.lighting import settings
from splatad_ns.lighting.frustum import Frustum
from splatad_ns.simulation import Simulator, Trajectory, baking, fisheye, lidar_model, pose, transfer
from splatad_ns.simulation.splat_scene import SplatScene
from splatad_ns.terrain import picture
from splatad_ns.terrain.file import load_terrain
from splatad_ns.terrain.placed import Placed
from splatad_ns.terrain.tour import Lens

TIME = 0.4
ASIDE = pose(0, 25, 0, math.pi / 2)
"""In a side street, which the log did not see and the terrain has."""
LEVELS, METRES, INTENSITY = 4, 0.05, 0.02
"""The differences in colour (of 255), in distance and in intensity beyond which a pixel or a ray differs."""
MOST_DIFFERING = 0.01
"""Their share. Rounding moves a few across the edge of a shadow or to another surface."""
SUNSET = settings.checked({"preset": "dusk", "headlights": "none"})


@pytest.fixture(autouse=True)
def brief_fits(monkeypatch: pytest.MonkeyPatch) -> None:
    """A fit takes hundreds of renders, over which two devices' roundings would drive them apart."""
    monkeypatch.setattr(transfer, "ROUNDS", 1)
    monkeypatch.setattr(baking, "ROUNDS", 1)
    monkeypatch.setattr(baking, "FITTED_VIEWS", 4)


def largest_actor(simulator: Simulator) -> str:
    scene = simulator.scene
    return scene.recording.actors[int(scene.gaussians.body_ids.bincount()[1:].argmax())].id


def parked_ahead(simulator: Simulator) -> Trajectory:
    return Trajectory(np.zeros(1), (simulator.ego.at(TIME) @ pose(9, 0, 0.8, yaw=1))[None])


def edited(simulator: Simulator) -> Simulator:
    actor = largest_actor(simulator)
    copied = simulator.clone_actor(actor, "copy").place_actor("copy", parked_ahead(simulator))
    return copied.remove_actor(actor).shift_ego(left=0.5)


def with_actor_from_a_cpu(simulator: Simulator) -> Simulator:
    source = Simulator.load(SCENE, CPU)
    return simulator.clone_actor(largest_actor(source), "copy", source).place_actor("copy", parked_ahead(simulator))


def with_terrain(simulator: Simulator) -> Simulator:
    """Without refinement, whose search could end elsewhere for a slightly different render."""
    return simulator.with_terrain({"file": str(TERRAIN), "position": (0, 0), "height": 0, "refine": False})


VARIANTS: dict[str, Callable[[Simulator], Simulator]] = {
    "recorded": lambda simulator: simulator,
    "edited": edited,
    "transferred": with_actor_from_a_cpu,
    "terrain": with_terrain,
}


def loaded(device: torch.device, variant: str) -> Simulator:
    return VARIANTS[variant](Simulator.load(SCENE, device))


def assert_alike(record: Record, name: str, found: np.ndarray, expected: np.ndarray, tolerance: float) -> None:
    apart = ~np.isclose(found.astype(float), expected, rtol=0.002, atol=tolerance)
    share = float((apart.any(axis=-1) if apart.ndim == 3 else apart).mean())
    record(f"share that differs in {name}", share)
    assert np.ptp(expected) > 5 * tolerance, f"the {name} is too even to be a test"
    assert share < MOST_DIFFERING, f"{share:.1%} differ in {name}"


def assert_pictures_alike(record: Record, render: Callable[[torch.device], torch.Tensor]) -> None:
    found, expected = on_both(lambda device: 255 * render(device).cpu().numpy())
    assert_alike(record, "colour", found, expected, LEVELS)


@pytest.mark.parametrize("variant", VARIANTS)
def test_both_sensors(variant: str, record_property: Record) -> None:
    where = ASIDE if variant == "terrain" else None

    def render(device: torch.device) -> tuple[Any, Any]:
        simulator = loaded(device, variant)
        return simulator.render_camera("front", TIME, where), simulator.render_lidar("top", TIME, where)

    (photo, sweep), (expected_photo, expected_sweep) = on_both(render)
    plain = Simulator.load(SCENE, CPU).render_camera("front", TIME, where)
    record_property(
        "share that it changes", changed := float((abs(plain.depth - expected_photo.depth) > METRES).mean())
    )
    assert variant == "recorded" or changed > 2 * MOST_DIFFERING, "it changes too little to be a test"
    assert_alike(record_property, "colour", photo.rgb, expected_photo.rgb, LEVELS)
    assert_alike(record_property, "depth", photo.depth, expected_photo.depth, METRES)
    assert_alike(record_property, "range", sweep.ranges, expected_sweep.ranges, METRES)
    assert_alike(record_property, "intensity", sweep.intensities, expected_sweep.intensities, INTENSITY)


@pytest.mark.parametrize("variant", ["edited", "transferred", "terrain"])
def test_a_lit_fisheye_and_labels(variant: str, record_property: Record) -> None:
    camera = fisheye("wide", pose(1.5, 0, 1.75), 200, 200, math.radians(200))

    def render(device: torch.device) -> tuple[Any, ...]:
        simulator = loaded(device, variant).with_lighting("dusk")
        assert any(map(simulator.sides_seen, simulator.actors)) and simulator.coverage("front", TIME) > 0.5
        return (
            simulator.render_camera(camera, TIME),
            simulator.label_camera(camera, TIME),
            simulator.label_lidar("top", TIME),
        )

    (photo, labels, rays), (expected_photo, expected, expected_rays) = on_both(render)
    assert_alike(record_property, "colour", photo.rgb, expected_photo.rgb, LEVELS)
    assert_alike(record_property, "instance", labels.instances, expected.instances, 0.1)
    assert_alike(record_property, "flow", np.nan_to_num(labels.flow), np.nan_to_num(expected.flow), 0.1)
    assert_alike(record_property, "coverage", labels.coverage, expected.coverage, 0.1)
    assert_alike(record_property, "ray's instance", rays.instances, expected_rays.instances, 0.1)


def test_a_lidar_that_was_not_recorded(record_property: Record) -> None:
    lidar = lidar_model("hdl-32e", pose(1, 0, 2))
    found, expected = on_both(lambda device: Simulator.load(SCENE, device).render_lidar(lidar, TIME))
    assert_alike(record_property, "range", found.ranges, expected.ranges, METRES)


@pytest.mark.parametrize(
    ("variant", "preset", "normals"),
    [("recorded", "dusk", "filtered"), ("edited", "night", "learned"), ("terrain", "night", "raw")],
)
def test_lighting(variant: str, preset: str, normals: str, record_property: Record) -> None:
    def render(device: torch.device) -> Any:
        simulator = loaded(device, variant).with_lighting({"preset": preset, "normals": normals})
        return simulator.render_camera("front", TIME, ASIDE if variant == "terrain" else None)

    found, expected = on_both(render)
    assert_alike(record_property, "colour", found.rgb, expected.rgb, LEVELS)
    assert_alike(record_property, "normal", found.normals, expected.normals, 0.1)


@pytest.mark.parametrize("lighting", [None, SUNSET], ids=["day", "dusk"])
def test_terrain_alone(lighting: settings.Lighting | None, record_property: Record) -> None:
    camera = Lens(160, 90).at((-20, 0, 6), yaw_deg=10, pitch_deg=10)
    assert_pictures_alike(
        record_property, lambda device: picture.render(Placed(load_terrain(TERRAIN, device)), camera, TIME, lighting)
    )


def test_baking_and_the_exported_splats(tmp_path: Path, record_property: Record) -> None:
    """Each device bakes a file of its own. Then both render and relight the CPU's."""
    path = tmp_path / "splats.ply"

    def export(device: torch.device) -> float | None:
        baked = baking.bake(Simulator.load(SCENE, device).scene)
        assert write_splats(path, baked.snapshot(TIME)) > 1000
        return baked.fidelity()

    found, expected = on_both(export)
    record_property("psnr", {"GPU": found, "cpu": expected})
    assert found == pytest.approx(expected, abs=0.5)

    simulator = Simulator.load(SCENE, CPU)
    front = simulator.cameras["front"]
    camera = Frustum.of(front.lens, simulator.ego.at(TIME) @ front.ego_from_sensor)
    load = functools.partial(SplatScene.load, path, "z")
    assert_pictures_alike(record_property, lambda device: load(device).render(camera, SUNSET))
