"""A scene whose recorded lidar does not spin: training, its file, its pictures, and scenarios."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.builtin.scanners import scanned
from splatad_ns.drive.drive_json.reader import read_drive
from splatad_ns.errors import SimulationError
from splatad_ns.evaluation.pictures import range_panorama
from splatad_ns.evaluation.scoring import score_sweep
from splatad_ns.scene.file import SCENE_FILE, SceneFileError, pack, save_scene, unpack
from splatad_ns.simulation import Simulator
from splatad_ns.simulation.channels import channels
from splatad_ns.simulation.recorder import Outputs, record
from splatad_ns.simulation.scenario import Scenario
from splatad_ns.training.presets import preset
from splatad_ns.training.training import Training, seed_scene

LOG = scanned(Demo(frames=3, cameras=0).drive(), "raster", 4000)


@pytest.fixture(scope="module")
def simulator(tmp_path_factory):
    small, folder = preset("small"), tmp_path_factory.mktemp("raster")
    small.training.densification.max_gaussians = 15_000
    training = Training(seed_scene(LOG, LOG.span, small.scene, small.training), LOG, small.training, 60)
    for step in range(training.steps):
        training.step(step)
    save_scene(training.scene, folder / SCENE_FILE)
    return Simulator.load(folder, "cpu")


def lidar_of(simulator, **keys):
    return channels(Scenario.of({"lidars": [{"name": "top", **keys}]}), simulator)[0].sensor


def test_the_scene_is_simulated_with_the_recorded_pattern(simulator):
    sweep, truth = simulator.render_lidar("top", 0.1), LOG.sweeps[1].load()
    for name in ("azimuths", "elevations", "times"):
        np.testing.assert_array_equal(getattr(sweep, name), getattr(truth, name))
    both = sweep.returned & truth.returned
    assert both.sum() > 0.8 * truth.returned.sum() and np.median(np.abs(sweep.ranges - truth.ranges)[both]) < 0.2
    assert score_sweep(simulator.scene, LOG.sweeps[1]).metrics["ray_drop_accuracy"] > truth.returned.mean()


def test_the_range_picture_shows_the_field_of_view():
    sweep = LOG.sweeps[0].load()
    upper_left = (sweep.azimuths > 0) & (sweep.elevations > 0)
    lit = range_panorama(replace(sweep, ranges=10.0 * upper_left), LOG.lidars[0], 200).any(axis=2)
    assert lit[:60, :95].all() and not lit[68:].any() and not lit[:, 105:].any()


@pytest.mark.parametrize(
    "spoil",
    [lambda rays: rays * torch.nan, lambda rays: rays + 2, lambda rays: rays[:, :0], lambda rays: rays[:2], None],
)
def test_a_damaged_pattern_is_refused(simulator, spoil):
    header, tensors = pack(simulator.scene)
    rays = tensors.pop("recorded.rays.0")
    with pytest.raises(SceneFileError, match=r"the rays of top|damaged"):
        unpack(header, tensors | ({"recorded.rays.0": spoil(rays)} if spoil else {}), "scene")


@pytest.mark.parametrize("keys", [{"clockwise": False}, {"azimuth_step_deg": 1}, {"elevations_deg": [0]}])
def test_the_keys_of_a_spin_are_refused(simulator, keys):
    with pytest.raises(SimulationError, match=f"top does not spin, so it has no {next(iter(keys))}"):
        lidar_of(simulator, **keys)


def test_another_lidar_takes_its_place_without_its_blind_spots(simulator):
    for keys in ({"model": "pandar64"}, {"elevations_deg": [-10], "azimuth_step_deg": 1}):
        lidar = lidar_of(simulator, **keys)
        assert lidar.listed is None and not simulator.scene._has_blind_spots(lidar)
        assert np.ptp(simulator.render_lidar(lidar, 0.1).azimuths) > 6
    faster = lidar_of(simulator, period=0.05)
    assert np.ptp(faster.listed.times) == pytest.approx(0.05, rel=0.01) and simulator.scene._has_blind_spots(faster)


@pytest.mark.filterwarnings("ignore")
def test_a_render_reads_back_as_the_same_rays(simulator, tmp_path):
    (tmp_path / "rays.csv").write_text("azimuth_deg,elevation_deg\n0,-14\n350,-12\n20,-13\n")
    (tmp_path / "s.yaml").write_text("start: 0.1\nend: 0.1\nlidars: [top, {name: probe, rays: rays.csv}]")
    rendered = record(simulator, Scenario.load(tmp_path / "s.yaml"), tmp_path / "out", Outputs(labels=True))
    for capture, lidar in zip(read_drive(tmp_path / "out/drive.json").sweeps, rendered.lidars, strict=True):
        ours, theirs = capture.load(), simulator.render_lidar(lidar, 0.1)
        np.testing.assert_allclose(capture.sensor.listed.directions(), theirs.directions(), atol=1e-5)
        np.testing.assert_allclose(ours.points(), theirs.points(), atol=1e-3)
        assert theirs.returned.any()
