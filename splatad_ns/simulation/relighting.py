"""Joins a trained scene to the lighting."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Bool
from torch import Tensor

from splatad_ns.drive.sensors import Camera
from splatad_ns.kernels.pipeline import Cloud
from splatad_ns.lighting.frustum import Frustum, on_device
from splatad_ns.lighting.gbuffer import GBuffer
from splatad_ns.lighting.scenery import Scenery
from splatad_ns.lighting.settings import Lighting
from splatad_ns.lighting.shadows import Caster
from splatad_ns.lighting.surfaces import Drawn, fill
from splatad_ns.scene.rig import Viewpoint
from splatad_ns.scene.scene import RenderedImage, Scene, Staging

GRAIN = 0.04
"""Metres."""
SKY_DISTANCE, PATH_STEP = 250.0, 10.0
"""Metres from the vehicle's path beyond which all is sky, and between the places from which that is measured."""
BROAD, BROAD_ANGLE = 1.0, 0.025
"""A Gaussian whose middle scale is over so many metres, and so many radians as seen from the path, is no surface."""


def scenery_of(scene: Scene, cloud: Cloud) -> Scenery:
    return Scenery(cloud, _is_air(scene, cloud), GRAIN)


def gbuffer_of(
    scene: Scene,
    scenery: Scenery,
    image: RenderedImage,
    camera: Camera,
    viewpoint: Viewpoint,
    staging: Staging,
    lighting: Lighting,
) -> GBuffer:
    """Of the image that `Scene.render_camera` gave for these arguments."""
    sensor, bodies = scene.pose(viewpoint, scene.config.camera_rolling_shutter, staging)
    lens = camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy
    frustum = Frustum.at(sensor.matrix().cpu().double().numpy(), *lens)
    view = scene.camera_view(camera)
    drawn = Drawn(image.rgb, image.depth, image.alpha, frustum, view, staging.cloud, bodies, image.splats)
    return fill(drawn, scenery, lighting.normals, lighting.depth)


def casters_of(scenery: Scenery, staging: Staging) -> Sequence[Caster]:
    return scenery.casters(staging.cloud, staging.bodies.matrix().cpu().double().numpy(), staging.present.cpu().numpy())


def _is_air(scene: Scene, cloud: Cloud) -> Bool[Tensor, " N"]:
    """Training paints the sky with broad Gaussians at any distance, and leaves more of them about as haze."""
    start, end = scene.recording.span
    path = scene.recording.ego.at(np.linspace(start, end, 1000))[:, :3, 3]
    travelled = np.append(0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum())
    stations = on_device(path[np.unique(travelled // PATH_STEP, return_index=True)[1]], cloud.means.device)
    distances = torch.cat([torch.cdist(part, stations).amin(dim=1) for part in cloud.means.split(2**16)])
    middle = (cloud.scales.sum(dim=1) - cloud.scales.amax(dim=1) - cloud.scales.amin(dim=1)).exp_()
    is_air = (distances > SKY_DISTANCE) | (middle > (distances * BROAD_ANGLE).clamp_(min=BROAD))
    return is_air if cloud.body_ids is None else is_air & (cloud.body_ids == 0)
