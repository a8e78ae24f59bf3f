"""Carries an actor from one scene into another.

Features mean something only to the decoders that they were trained with. So the actor is rendered alone from all
sides in its own scene, and new features are fitted with which the other scene's decoders give the same.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from splatad_ns.geometry import Pose
from splatad_ns.geometry.motion import Motion
from splatad_ns.scene.gaussians import LIDAR_BIAS, gaussians_of
from splatad_ns.scene.rays import LidarRays
from splatad_ns.scene.rig import Viewpoint
from splatad_ns.scene.scene import Scene, SceneState
from splatad_ns.sensors import Camera
from splatad_ns.simulation.paths import pose
from splatad_ns.simulation.sensors import RayList, pinhole

VIEWS, ROUNDS, RATE = 8, 15, 0.04
WIDTH, HEIGHT, FIELD_OF_VIEW = 128, 96, math.radians(30)
DOWNWARD = math.radians(8)

Params = dict[str, Tensor]


@torch.inference_mode(False)
def translate(shape: Params, size: tuple[float, float, float], source: Scene, target: Scene) -> Params:
    """Fits an actor's features to the decoders of `target`, and returns its Gaussians on that scene's device."""
    arrived = {name: values.to(target.device, copy=True) for name, values in shape.items()}
    biases = arrived.pop(LIDAR_BIAS, torch.zeros_like(arrived["opacities"]))
    arrived |= {} if target.gaussians.lidar_biases is None else {LIDAR_BIAS: biases}
    typical = target.gaussians.params["features"].detach()[:, 3:].nanmean(dim=0).expand(len(shape["means"]), -1)
    features = arrived["features"] = torch.cat([arrived["features"][:, :3], typical], dim=1).requires_grad_()
    with torch.no_grad():
        targets = [(sensor, _render(source, shape, sensor).to(target.device)) for sensor in _ring(size, source, target)]
    optimizer = torch.optim.Adam([features], RATE, eps=1e-15)
    with torch.enable_grad():
        for round_ in range(ROUNDS):
            optimizer.param_groups[0]["lr"] = RATE * (1 - round_ / ROUNDS)
            for sensor, wanted in targets:
                loss = (_render(target, arrived, sensor) - wanted).square().mean()
                (features.grad,) = torch.autograd.grad(loss, features)
                optimizer.step()
    return arrived | {"features": features.detach()}


def _ring(size: tuple[float, float, float], *scenes: Scene) -> Iterator[Camera | RayList]:
    """The kinds of sensor that all of the scenes know, around the box."""
    distance = max(math.hypot(*size) / 2 / math.sin(FIELD_OF_VIEW / 2), 2.0)
    half = FIELD_OF_VIEW / 2 * np.array([1, HEIGHT / WIDTH])
    azimuths, elevations = np.mgrid[-half[0] : half[0] : WIDTH * 1j, -half[1] : half[1] : HEIGHT * 1j].reshape(2, -1)
    for view in range(VIEWS):
        mount: Pose = pose(yaw=math.tau * view / VIEWS, pitch=DOWNWARD) @ pose(-distance)
        if all(scene.recording.cameras for scene in scenes):
            yield pinhole("", mount, WIDTH, HEIGHT, FIELD_OF_VIEW)
        if all(scene.recording.lidars for scene in scenes):
            yield RayList.of("", mount, azimuths, elevations)


def _render(scene: Scene, shape: Params, sensor: Camera | RayList) -> Tensor:
    """What the first sensor of that kind reports, where the actor is."""
    poses = torch.tensor(np.stack([np.eye(4), sensor.ego_from_sensor]), dtype=torch.float32, device=scene.device)
    present = poses.new_ones(1, dtype=torch.bool)
    state = SceneState(gaussians_of(shape), Motion.at_rest(poses[:1]), present, shape.get(LIDAR_BIAS))
    viewpoint = Viewpoint(Motion.at_rest(poses[1]), 0.0, 0)
    if isinstance(sensor, Camera):
        image = scene.render_camera(sensor, viewpoint, state=state)
        return image.rgb * image.alpha[..., None]
    viewpoint = replace(viewpoint, sensor=len(scene.recording.cameras))
    sweep = scene.render_lidar(LidarRays.of(sensor, sensor.scan_pattern(), scene.device), viewpoint, state=state)
    cover = sweep.expected_ranges / sweep.ranges.clamp(min=1e-3)
    return torch.stack([sweep.intensities, sweep.drop_logits.sigmoid()]) * cover.clamp(0, 1)
