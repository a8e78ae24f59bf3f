"""Joins the data to the scene, and scores the one against the other."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from nerfstudio.pipelines.base_pipeline import Pipeline, VanillaPipelineConfig
from nerfstudio.utils.rich_utils import CONSOLE
from rich.progress import track

from splatad_ns.evaluation.report import evaluate, table
from splatad_ns.plugin.checkpoint import name_of
from splatad_ns.plugin.datamanager import SplatADDataManager, SplatADDataManagerConfig
from splatad_ns.plugin.messages import note, plainly, say
from splatad_ns.plugin.model import SplatADModelConfig
from splatad_ns.scene.file import unpack


@dataclass
class SplatADPipelineConfig(VanillaPipelineConfig):
    """The data and the model."""

    _target: type = field(default_factory=lambda: SplatADPipeline)
    datamanager: SplatADDataManagerConfig = field(default_factory=SplatADDataManagerConfig)
    model: SplatADModelConfig = field(default_factory=SplatADModelConfig)


class SplatADPipeline(Pipeline):
    """It starts without a scene. The trainer seeds one, and every other command loads one."""

    datamanager: SplatADDataManager

    def __init__(self, config: SplatADPipelineConfig, device: torch.device | str, **_: Any) -> None:
        super().__init__()
        self.config, self.world_size = config, 1
        self.datamanager = config.datamanager.setup(device=device)
        self._model = config.model.setup(scene_box=None, num_train_data=0).to(device)

    def load_pipeline(self, loaded_state: dict[str, Any], step: int) -> None:
        """The stored scene replaces ours whole, so a missing tensor is an error."""
        with plainly():
            self.model.scene = unpack(loaded_state["header"], loaded_state["tensors"], name_of(step)).to(self.device)
        self.model.scene.gaussians.prepare_culling()

    def get_training_callbacks(self, training_callback_attributes: Any) -> list[Any]:
        return []

    def check_data(self) -> None:
        """Refuses a log that a loaded scene was not trained on."""
        self.datamanager.check(self.model.scene.recording)

    @plainly()
    def get_average_eval_image_metrics(
        self, step: int | None = None, output_path: Path | None = None, get_std: bool = False
    ) -> dict[str, float]:
        """What `ns-eval` writes: the mean of each metric, for images and sweeps."""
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
        kind = "held-out" if held_out else "training"
        say(f"{log.name}: {len(log.images)} images and {len(log.sweeps)} sweeps, {kind}", "bold")
        CONSOLE.print(table(means))
        return means
