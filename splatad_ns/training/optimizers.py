"""Adam for each group of the scene's parameters, and the schedule of its learning rate."""

import math

import torch
from torch import nn

from splatad_ns.scene.scene import Scene
from splatad_ns.training.config import Rate, RatesConfig, TrainingConfig


def rate_at(rate: Rate, progress: float) -> float:
    """The learning rate when `progress` of the run is done."""
    if progress < rate.warm_up:
        return rate.peak * math.sin(math.pi / 2 * progress / rate.warm_up)
    fall = 1.0 if progress >= rate.settled else (progress - rate.warm_up) / (rate.settled - rate.warm_up)
    return float(rate.peak * rate.decay**fall)


def make_optimizers(scene: Scene, config: TrainingConfig) -> dict[str, torch.optim.Optimizer]:
    """One for each name in `RatesConfig`, as gsplat's strategies want. What is switched off gets no gradient."""
    rig, actors = scene.rig, scene.actors
    groups: dict[str, list[nn.Parameter]] = {name: [values] for name, values in scene.gaussians.params.items()}
    groups |= {
        "decoders": [scene.embeddings, *scene.camera_decoder.parameters(), *scene.lidar_decoder.parameters()],
        "blind_spots": [scene.blind_spots],
        "actors": [actors.poses, actors.velocities],
        "linear_velocities": [rig.capture_linear],
        "angular_velocities": [rig.capture_angular],
        "delays": [rig.delays],
        "capture_poses": [rig.capture_poses],
        "rig_shifts": [rig.trajectory_shifts, rig.mounting_shifts],
        "rig_turns": [rig.trajectory_turns, rig.mounting_turns],
    }
    optional = {"deformation": scene.deformation, "sky": scene.sky, "exposure": scene.exposure, "glare": scene.glare}
    groups |= {name: list(part.parameters()) for name, part in optional.items() if part is not None}
    for parameter in (actors.velocities, rig.capture_linear, rig.capture_angular, rig.delays):
        parameter.requires_grad_(config.optimize_velocities)
    for parameter in (*groups["rig_shifts"], *groups["rig_turns"]):
        parameter.requires_grad_(config.correct_trajectory)
    rig.capture_poses.requires_grad_(config.optimize_capture_poses)
    return {
        name: torch.optim.Adam(group, eps=1e-15, weight_decay=1e-6 if name == "decoders" else 0, fused=True)
        for name, group in groups.items()
    }


def descend(optimizers: dict[str, torch.optim.Optimizer], rates: RatesConfig, progress: float) -> None:
    """Take a step along the gradients, and clear them."""
    set_rates(optimizers, rates, progress)
    for optimizer in optimizers.values():
        if any(parameter.grad is not None for group in optimizer.param_groups for parameter in group["params"]):
            optimizer.step()
            optimizer.zero_grad()


def set_rates(optimizers: dict[str, torch.optim.Optimizer], rates: RatesConfig, progress: float) -> None:
    for name, optimizer in optimizers.items():
        optimizer.param_groups[0]["lr"] = rate_at(getattr(rates, name), progress)
