"""The whole product on a pretend GPU, which finds tensors on the wrong device."""

import copy
import math

import numpy as np
import pytest
import torch
from pretend_card import CARD, pretend_card

from splatad_ns.drive.builtin.aerial import scan_from_above
from splatad_ns.drive.selection import split
from splatad_ns.evaluation.scoring import score
from splatad_ns.formats.splat_file import write_splats
from splatad_ns.plugin.outputs import Outputs
from splatad_ns.plugin.panorama import panorama
from splatad_ns.scene.file import SCENE_FILE, load_scene, save_scene
from splatad_ns.simulation import Simulator, baking, fisheye, pose, transfer
from splatad_ns.terrain.build.build import build_terrain
from splatad_ns.terrain.build.tiles import write_tile
from splatad_ns.terrain.file import save_terrain
from splatad_ns.training.presets import preset
from splatad_ns.training.training import Training

TIME = 0.4
WIDE = fisheye("wide", pose(1.5, 0, 1.75), 60, 60, math.radians(300))


@pytest.fixture(scope="module")
def scene(small_run):
    scene = load_scene(small_run[0] / SCENE_FILE)
    scene.config.half_precision = False
    return scene


@pytest.fixture(scope="module")
def terrain(tmp_path_factory):
    folder, scan = tmp_path_factory.mktemp("terrain"), scan_from_above(0, (-50, -20), (0, 20), density=2)
    write_tile(folder / "scan.las", scan.positions, scan.classes, scan.colours)
    save_terrain(build_terrain([folder / "scan.las"], crs="local"), folder / "street.safetensors")
    return {"file": str(folder / "street.safetensors"), "position": (0, 0), "height": 0, "refine": False}


@pytest.fixture
def card():
    with pretend_card() as card:
        yield card


def on_card(scene):
    with torch._C.DisableTorchFunction():
        scene = copy.deepcopy(scene)
    scene.to(CARD).freeze()
    return scene


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda x: x + torch.ones(3), "on the card and on the host"),
        (lambda x: torch.cat([x[1:], torch.ones(1)]), "on the card and on the host"),
        (lambda x: torch.ones(3)[x > 0], "on the card and on the host"),
        (lambda x: np.asarray(2 * x), "read as an array"),
        (lambda x: torch.multinomial(x, 1, generator=torch.Generator()), "the host's generator"),
    ],
)
def test_it_finds_planted_faults(card, fault, message):
    with pytest.raises(AssertionError, match=message):
        fault(torch.ones(3, device=CARD))


def test_it_counts_launches_and_waits(card):
    with card.counting():
        x = (torch.ones(4) * 2).to(CARD)
        (x[:2] + 1).cpu().sum()
        x[x > 0].sum().item()
    assert (card.launches.total(), card.waits.total(), card.downloaded) == (5, 3, 8)


@pytest.mark.parametrize("strategy", ["mcmc", "adaptive"])
def test_training_densifies_resumes_saves_and_scores(scene, small_run, card, strategy, tmp_path):
    log, config = split(small_run[1].log())[0], preset("small").training
    config.densification.strategy, config.densification.max_gaussians, config.side_sweeps = strategy, 41_000, 0.5
    training = Training(on_card(scene), log, config, 40)
    for step in range(18):
        assert all(loss.device == CARD for loss in training.step(step).values())
    assert len(training.scene.gaussians) != len(scene.gaussians)
    training.load_state_dict(training.state_dict())
    training.step(18)
    save_scene(training.scene, tmp_path / "scene")
    assert score(training.scene, log.images[0]).metrics["psnr"] > 10
    assert score(training.scene, log.sweeps[0]).metrics["ray_drop_accuracy"] > 0.5


def edited(simulator, source, terrain):
    copied = simulator.clone_actor("turning", "twin").clone_actor("overtaking-0", "guest", source)
    return copied.remove_actor("overtaking-0").move_actor("twin", left=2).shift_ego(left=0.5)


VARIANTS = {
    "recorded": lambda simulator, source, terrain: simulator,
    "edited": edited,
    "dusk": lambda simulator, source, terrain: simulator.with_lighting({"preset": "dusk", "normals": "learned"}),
    "terrain at night": lambda simulator, source, terrain: simulator.with_terrain(terrain).with_lighting("night"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_simulator_gives_what_it_gives_on_the_host(scene, terrain, variant, monkeypatch):
    monkeypatch.setattr(transfer, "ROUNDS", 1)

    def outputs(own):
        simulator = VARIANTS[variant](Simulator(own), Simulator(copy.copy(scene)), terrain)
        photos = [simulator.render_camera(camera, TIME) for camera in ("front", WIDE)]
        labels, rays = simulator.label_camera(WIDE, TIME, velocity=(5, 0, 0)), simulator.label_lidar("top", TIME)
        assert simulator.sides_seen("turning") and simulator.coverage("front", TIME) > 0.5
        assert simulator.mask(WIDE).mean() < 1
        pictures = [each for photo in photos for each in (photo.rgb, photo.depth)]
        return *pictures, labels.instances, labels.flow, rays.instances, simulator.render_lidar("top", TIME).ranges

    with pretend_card():
        found = outputs(on_card(scene))
    for ours, theirs in zip(found, outputs(scene), strict=True):
        assert np.isclose(ours, theirs.astype(float), rtol=0.02, atol=0.01, equal_nan=True).mean() > 0.97


def test_a_panorama_and_the_export(scene, card, monkeypatch, tmp_path):
    simulator = Simulator(on_card(scene))
    camera = simulator.cameras["front"]
    around = panorama(camera, simulator.viewpoint(camera, TIME), lambda *view: Outputs(rgb=simulator.frame(*view).rgb))
    assert around["rgb"].device == CARD
    monkeypatch.setattr(baking, "ROUNDS", 1)
    baked = baking.bake(simulator.scene)
    assert write_splats(tmp_path / "splats.ply", baked.snapshot(TIME)) > 1000 and baked.fidelity() > 15
