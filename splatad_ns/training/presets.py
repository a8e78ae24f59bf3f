"""The named sets of settings: `default` is the configs' own, `small` is sized for a CPU, and `paper` is SplatAD's."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal

from splatad_ns.formats.settings import assign
from splatad_ns.scene.config import SceneConfig
from splatad_ns.training.config import DensificationConfig, LossConfig, Rate, RatesConfig, SeedingConfig, TrainingConfig

PresetName = Literal["default", "small", "paper"]

PAPER: dict[str, Any] = {
    "scene.blind_spots": False,
    "scene.deformation": False,
    "scene.lidar_opacity": False,
    "scene.exposure_drift": False,
    "scene.flat_field": False,
    "scene.skip_steep": False,
    "scene.glare": False,
    "scene.sky_map": False,
    "training.find_movers": False,
    "training.keep_in_boxes": False,
    "training.thin_standing": False,
    "training.far_rates": False,
    "training.sweep_share": 0.0,
    "training.side_sweeps": 0.0,
    "training.seeding.range_preference": 0.0,
    "training.seeding.view_preference": 1.0,
    "training.seeding.ground_points": 0,
    "training.seeding.stereo_points": 0,
    "training.seeding.carve": False,
    "training.seeding.shadows": False,
    "training.seeding.follow_surfaces": False,
    "training.seeding.random_colours": True,
    "training.seeding.informed_features": False,
    "training.losses.rms_share": 0.0,
    "training.losses.range": 0.1,
    "training.losses.line_of_sight": 0.1,
    "training.losses.kept_rays": 0.95,
    "training.losses.agreement": 0.0,
    "training.losses.clipped_pixels": False,
    "training.losses.sky": 0.0,
    "training.losses.normals": 0.0,
    "training.losses.planes": 0.0,
}
"""The paper's recipe turns off all that its method does not have. What sizes a run stays: steps, numbers of seeds and
Gaussians, learning rates and resolution. So does the correction of the trajectory, which mends the data."""


@dataclass
class Preset:
    """All that a method decides."""

    scene: SceneConfig = field(default_factory=SceneConfig)
    training: TrainingConfig = field(default_factory=TrainingConfig)
    steps: int = 30_000
    max_pixels: int | None = None
    """Images are shrunk by the least whole factor that brings them within this."""


def preset(name: PresetName) -> Preset:
    """A new copy of a preset, which the caller may change."""
    chosen = _small() if name == "small" else Preset()
    if name == "paper":
        follow_paper(chosen)
    return chosen


def follow_paper(model: Any, kept: Collection[str] = ()) -> None:
    """Applies the paper's recipe to `model.scene` and `model.training` in place, but for the `kept` settings. Stereo
    seeds become random ones, and the ground's become returns, so that there are as many as before."""
    seeding = model.training.seeding
    spare = 0 if "training.seeding.stereo_points" in kept else seeding.stereo_points // 2
    counts = {f"training.seeding.{name}": getattr(seeding, name) + spare for name in ("near_points", "far_points")}
    on_ground = 0 if "training.seeding.ground_points" in kept else seeding.ground_points
    counts["training.seeding.lidar_points"] = seeding.lidar_points + on_ground
    for setting, value in (PAPER | counts).items():
        if setting not in kept:
            assign(model, setting, value)


def _small() -> Preset:
    """A run this short must start near the answer and take long strides."""
    training = TrainingConfig(
        seeding=SeedingConfig(
            lidar_points=110_000,
            ground_points=60_000,
            range_preference=1.0,
            view_preference=2.0,
            stereo_points=90_000,
            near_points=1_000,
            far_points=2_000,
            actor_share=0.05,
            scale=0.7,
            follow_surfaces=True,
            random_colours=False,
        ),
        losses=LossConfig(range=0.0, line_of_sight=0.0, agreement=0.15, kept_rays=1.0, glare=0.01),
        densification=DensificationConfig(max_gaussians=300_000, rounds=30, noise=5e4),
        rates=RatesConfig(
            means=Rate(1e-3, decay=0.03),
            features=Rate(1e-2, decay=0.2),
            opacities=Rate(5e-2, decay=0.3),
            scales=Rate(1e-2, decay=0.3),
            quats=Rate(5e-3, decay=0.3),
            flat_field=Rate(0.03, decay=0.1),
            exposure=Rate(4e-2, decay=0.1, warm_up=0.05),
            glare=Rate(0.2, decay=0.2),
            sky=Rate(1.5e-2, decay=0.2),
            rig_shifts=Rate(1e-3, decay=0.01, warm_up=1 / 30),
            rig_turns=Rate(2e-4, decay=0.01, warm_up=1 / 30),
            decoders=Rate(3e-3, decay=0.2, warm_up=0.02),
        ),
        quarter_size_until=0.0,
    )
    return Preset(SceneConfig(camera_decoder_width=16), training, steps=2_300, max_pixels=150_000)
