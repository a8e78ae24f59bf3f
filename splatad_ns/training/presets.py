"""The two methods' settings. The configs' own defaults are the paper's, and stay so: an older run that lacks a setting
takes it from them."""

from dataclasses import replace

from splatad_ns.scene.config import SceneConfig
from splatad_ns.training.config import DensificationConfig, LossConfig, Rate, RatesConfig, SeedingConfig, TrainingConfig

PAPER_STEPS = 30_000
SMALL_STEPS = 2_000
SMALL_MAX_PIXELS = 150_000
"""Images are shrunk by the least whole factor that brings them within this."""


def full_scene() -> SceneConfig:
    return SceneConfig(deformation=True, exposure_drift=True, glare=True, sky_map=True)


def full_training() -> TrainingConfig:
    """The paper's, with the improvements that do not depend on a run's length."""
    return TrainingConfig(
        seeding=SeedingConfig(informed_features=True, carve=True),
        losses=LossConfig(clipped_pixels=True, sky=0.2),
        find_movers=True,
    )


def small_scene() -> SceneConfig:
    return replace(full_scene(), camera_decoder_width=16)


def small_training() -> TrainingConfig:
    """A run this short must start near the answer and take long strides."""
    full = full_training()
    return replace(
        full,
        seeding=replace(
            full.seeding,
            lidar_points=180_000,
            range_preference=1.0,
            view_preference=2.0,
            stereo_points=40_000,
            near_points=1_000,
            far_points=2_000,
            actor_share=0.05,
            scale=0.7,
            follow_surfaces=True,
            random_colours=False,
        ),
        losses=replace(full.losses, range=0.0, line_of_sight=0.0, agreement=0.15, kept_rays=1.0),
        densification=DensificationConfig(max_gaussians=300_000, rounds=30, noise=5e4),
        rates=RatesConfig(
            means=Rate(1e-3, decay=0.03),
            features=Rate(1e-2, decay=0.2),
            opacities=Rate(5e-2, decay=0.3),
            scales=Rate(1e-2, decay=0.3),
            quats=Rate(5e-3, decay=0.3),
            glare=Rate(0.1, decay=0.2),
            decoders=Rate(3e-3, decay=0.2, warm_up=0.02),
        ),
        quarter_size_until=0.0,
    )
