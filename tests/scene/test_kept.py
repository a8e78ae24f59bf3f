import gc
import weakref

import pytest
import torch
from stage import photograph, stage

from splatad_ns.scene.kept import kept
from splatad_ns.training.config import TrainingConfig
from splatad_ns.training.optimizers import Optimizers


def test_a_value_is_derived_again_only_after_a_change():
    a, b = torch.ones(2), torch.ones(2)
    first = kept(torch.add, a, b)
    assert kept(torch.add, a, b) is first
    b.mul_(2)
    assert kept(torch.add, a, b).tolist() == [3, 3] and kept(torch.add, a, 5).tolist() == [6, 6]


def test_what_learns_is_never_kept():
    a = torch.ones(2, requires_grad=True)
    with torch.no_grad():
        assert kept(torch.exp, a) is not kept(torch.exp, a)


def test_a_value_goes_with_its_source():
    source = torch.ones(2)
    value = weakref.ref(kept(torch.exp, source))
    assert value() is not None
    del source
    gc.collect()
    assert value() is None


@pytest.mark.parametrize(
    "name", ["sky.maps.1", "glare.logits", "flat_field.log_gains", "gaussians.params.lidar_biases"]
)
def test_a_frozen_scene_renders_as_before_and_shows_a_change(name):
    scene = stage([[10, 0, 2]], [1.0], sky_map=True, glare=True, flat_field=True, lidar_opacity=True)
    before = photograph(scene, 0.5).rgb
    scene.freeze()
    assert torch.equal(photograph(scene, 0.5).rgb, before)
    scene.get_parameter(name).add_(3)
    assert (photograph(scene, 0.5).rgb - before).abs().max() > 0.01


def test_training_wakes_a_frozen_scene_and_leaves_a_frozen_part():
    whole, partly = (stage([[10, 0, 2]], [1.0], sky_map=True) for _ in range(2))
    whole.freeze()
    partly.sky.requires_grad_(False)
    for scene in (whole, partly):
        Optimizers(scene, [], TrainingConfig())
    assert whole.sky.maps[0].requires_grad and not partly.sky.maps[0].requires_grad
