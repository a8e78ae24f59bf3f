"""A camera's frame, and a lidar's sweep, from layers and passes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Protocol

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from splatad_ns.geometry.motion import Motion
from splatad_ns.lighting.frustum import Frustum
from splatad_ns.lighting.gbuffer import GBuffer
from splatad_ns.lighting.settings import Lighting
from splatad_ns.lighting.shadows import Caster
from splatad_ns.scene.rays import LidarRays
from splatad_ns.scene.rig import Viewpoint
from splatad_ns.sensors import Camera, Lidar, Sweep


@dataclass(frozen=True, eq=False)
class Shot:
    """A camera at a place and a time."""

    camera: Camera
    viewpoint: Viewpoint
    fixed: Frustum | None = None
    in_colour: bool = True
    """Otherwise a layer may leave its colours black."""

    @staticmethod
    def still(frustum: Frustum, time: float = 0.0) -> "Shot":
        """A view that is on no vehicle, and does not move."""
        motion = Motion.at_rest(torch.from_numpy(np.linalg.inv(frustum.view_from_world)))
        return Shot(Camera.of("", np.eye(4), frustum.lens), Viewpoint(motion, time, 0), frustum)

    @cached_property
    def frustum(self) -> Frustum:
        """The view at the middle of the readout. Reading it waits for the device."""
        return self.fixed or Frustum.of(self.camera.lens, self.viewpoint.motion.poses())


@dataclass(frozen=True, eq=False)
class Frame:
    """What a camera sees. Whatever only a pass needs is computed when the pass asks for it."""

    rgb: Float[Tensor, "H W 3"]
    depth: Float[Tensor, "H W"]
    """Metres along the optical axis, or of range for a fisheye; 0 in the sky and where there is nothing."""
    alpha: Float[Tensor, "H W"]
    gbuffer: Callable[[Lighting], GBuffer]
    """Gives the surfaces, with the kind of normals and depth that a lighting names."""
    casters: Callable[[], Sequence[Caster]]
    """Gives all that casts a shadow."""
    normals: Float[Tensor, "H W 3"] | None = None
    """In the world's frame, once a pass has needed them."""
    samples: int = 1
    """Along each side of a pixel. `render_frame` averages the colours at its end."""


@dataclass(frozen=True, eq=False)
class Scan:
    """A lidar's rays at a place and a time, on the host and on the device."""

    fired: Sweep
    rays: LidarRays
    viewpoint: Viewpoint

    @staticmethod
    def of(lidar: Lidar, viewpoint: Viewpoint) -> "Scan":
        """One sweep of a lidar's scan pattern."""
        return Scan(fired_by(lidar), rays_of(lidar, viewpoint.motion.position.device), viewpoint)


@dataclass(frozen=True, eq=False)
class Returns:
    """What a lidar's rays meet. A dropped ray may still have a range."""

    ranges: Float[Tensor, " R"]
    intensities: Float[Tensor, " R"]
    returned: Bool[Tensor, " R"]


class Layer(Protocol):
    """Something that cameras see."""

    def draw(self, shot: Shot, below: Frame | None) -> Frame:
        """The frame with this layer in it, given that of the layers before."""


class LidarLayer(Layer, Protocol):
    """A layer that lidars see too."""

    def trace(self, scan: Scan, below: Returns | None) -> Returns:
        """The returns with this layer among them, given those of the layers before."""


Pass = Callable[[Frame], Frame]


@torch.no_grad()
def render_frame(shot: Shot, layers: Sequence[Layer], passes: Iterable[Pass] = ()) -> Frame:
    """Draws one or more layers in order, applies the passes, and averages each pixel's samples."""
    frame = layers[0].draw(shot, None)
    for layer in layers[1:]:
        frame = layer.draw(shot, frame)
    for apply in passes:
        frame = apply(frame)
    return replace(frame, rgb=averaged(frame.rgb.permute(2, 0, 1), frame.samples).permute(1, 2, 0))


@torch.no_grad()
def render_returns(scan: Scan, layers: Sequence[LidarLayer]) -> Returns:
    """Traces a lidar's rays through one or more layers in order."""
    returns = layers[0].trace(scan, None)
    for layer in layers[1:]:
        returns = layer.trace(scan, returns)
    return returns


def averaged(planes: Float[Tensor, "C H W"], samples: int) -> Float[Tensor, "C h w"]:
    """Averages samples into pixels with a tent filter. A box would let fine detail crawl as the camera moves."""
    if samples == 1:
        return planes
    size = [side // samples for side in planes.shape[1:]]
    return torch.nn.functional.interpolate(planes[None], size, mode="bilinear", antialias=True)[0]


@lru_cache(8)
def fired_by(lidar: Lidar) -> Sweep:
    """A lidar's scan pattern, which is shared: leave it as it is."""
    return lidar.scan_pattern()


@lru_cache(8)
def rays_of(lidar: Lidar, device: torch.device) -> LidarRays:
    """Tiling the rays takes a tenth of a render, and is the same at every pose."""
    return LidarRays.of(lidar, fired_by(lidar), device)
