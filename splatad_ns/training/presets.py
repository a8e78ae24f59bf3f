"""The method sized for a laptop's CPU. The configs' own defaults are the paper's."""

from splatad_ns.scene.config import SceneConfig
from splatad_ns.training.config import DensificationConfig, SeedingConfig, TrainingConfig

PAPER_STEPS = 30_000
SMALL_STEPS = 4_000
SMALL_MAX_PIXELS = 150_000
"""Images are shrunk by the least whole factor that brings them within this."""


def small_scene() -> SceneConfig:
    return SceneConfig(camera_decoder_width=16)


def small_training() -> TrainingConfig:
    return TrainingConfig(
        seeding=SeedingConfig(lidar_points=170_000, near_points=20_000, far_points=10_000, actor_share=0.05, scale=0.5),
        densification=DensificationConfig(max_gaussians=300_000, rounds=30),
    )
