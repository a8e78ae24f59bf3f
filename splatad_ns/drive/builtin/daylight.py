"""Sun, sky and haze: the linear radiance that comes back along a ray."""

import numpy as np
from jaxtyping import Bool, Float32

from splatad_ns.drive.builtin.hits import Hits, surface
from splatad_ns.drive.builtin.layout import REACH
from splatad_ns.drive.builtin.patterns import Axis, noise
from splatad_ns.drive.builtin.tracing import Rays, first_hits, gather
from splatad_ns.drive.builtin.world import PosedWorld

_SUNLIGHT = np.array([[1.10], [1.0], [0.84]], np.float32)
_SKYLIGHT = np.array([[0.36], [0.42], [0.54]], np.float32)
_GROUNDLIGHT = np.array([[0.38], [0.34], [0.29]], np.float32)
_ZENITH = np.array([[0.13], [0.31], [0.78]], np.float32)
_HORIZON = np.array([[0.72], [0.82], [0.95]], np.float32)
_WHITE_SKY = 5.0
"""The radiance of a harsh sky. It clips in the darkest corner of the darkest exposure."""


def sunlit(posed: PosedWorld, hits: Hits) -> Bool[np.ndarray, " H"]:
    """Which hits face the sun with nothing in between."""
    sun = posed.world.sun
    lit = sun @ hits.normals > 0
    facing = np.flatnonzero(lit)
    origins = gather(hits.points + 0.005 * hits.normals, facing)
    towards_sun = Rays(origins, np.repeat(sun[:, None], len(facing), 1), hits.rays.moments[facing])
    lit[facing] = first_hits(posed, towards_sun)[1] < 0
    return lit


def radiance(
    posed: PosedWorld, rays: Rays, hits: Hits, lit: Bool[np.ndarray, " H"], cones: Float32[np.ndarray, " R"]
) -> Float32[np.ndarray, "3 R"]:
    """The linear RGB light that comes back along rays that are `cones` radians wide."""
    albedo, glass = surface(posed.shapes, hits, cones[hits.indices])
    ambient = _GROUNDLIGHT + (_SKYLIGHT - _GROUNDLIGHT) * (0.5 + 0.5 * hits.normals[2])
    colours = albedo * (ambient + _SUNLIGHT * (lit * (posed.world.sun @ hits.normals)))
    incidence = hits.incidence
    mirrored_up = hits.rays.directions[2] + 2 * incidence * hits.normals[2]
    mirrored = _WHITE_SKY if posed.world.harsh else _clear_sky(mirrored_up)
    colours += mirrored * (glass * (0.05 + 0.22 * (1 - incidence) ** 3))

    # Things fade wholly into the sky at a ray's reach, so that nothing pops into view.
    far = np.square(hits.distances / REACH)
    haze = hits.spread(0.25 * far + 0.75 * np.square(np.square(far)), len(cones), 1.0)
    behind = _WHITE_SKY if posed.world.harsh else _cloudy_sky(rays, cones, haze)
    return hits.spread(colours, len(cones), 0.0) * (1 - haze) + behind * haze


def _cloudy_sky(
    rays: Rays, cones: Float32[np.ndarray, " R"], haze: Float32[np.ndarray, " R"]
) -> Float32[np.ndarray, "3 R"]:
    behind = _clear_sky(rays.directions[2])
    clouded = np.flatnonzero((haze > 0.02) & (rays.directions[2] > 0))
    sky = gather(behind, clouded)
    cover = _clouds(gather(rays.directions, clouded), cones[clouded]) * haze[clouded]
    behind[:, clouded] = sky + cover * (1.05 - sky)
    return behind


def _clear_sky(up: Float32[np.ndarray, " R"]) -> Float32[np.ndarray, "3 R"]:
    return _ZENITH + (_HORIZON - _ZENITH) * np.exp(-4 * np.maximum(up, 0))


def _clouds(directions: Float32[np.ndarray, "3 R"], cones: Float32[np.ndarray, " R"]) -> Float32[np.ndarray, " R"]:
    """The cover of a layer of cloud that is infinitely far away."""
    scale = 1 / (directions[2] + 0.2)
    u, v = (Axis(directions[axis] * scale, cones * scale * scale) for axis in (0, 1))
    density = noise(u, v, 0.7) + 0.45 * noise(u, v, 0.26) + 0.2 * noise(u, v, 0.09)
    cover = np.clip(1.2 * density - 0.1, 0, 1)
    return cover * cover * (3 - 2 * cover) * np.minimum(8 * directions[2], 0.9)
