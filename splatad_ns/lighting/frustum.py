"""A view from which depth is rendered: a camera's or a light's."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Bool, Float, Float64
from numpy.typing import ArrayLike
from torch import Tensor

from splatad_ns.sensors import Camera, Pinhole

Vector = tuple[float, float, float]


@dataclass(frozen=True)
class Frustum:
    """It has x to the right, y down and z ahead, and pixel centres at halves. Equal views compare equal."""

    position: Vector
    axes: tuple[Vector, Vector, Vector]
    """Its x, y and z in the world."""
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    near: float = 0.01
    far: float = 1e10
    parallel: bool = False
    """Whether all rays run along z. Then `fx` and `fy` are pixels to a metre, and it has no `near` and no `far`."""

    @staticmethod
    def at(world_from_view: Float64[np.ndarray, "4 4"], width: int, height: int, *lens: float) -> "Frustum":
        """`lens` is fx, fy, cx, cy, and perhaps near and far."""
        x, y, z, position = map(vector, world_from_view[:3].T)
        return Frustum(position, (x, y, z), width, height, *lens)  # type: ignore[arg-type]

    @staticmethod
    def of(camera: Camera, world_from_view: Float64[np.ndarray, "4 4"]) -> "Frustum":
        return Frustum.at(world_from_view, camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy)

    @property
    def lens(self) -> Pinhole:
        return Pinhole(self.width, self.height, self.fx, self.fy, self.cx, self.cy)

    @property
    def view_from_world(self) -> Float64[np.ndarray, "4 4"]:
        return np.vstack([np.column_stack([self.axes, self.local((0, 0, 0))]), (0, 0, 0, 1)])

    def shrunk(self, factor: float) -> "Frustum":
        width, height = (max(round(side / factor), 1) for side in (self.width, self.height))
        x, y = width / self.width, height / self.height
        return replace(self, width=width, height=height, fx=x * self.fx, fy=y * self.fy, cx=x * self.cx, cy=y * self.cy)

    def touches(self, centres: Float[np.ndarray, "B 3"], radii: Float[np.ndarray, " B"]) -> Bool[np.ndarray, " B"]:
        """False only for the balls that lie wholly outside."""
        x, y, z = self.local(centres).T
        inside = np.ones(len(x), bool) if self.parallel else (z + radii > self.near) & (z - radii < self.far)
        for along, focal, middle, size in ((x, self.fx, self.cx, self.width), (y, self.fy, self.cy, self.height)):
            for sign, edge in ((-1, middle / focal), (1, (size - middle) / focal)):
                outside = sign * along - edge if self.parallel else (sign * along - edge * z) / np.hypot(1, edge)
                inside &= outside < radii
        return inside

    def grid(self, device: torch.device) -> tuple[Float[Tensor, "1 W"], Float[Tensor, "H 1"]]:
        """The x and y of each pixel's ray where z is 1."""
        x = (torch.arange(self.width, device=device) + (0.5 - self.cx)) / self.fx
        y = (torch.arange(self.height, device=device) + (0.5 - self.cy)) / self.fy
        return x[None], y[:, None]

    def local(self, points: ArrayLike) -> Float64[np.ndarray, "*batch 3"]:
        """From the world."""
        return (np.asarray(points) - self.position) @ np.transpose(self.axes)


def vector(values: ArrayLike) -> Vector:
    x, y, z = np.asarray(values, dtype=np.float64).tolist()
    return x, y, z


def axes_along(ahead: ArrayLike) -> tuple[Vector, Vector, Vector]:
    """Those of a level view in this direction."""
    return _axes_along(vector(ahead))


@functools.lru_cache(256)
def _axes_along(ahead: Vector) -> tuple[Vector, Vector, Vector]:
    z = np.asarray(ahead) / np.linalg.norm(ahead)
    x = np.cross(z, (0, 0, 1)) if abs(z[2]) < 0.9999 else np.cross(z, (1, 0, 0))
    x /= np.linalg.norm(x)
    return vector(x), vector(np.cross(z, x)), vector(z)


def on_device(values: ArrayLike, device: torch.device) -> Tensor:
    return torch.from_numpy(np.array(values, dtype=np.float32)).to(device, non_blocking=True)


def dot(a: Float[Tensor, "3 ..."], b: Float[Tensor, "3 ..."]) -> Float[Tensor, "..."]:
    """Vectors have their components first throughout lighting, since a CPU's loops are fastest along the last axis."""
    return (a[0] * b[0]).addcmul_(a[1], b[1]).addcmul_(a[2], b[2])


def unit(vectors: Float[Tensor, "3 ..."]) -> Float[Tensor, "3 ..."]:
    return vectors * dot(vectors, vectors).clamp_(min=1e-30).rsqrt_()
