"""The parts that the paper's method does not have."""

import copy
import io
from dataclasses import asdict, replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from splatad_ns.formats.settings import flattened
from splatad_ns.kernels.losses import ImageWeights, image_terms
from splatad_ns.scene.config import SceneConfig
from splatad_ns.scene.file import pack, unpack
from splatad_ns.training.actors import MARGIN, InBoxes
from splatad_ns.training.config import LossConfig, TrainingConfig
from splatad_ns.training.planar import SHARES, PlanarRegulariser
from splatad_ns.training.presets import PAPER, follow_paper, preset
from splatad_ns.training.seeding import _fair_share
from splatad_ns.training.training import Training, seed_scene


def with_everything(log, config, steps):
    scene = replace(preset("small").scene, deformation=True, lidar_opacity=True, exposure_drift=True, sky_map=True)
    config.find_movers = config.keep_in_boxes = config.losses.clipped_pixels = True
    config.losses.normals, config.losses.planes, config.densification.stop = 0.1, 0.5, 1.0
    return Training(seed_scene(log, log.span, scene, config), log, config, steps)


def test_every_option_is_learned_stored_and_resumed(drive, config):
    first = with_everything(drive, config, 36)
    seeded = copy.deepcopy(first.scene.state_dict())
    for step in range(20):
        first.step(step)
    torch.save((pack(first.scene), first.state_dict()), stored := io.BytesIO())
    scene, state = torch.load(io.BytesIO(stored.getvalue()), weights_only=True)
    second = Training(unpack(*scene, "stored"), drive, config, 36)
    second.load_state_dict(state)
    for step in range(20, 36):
        first.step(step), second.step(step)

    learned = first.scene.state_dict()
    torch.testing.assert_close(second.scene.state_dict(), learned, atol=0, rtol=0)
    assert len(first.scene.gaussians) > len(seeded["gaussians.body_ids"])
    assert first.scene.gaussians.lidar_biases.any()
    for name in ("deformation.offsets", "exposure.changes", "sky.maps.2"):
        assert not torch.equal(learned[name], seeded[name])


def test_the_planar_regulariser_measures_a_tilt_and_a_lift_from_the_road(drive, config):
    scene = seed_scene(drive, drive.span, preset("small").scene, config)
    planar, params = PlanarRegulariser(drive, scene.recording, LossConfig(normals=1, planes=1)), scene.gaussians.params
    planar.follow(scene)
    level = planar.planes[:, 2].abs() > 0.9999
    planar.rows, planar.planes = planar.rows[level], planar.planes[level]
    tied = SHARES * len(planar.rows[::SHARES]) / len(scene.gaussians)
    assert tied > 0.02

    def errors(quat):
        params["quats"].data[:], params["scales"].data[:] = torch.tensor(quat), torch.tensor([1, 1e-3, 1e-3]).log()
        return [error.item() / tied for error in planar.of_scene(scene, None, 0).values()]

    half = np.radians(15).item()
    assert errors([1.0, 0, 0, 0]) == pytest.approx([0.03, 0], abs=0.02)
    params["means"].data[:, 2] += 0.1
    assert errors([float(np.cos(half)), 0, float(np.sin(half)), 0]) == pytest.approx([0.5, 0.1], abs=0.02)


def test_only_the_actors_strays_are_put_back(drive, config):
    scene = seed_scene(drive, drive.span, preset("small").scene, config)
    means, ids = scene.gaussians.params["means"].data, scene.gaussians.body_ids
    stray = int((ids == 1).nonzero()[0])
    means[stray, 0] = 100
    expected = means.clone()
    expected[stray, 0] = scene.recording.actors[0].size[0] / 2 + MARGIN[0]
    with torch.no_grad():
        InBoxes().constrain(scene, steps_left=0)
    torch.testing.assert_close(means, expected)


