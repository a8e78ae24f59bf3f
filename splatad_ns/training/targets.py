"""Captures as tensors that renders are compared with."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int64, UInt8
from torch import Tensor

from splatad_ns.drive.log import ImageCapture
from splatad_ns.scene.rays import LidarRays
from splatad_ns.sensors import Camera, Lidar, Sweep


@dataclass(frozen=True)
class ImageTarget:
    """A recorded image, at the size at which this step renders it."""

    capture: ImageCapture
    """At the size of the log."""
    camera: Camera
    rgb: Float[Tensor, "H W 3"]
    mask: Bool[Tensor, "H W"] | None
    """The pixels that show the scene, if not all do."""


@dataclass(frozen=True)
class SweepTarget:
    """A recorded sweep, or one that was made from it."""

    rays: LidarRays
    ranges: Float[Tensor, " R"]
    """0 for a dropped ray."""
    intensities: Float[Tensor, " R"]
    returns: Int64[Tensor, " returned"]
    """The rays that came back. A list, since picking by a mask would wait for the device."""
    times: Float[Tensor, " R"]
    heights: Float[Tensor, " R"]
    recorded: bool = True
    """Otherwise it is seen from beside the path, and a range of 0 only says that nothing is known of a ray."""

    @staticmethod
    def of(lidar: Lidar, sweep: Sweep, device: torch.device) -> "SweepTarget":
        """Takes a sweep to a device."""
        arrays = (sweep.ranges, sweep.intensities, sweep.returned.nonzero()[0], sweep.times, sweep.heights)
        ranges, intensities, returns, times, heights = (torch.tensor(a).to(device, non_blocking=True) for a in arrays)
        return SweepTarget(LidarRays.of(lidar, sweep, device), ranges, intensities, returns, times, heights)


def image_target(pixels: UInt8[Tensor, "H W 3"], downscale: int = 1) -> Float[Tensor, "h w 3"]:
    """An image's colours from 0 to 1, averaged over square blocks."""
    colours = pixels / 255
    if downscale == 1:
        return colours
    return torch.nn.functional.avg_pool2d(colours.permute(2, 0, 1), downscale).permute(1, 2, 0)
