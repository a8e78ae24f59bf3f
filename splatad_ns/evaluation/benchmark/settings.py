"""The settings with which the street is rendered and trained."""

from typing import Literal

from splatad_ns.scene.config import SceneConfig
from splatad_ns.training import presets
from splatad_ns.training.config import TrainingConfig

Preset = Literal["splatad", "paper"]
"""Those of `ns-train splatad`, or the paper's without this project's additions."""


def scene_config(preset: Preset) -> SceneConfig:
    return presets.full_scene() if preset == "splatad" else SceneConfig()


def training_config(preset: Preset) -> TrainingConfig:
    return presets.full_training() if preset == "splatad" else TrainingConfig()