@pytest.mark.parametrize("corrected", [False, True])
def test_a_pixel_beyond_white_is_pulled_back_only_on_request(drive, config, corrected):
    config.losses.clipped_pixels = corrected
    scene = seed_scene(drive, drive.span, preset("small").scene, config)
    biases = scene.camera_decoder.last.bias
    biases.data[3:] = 5
    training = Training(scene, replace(drive, sweeps=()), config, 10)
    training.step(5)
    moments = training.optimizers.by_name["decoders"].state[biases]["exp_avg"]
    assert (moments[3:] > 1e-3).tolist() == [corrected] * 3


def test_a_clipped_colour_is_free_where_the_truth_is_clipped_too():
    unclipped = torch.tensor([[[1.5, 1.5, 0.5], [-0.3, -0.3, 1.2]]], requires_grad=True)
    truth = torch.tensor([[[1.0, 0.9, 0.0], [0.0, 0.1, 0.0]]])
    rendered, wanted = (image.repeat(11, 6, 1) for image in (unclipped, truth))  # large enough for SSIM
    excess = image_terms(wanted, rendered, wanted, None, ImageWeights(l1=0, rms=0, overshoot=1, ssim=0))[2]
    excess.backward()
    assert excess.item() == pytest.approx((0.5 + 0.3 + 0.2) / 6)
    assert unclipped.grad.sign().tolist() == [[[0, 1, 0], [0, -1, 1]]]


@pytest.mark.parametrize(
    ("wishes", "room"), [([], 0), ([500, 500], 50), ([10, 500], 90), ([500, 10, 20, 500], 35), ([10, 20], 90)]
)
def test_small_actors_leave_their_spare_seeds_to_large_ones(wishes, room):
    assert _fair_share(100, wishes) == room


def test_the_papers_recipe_keeps_the_size_of_a_run_and_what_was_asked_for():
    model = SimpleNamespace(scene=replace(preset("small").scene, sky_map=True), training=preset("small").training)
    follow_paper(model, kept=["scene.sky_map"])
    ours, theirs = preset("small").training, model.training
    assert model.scene.sky_map and not model.scene.blind_spots
    assert theirs.losses == replace(preset("paper").training.losses, glare=ours.losses.glare)  # it has no glare
    assert (theirs.densification, theirs.rates) == (ours.densification, ours.rates)
    seeds = [sum(n for name, n in asdict(c.seeding).items() if name.endswith("_points")) for c in (ours, theirs)]
    assert seeds[0] == seeds[1] and theirs.seeding.stereo_points == 0


def test_the_recipe_decides_every_switch_that_is_not_the_papers_own():
    """A new switch fails this until it is either turned off by the recipe or listed here."""
    papers = {"camera_rolling_shutter", "lidar_rolling_shutter", "antialiasing", "sensor_embeddings", "mirror_actors"}
    papers |= {"optimize_velocities", "optimize_capture_poses"}
    of_the_data_or_the_device = {"correct_trajectory", "half_precision"}
    switches = {path for path, value in flattened(preset("default")).items() if isinstance(value, bool)}
    assert {path.rpartition(".")[2] for path in switches - PAPER.keys()} == papers | of_the_data_or_the_device


def test_a_preset_is_the_callers_own_copy():
    preset("paper").training.rates.means.peak = 1
    assert preset("paper").training.rates.means.peak == TrainingConfig().rates.means.peak
    assert preset("default").scene == SceneConfig() != preset("paper").scene


def test_a_far_mean_steps_farther_in_proportion(drive, config):
    config.seeding.ground_points, config.densification.noise, config.keep_in_boxes = 0, 0, False
    seeded, steps = seed_scene(drive, drive.span, preset("small").scene, config), []
    for config.far_rates in (False, True):
        Training(scene := copy.deepcopy(seeded), drive, config, 100).step(0)
        steps.append((scene.gaussians.params["means"] - seeded.gaussians.params["means"]).detach().norm(dim=1))
    distances = np.linalg.norm(seeded.gaussians.params["means"].detach().numpy() - drive.ego.at(0)[:3, 3], axis=1)
    expected = np.where(seeded.gaussians.body_ids == 0, (distances / 5).clip(1, 30), 1)
    moved = (steps[0] > 5e-4).numpy()
    assert expected[moved].max() > 5
    np.testing.assert_allclose((steps[1] / steps[0])[moved], expected[moved], rtol=0.05)
