"""What a lit frame asks of a GPU, counted on the pretend card."""

import copy

import pytest
import torch
from pretend_card import CARD, pretend_card

from splatad_ns.benchmark.street import street
from splatad_ns.benchmark.workloads import LIGHTING, driving
from splatad_ns.simulation import Point, Simulator

LAMPS = LIGHTING.changed(lights=[Point(position=(4 + k, k % 5 - 2, 3), fixed_to="ego", range=8) for k in range(12)])


@pytest.fixture(scope="module")
def scene():
    return street(8000, 12)[0]


def counts(scene, lighting):
    """The launches and the waits of a frame that finds the shadow maps of the one before."""
    with pretend_card() as card:
        with torch._C.DisableTorchFunction():
            own = copy.deepcopy(scene)
        render = driving(Simulator(own.to(CARD)).with_lighting(lighting), "front", 4.0)
        render()
        with card.counting():
            render()
    return card.launches, card.waits


@pytest.mark.parametrize("lighting", [LIGHTING, "dusk", "night", LAMPS], ids=["benchmark", "dusk", "night", "lamps"])
def test_a_lit_frame_takes_few_launches_and_waits_however_many_lights_shine(scene, lighting):
    launches, waits = counts(scene, lighting)
    assert launches.total() <= 300 and 1 <= launches["shadow_pages"] <= 2
    # Three as without lighting; then the camera's pose, the G-buffer's tiles, the actors' poses, the pages needed, and
    # two batches of them.
    assert waits.total() <= 9
