"""A view from which depth is rendered: a camera's or a light's."""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Float64
from numpy.typing import ArrayLike
from torch import Tensor

from splatad_ns.geometry import Pose
from splatad_ns.kernels.lenses import pixel_rays
from splatad_ns.sensors import Lens, Pinhole

Vector = tuple[float, float, float]


class PixelRays(NamedTuple):
    """The ray of each pixel of a view, in the world's frame."""

    origins: Float[Tensor, "3 #H #W"]
    directions: Float[Tensor, "3 H W"]
    forward: Float[Tensor, "#H #W"]
    """The depth that each ray gains in a metre."""

    def points(self, distances: Float[Tensor, "H W"]) -> Float[Tensor, "3 H W"]:
        """The points at these distances along the rays."""
        return torch.addcmul(self.origins, self.directions, distances)


@dataclass(frozen=True)
class Frustum:
    """A lens at a pose, with x to the right, y down and z ahead. Equal views compare equal, and can be keys."""

    lens: Lens
    position: Vector
    axes: tuple[Vector, Vector, Vector]
    """Its x, y and z in the world."""
    near: float = 0.01
    far: float = 1e10
    parallel: bool = False
    """Whether it is orthographic. Then the lens sees every point at z = 1, and there is no `near` and no `far`."""

    @staticmethod
    def of(lens: Lens, world_from_view: Pose) -> "Frustum":
        """The view through a lens at a 4×4 pose."""
        x, y, z, position = map(vector, world_from_view[:3].T)
        return Frustum(lens, position, (x, y, z))

    @property
    def shape(self) -> tuple[int, int]:
        return self.lens.height, self.lens.width

    @property
    def up(self) -> Vector:
        """The world's z axis in the view's frame."""
        right, down, ahead = self.axes
        return right[2], down[2], ahead[2]

    @property
    def view_from_world(self) -> Pose:
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = self.axes, self.local((0, 0, 0))
        return pose

    def shrunk(self, factor: float) -> "Frustum":
        """The same view with `factor` times fewer pixels along each side."""
        height, width = (max(round(side / factor), 1) for side in self.shape)
        return replace(self, lens=self.lens.resized(width, height))

    def touches(self, centres: Float[np.ndarray, "B 3"], radii: Float[np.ndarray, " B"]) -> Bool[np.ndarray, " B"]:
        """Which spheres may reach into the view. It is false only for those that lie wholly outside."""
        if not isinstance(self.lens, Pinhole):
            return np.ones(len(centres), bool)
        planes = _bounding_planes(self.lens, self.near, self.far, self.parallel)
        return (self.local(centres) @ planes[:3] + planes[3] < radii[:, None]).all(axis=1)

    def grid(self, device: torch.device) -> tuple[Float[Tensor, "#H #W"], ...]:
        """The x, y and z of each pixel's ray in the view's frame, at a depth of 1. Do not change them in place."""
        return pixel_rays(self.lens, device)

    def rays(self, device: torch.device) -> PixelRays:
        """The ray through the centre of each pixel, with a direction of unit length."""
        x, y, z = self.grid(device)
        origin, right, down, ahead = on_device((self.position, *self.axes), device)[..., None, None]
        if self.parallel:
            return PixelRays(origin + right * x + down * y, ahead.expand(3, *self.shape), x.new_ones(1, 1))
        forward = (x * x + (y * y + z * z)).rsqrt_()
        return PixelRays(origin, (right * x + (down * y + ahead * z)).mul_(forward), forward)

    def local(self, points: ArrayLike) -> Float64[np.ndarray, "*batch 3"]:
        """Takes points on the host from the world's frame to the view's."""
        return (np.asarray(points) - self.position) @ np.transpose(self.axes)

    def local_tensor(self, points: Float[Tensor, "3 P"]) -> Float[Tensor, "3 P"]:
        """Takes points on any device from the world's frame to the view's."""
        return on_device(self.axes, points.device) @ offsets_from(self.position, points)


@functools.lru_cache(256)
def _bounding_planes(lens: Pinhole, near: float, far: float, parallel: bool) -> Float64[np.ndarray, "4 planes"]:
    """Each column takes a point (x, y, z, 1) in a view's frame to its distance outside one side of that view."""
    planes = [] if parallel else [np.array([0, 0, -1, near]), np.array([0, 0, 1, -far])]
    for sign, corner in ((-1, (0, 0)), (1, (lens.width, lens.height))):
        for along, edge in zip(np.eye(2), lens.unproject(*corner)[:2], strict=True):
            plane = np.array([*along, 0, -edge]) if parallel else np.array([*along, -edge, 0]) / np.hypot(1, edge)
            planes.append(sign * plane)
    return np.transpose(planes)


def vector(values: ArrayLike) -> Vector:
    """Any three numbers as a tuple of floats, which can be hashed."""
    x, y, z = np.asarray(values, dtype=np.float64).tolist()
    return x, y, z


@functools.lru_cache(256)
def axes_along(ahead: Vector) -> tuple[Vector, Vector, Vector]:
    """The x, y and z axes of a view that looks in this direction without roll."""
    z = np.asarray(ahead) / np.linalg.norm(ahead)
    x = np.cross(z, (0, 0, 1)) if abs(z[2]) < 0.9999 else np.cross(z, (1, 0, 0))
    x /= np.linalg.norm(x)
    return vector(x), vector(np.cross(z, x)), vector(z)


def on_device(values: ArrayLike, device: torch.device) -> Tensor:
    """Uploads values as float32, without waiting for the device."""
    return torch.from_numpy(np.array(values, dtype=np.float32)).to(device, non_blocking=True)


def offsets_from(position: Vector, points: Float[Tensor, "3 P"]) -> Float[Tensor, "3 P"]:
    """The vectors from a position to points."""
    return points - on_device(position, points.device)[:, None]


def transformed(pose: Pose, points: Float[Tensor, "3 P"]) -> Float[Tensor, "3 P"]:
    """Applies a rigid transform on the host to points on any device."""
    rotation, translation = on_device(pose[:3], points.device).split([3, 1], dim=1)
    return torch.addmm(translation, rotation, points)


def dot(a: Float[Tensor, "3 ..."], b: Float[Tensor, "3 ..."]) -> Float[Tensor, "..."]:
    """The dot products of vectors. Lighting puts components first, since a CPU is fastest along the last axis."""
    return (a[0] * b[0]).addcmul_(a[1], b[1]).addcmul_(a[2], b[2])


def unit(vectors: Float[Tensor, "3 ..."]) -> Float[Tensor, "3 ..."]:
    """Scales vectors to unit length. Zero stays zero."""
    return vectors * dot(vectors, vectors).clamp_(min=1e-30).rsqrt_()
