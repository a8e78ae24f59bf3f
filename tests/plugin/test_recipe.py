"""The recipe and the limits hold alike on the command line and from Python."""

import copy
import sys

import pytest
import yaml

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.formats.settings import flattened
from splatad_ns.plugin.messages import RunError
from splatad_ns.plugin.methods import splatad_small

MODEL = "--pipeline.model."


@pytest.fixture
def config(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["python"])
    return copy.deepcopy(splatad_small.config)


def test_the_papers_recipe_from_python_is_that_of_the_flags(ns, config, tmp_path):
    """The sky map is set to the value that it has anyway, and must still survive the recipe."""
    flags = [f"{MODEL}recipe", "paper", f"{MODEL}scene.sky-map", "True", f"{MODEL}training.losses.range", "0.3"]
    run = ns.train(tmp_path, *flags, steps=1)
    expected = yaml.load((run / "config.yml").read_text(), yaml.Loader).pipeline.model

    model = config.pipeline.model
    model.recipe, model.scene.sky_map, model.training.losses.range = "paper", True, 0.3
    model.training.densification.max_gaussians, model.training.seeding.far_points = 3000, 100
    config.follow_recipe()
    assert flattened(model) == flattened(expected)
    assert model.scene.sky_map and not model.scene.blind_spots and model.training.losses.range == 0.3


def test_a_trainer_that_is_set_up_from_python_follows_the_recipe(ns, config, tmp_path):
    config.output_dir, config.machine.device_type, config.pipeline.model.recipe = tmp_path, "cpu", "paper"
    config.set_timestamp()
    model = config.setup().config.pipeline.model
    assert not model.scene.deformation and model.training.seeding.stereo_points == 0


def test_following_the_recipe_twice_changes_nothing(config):
    config.pipeline.model.recipe = "paper"
    config.follow_recipe()
    once = flattened(config.pipeline.model)
    config.follow_recipe()
    assert flattened(config.pipeline.model) == once


def test_a_value_beyond_its_fields_limit_is_refused_from_python_too(config):
    config.pipeline.model.training.seeding.opacity = 1.5
    with pytest.raises(RunError, match=r"seeding\.opacity is 1\.5"):
        config.follow_recipe()


def test_a_long_log_sizes_what_was_not_given_and_a_resumed_run_keeps_its_sizes(config):
    log = Demo(frames=120, cameras=1, speed=20).read()
    resumed = copy.deepcopy(config)
    config.pipeline.model.training.seeding.stereo_points = 40_000
    config.follow_recipe()
    config.follow_log(log)
    training = config.pipeline.model.training
    assert config.max_num_iterations == 240 * 24 and training.densification.max_gaussians > 1_000_000
    assert training.seeding.lidar_points > 400_000 and training.seeding.stereo_points == 40_000

    resumed.follow_recipe()
    resumed.follow(config.flags())
    assert resumed.flags() == config.flags()
