"""The two methods that `ns-train` finds through nerfstudio's entry points."""

from typing import Any

from nerfstudio.configs.base_config import LocalWriterConfig, LoggingConfig, ViewerConfig
from nerfstudio.plugins.types import MethodSpecification

from splatad_ns.plugin.datamanager import SplatADDataManagerConfig
from splatad_ns.plugin.experiment import LOOPBACK, SplatADTrainerConfig
from splatad_ns.plugin.model import SplatADModelConfig
from splatad_ns.plugin.pipeline import SplatADPipelineConfig
from splatad_ns.training import presets


def _method(description: str, **settings: Any) -> MethodSpecification:
    config = SplatADTrainerConfig(
        vis="tensorboard",
        viewer=ViewerConfig(websocket_host=LOOPBACK),
        logging=LoggingConfig(local_writer=LocalWriterConfig(enable=False), profiler="none"),
        **settings,
    )
    return MethodSpecification(config, description)


splatad = _method(
    "SplatAD: 3D Gaussians for a drive's cameras and lidars, at the paper's size.",
    method_name="splatad",
    max_num_iterations=presets.PAPER_STEPS,
    steps_per_save=2000,
    pipeline=SplatADPipelineConfig(
        datamanager=SplatADDataManagerConfig(count_lost_frames=True),
        model=SplatADModelConfig(scene=presets.full_scene(), training=presets.full_training()),
    ),
    cpu_notice="On a CPU, splatad's full-size settings will take very long. splatad-small is sized for one.",
)

splatad_small = _method(
    "SplatAD sized for a laptop's CPU.",
    method_name="splatad-small",
    max_num_iterations=presets.SMALL_STEPS,
    steps_per_save=500,
    pipeline=SplatADPipelineConfig(
        datamanager=SplatADDataManagerConfig(count_lost_frames=True, max_pixels=presets.SMALL_MAX_PIXELS),
        model=SplatADModelConfig(scene=presets.small_scene(), training=presets.small_training()),
    ),
)
