"""The rays of a sensor that moves while it captures, to first order in time as the splats have it."""

import torch
from jaxtyping import Float
from torch import Tensor

from splatad_ns.geometry.motion import Motion
from splatad_ns.lighting.frustum import Frustum, PixelRays, on_device, unit
from splatad_ns.sensors import Camera, Sweep

Rays = Float[Tensor, "3 H W"]


def camera_rays(view: Frustum, camera: Camera, motion: Motion) -> PixelRays:
    """The rays of a camera's rolling shutter. `view` is its pose, and may have another number of pixels."""
    device = motion.position.device
    origin, directions, forward = view.rays(device)
    lines = view.lens.height if camera.reads_rows else view.lens.width
    times = ((torch.arange(lines, device=device) + 0.5) / lines - 0.5) * (camera.readout_sign * camera.readout_time)
    return PixelRays(*_moved(origin, directions, times[:, None] if camera.reads_rows else times, motion), forward)


def lidar_rays(fired: Sweep, motion: Motion) -> tuple[Rays, Rays]:
    """The origins and directions of a sweep's rays in the world, as an image of one row."""
    device = motion.position.device
    origins = motion.position[:, None] + motion.rotation[:, 2:] * on_device(fired.heights, device)
    directions = motion.rotation @ on_device(fired.directions().T, device).contiguous()
    return _moved(origins[:, None], directions[:, None], on_device(fired.times, device), motion)


def _moved(origins: Rays, directions: Rays, times: Tensor, motion: Motion) -> tuple[Rays, Rays]:
    turning = torch.linalg.cross(motion.angular[:, None, None], directions, dim=0)
    return origins + motion.linear[:, None, None] * times, unit(directions.addcmul(turning, times))
