"""Joins the data to the scene, and scores the one against the other."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from nerfstudio.pipelines.base_pipeline import Pipeline, VanillaPipeline, VanillaPipelineConfig
from nerfstudio.utils.rich_utils import CONSOLE
from rich.progress import track

from splatad_ns.evaluation.report import evaluate, table
from splatad_ns.plugin.cameras import learned_pose
from splatad_ns.plugin.checkpoint import name_of
from splatad_ns.plugin.datamanager import SplatADDataManager, SplatADDataManagerConfig
from splatad_ns.plugin.messages import RunError, argument, note, reporting_errors, say
from splatad_ns.plugin.model import SplatADModelConfig
from splatad_ns.plugin.options import follow_options
from splatad_ns.scene.file import unpack


@reporting_errors()
def check_viewer(vis: str | None) -> None:
    """Refuses nerfstudio's legacy viewer, whose server cannot be guarded."""
    if vis == "viewer_legacy":
        raise RunError("The legacy viewer takes commands from any site, so it is not offered. Give --vis viewer.")


@dataclass
class SplatADPipelineConfig(VanillaPipelineConfig):
    """The data and the model."""

    _target: type = field(default_factory=lambda: SplatADPipeline)
    datamanager: SplatADDataManagerConfig = field(default_factory=SplatADDataManagerConfig)
    model: SplatADModelConfig = field(default_factory=SplatADModelConfig)


class SplatADPipeline(VanillaPipeline):
    """It starts without a scene. The trainer seeds one, and every other command loads one.

    `ns-export cameras` insists on this base class.
    """

    datamanager: SplatADDataManager

    def __init__(self, config: SplatADPipelineConfig, device: torch.device | str, **_: Any) -> None:
        Pipeline.__init__(self)
        check_viewer(argument("--vis"))
        self.config, self.world_size = config, 1
        self.datamanager = config.datamanager.setup(device=device)
        self._model = config.model.setup(scene_box=None, num_train_data=0).to(device)

    @reporting_errors()
    def load_pipeline(self, loaded_state: dict[str, Any], step: int) -> None:
        """Takes the scene from a checkpoint, whole, and applies the running command's options."""
        scene = unpack(loaded_state["header"], loaded_state["tensors"], name_of(step)).to(self.device)
        self.model.scene = scene
        scene.gaussians.prepare_culling()
        self.datamanager.config.trained_on = scene.recording
        self.datamanager.learned_pose = partial(learned_pose, scene)
        follow_options(self.model)

    def get_training_callbacks(self, training_callback_attributes: Any) -> list[Any]:
        """Gives nerfstudio no callbacks: `Training` draws its own captures."""
        return []

    def check_data(self) -> None:
        """Refuses a log that a loaded scene was not trained on."""
        self.datamanager.check(self.model.scene.recording)

    @reporting_errors()
    def get_average_eval_image_metrics(
        self, step: int | None = None, output_path: Path | None = None, get_std: bool = False
    ) -> dict[str, float]:
        """Scores images and sweeps for `ns-eval`, and returns each metric's mean."""
        self.check_data()
        log = self.datamanager.scored
        held_out = log is not self.datamanager.parts[0]
        if not held_out:
            note("nothing was held out, so the training captures are scored.")
        means = evaluate(
            self.model.scene,
            log.captures,
            perceptual=True,
            pictures=output_path,
            progress=lambda captures: track(captures, "Scoring", console=CONSOLE, transient=True),
        )
        kind = "validation" if self.datamanager.config.validation else "held-out" if held_out else "training"
        say(f"{log.name}: {len(log.images)} images and {len(log.sweeps)} sweeps, {kind}", "bold")
        CONSOLE.print(table(means))
        return means
