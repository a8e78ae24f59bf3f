"""What a render would ask of a GPU, counted on the pretend card."""

import copy

import pytest
import torch
from pretend_card import CARD, pretend_card

from splatad_ns.benchmark.street import street
from splatad_ns.scene import scene as scene_module
from splatad_ns.simulation import Simulator
from splatad_ns.simulation.outputs import downloaded

TIME = 4.0
QUANTISING = 15
"""Bytes, after the decoder."""


@pytest.fixture(scope="module")
def scene():
    """With the default settings, and pedestrians that deform."""
    return street(4000, shrink=12)[0]


@pytest.fixture
def counted(scene, monkeypatch):
    """Calls a method of the simulator twice, and gives the card's counts of the second time."""
    monkeypatch.setattr(scene_module, "decoder_dtype", lambda device: torch.bfloat16)
    own = copy.deepcopy(scene)

    def count(method, *arguments, **options):
        getattr(simulator, method)(*arguments, **options)
        with card.counting():
            getattr(simulator, method)(*arguments, **options)
        return card

    with pretend_card() as card:
        own.to(CARD).freeze()
        simulator = Simulator(own)
        yield count


@pytest.mark.parametrize("call", [("render_camera", "front"), ("render_lidar", "top")])
def test_a_call_launches_little_and_downloads_once(counted, call):
    card = counted(*call, TIME)
    assert card.launches.total() <= 40
    assert card.waits == {"cull": 1, "bin": 1, "download": 1}


def test_a_rig_poses_once_and_downloads_once_what_was_asked_for(counted, scene):
    (camera,), (lidar,) = scene.recording.cameras, scene.recording.lidars
    card = counted("render_rig", TIME, outputs=["rgb"])
    assert card.waits["download"] == card.launches["grid_sampler_3d"] == 1
    assert card.downloaded == 3 * camera.width * camera.height + 8 * lidar.ray_count


def test_tensors_stay_on_the_card(counted):
    card = counted("render_tensors", TIME, sensors=["front"])
    assert card.waits.total() == 2 and card.downloaded == 0


def test_the_bytes_that_a_pixel_takes_through_the_decoder(counted, scene):
    """From two sizes, which leaves out the weights and the sky's map."""

    def moved(camera):
        card = counted("render_tensors", TIME, sensors=[camera], outputs=["rgb"])
        return sum(card.moved[name] for name in ("pixel_kernel", "convolution", "addmm", "_to_copy"))

    large, small = scene.recording.cameras[0], scene.recording.cameras[0].downscaled(2)
    per_pixel = (moved(large) - moved(small)) / (large.width * large.height - small.width * small.height)
    assert 1000 < per_pixel - QUANTISING <= 1200


def test_a_downloaded_array_holds_only_its_own_bytes():
    with pretend_card():
        column, levels = torch.arange(5.0).to(CARD)[None, 2:3], torch.arange(3, dtype=torch.uint8).to(CARD)
        (arrays,) = downloaded([{"rgb": levels, "depth": column.T, "normals": None}])
    assert (arrays["rgb"].tolist(), arrays["depth"].tolist(), arrays["normals"]) == ([0, 1, 2], [[2]], None)
    assert arrays["rgb"].base.untyped_storage().nbytes() == 3
