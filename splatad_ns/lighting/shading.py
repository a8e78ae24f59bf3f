"""Lights a G-buffer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from splatad_ns.lighting import tone
from splatad_ns.lighting.frustum import Frustum, dot, offsets_from, on_device, unit
from splatad_ns.lighting.gbuffer import GBuffer
from splatad_ns.lighting.glare import BULB, add_glare
from splatad_ns.lighting.lights import Directional, Light
from splatad_ns.lighting.normals import triples
from splatad_ns.lighting.reflectance import FACING_AWAY, beam, falloff, reflect
from splatad_ns.lighting.settings import Lighting
from splatad_ns.lighting.shadows import Caster, ShadowMap
from splatad_ns.lighting.sky import sky_gain

CPU_BAND = 2**17
"""Pixels that a CPU shades at once, so that they stay in its cache."""
DIMMEST = 3e-4
"""Light that would not show is not traced."""
SOFTNESS = 0.003
"""Radians of the view over which the light is blurred."""
FROM_BELOW = 0.4
"""The ambient light on a surface that faces down, where one that faces up gets 1."""


def shade(
    gbuffer: GBuffer, lighting: Lighting, lights: Sequence[Light], casters: Sequence[Caster]
) -> Float[Tensor, "H W 3"]:
    """The relit picture, in sRGB. `lights` are all that shine, in the world's frame; `lighting`'s are not read."""
    camera, device = gbuffer.camera, gbuffer.depth.device
    shining = [light for light in lights if light.intensity and _may_show(light, camera)]
    maps = [shadow_map(light, gbuffer, casters) if light.shadows else None for light in shining]
    sky = sky_gain(lighting, camera, device)
    diffuse = on_device(lighting.ambient, device)[:, None, None] * ambient_share(gbuffer.normals)
    picture = torch.zeros_like(diffuse)  # it starts as the gloss
    rows = max(CPU_BAND // camera.lens.width, 1) if device.type == "cpu" else camera.lens.height
    bands = [np.s_[..., top : top + rows, :] for top in range(0, camera.lens.height, rows)]
    surfaces = replace(gbuffer, depth=gbuffer.depth * (gbuffer.sky < 1))  # the sky needs no shadow map
    for band in bands:
        for light, shadows in zip(shining, maps, strict=True):
            _add_light((diffuse, picture), surfaces, band, light, shadows, lighting)
    if not gbuffer.crisp:
        _soften(diffuse, round(SOFTNESS * camera.lens.pixels_per_radian))
    for band in bands:
        recorded = tone.to_linear(gbuffer.colour.permute(2, 0, 1)[band].contiguous())
        lit = picture[band].mul_(gbuffer.alpha[band].square())  # or what is all but clear would shine
        lit.addcmul_(diffuse[band], tone.flattened(recorded, lighting.flatten))
        picture[band] = tone.mix(lit.add_(recorded, alpha=lighting.recorded), recorded * sky[band], gbuffer.sky[band])
    add_glare(picture, gbuffer, lights)
    for band in bands:
        picture[band] = tone.develop(picture[band], lighting.exposure, lighting.tone_mapping)
    return picture.permute(1, 2, 0).contiguous()


def ambient_share(normals: Float[Tensor, "3 *P"]) -> Float[Tensor, " *P"]:
    """The share of the ambient light that falls on surfaces with these normals."""
    return normals[2] * (0.5 - FROM_BELOW / 2) + (0.5 + FROM_BELOW / 2)


def shadow_map(light: Light, gbuffer: GBuffer, casters: Sequence[Caster]) -> ShadowMap:
    """A light's shadow map, with texels that suit the pixels of a G-buffer."""
    return ShadowMap(light, gbuffer.camera.lens.pixels_per_radian / gbuffer.coarseness, gbuffer.tolerance, casters)


def _add_light(
    totals: Sequence[Tensor], gbuffer: GBuffer, band: Any, light: Light, shadows: ShadowMap | None, lighting: Lighting
) -> None:
    """Adds one light to the diffuse and the specular total, in a band of rows."""
    points, normals, depths = (each[band].flatten(-2) for each in (gbuffer.points, gbuffer.normals, gbuffer.depth))
    to_light, amount = arriving(light, points, gbuffer.tolerance)
    facing = dot(normals, to_light)
    reached = (facing - FACING_AWAY).mul_(depths).sign_()
    places = (reached.mul_(amount) > DIMMEST * 2**-lighting.exposure).nonzero()[:, 0]
    if not len(places):
        return
    points, normals, depths, amount, facing = (_take(x, places) for x in (points, normals, depths, amount, facing))
    to_light = to_light if isinstance(light, Directional) else _take(to_light, places)
    to_eye = unit(on_device(gbuffer.camera.position, amount.device)[:, None] - points)
    if shadows:
        amount *= shadows.visibility(points, normals, depths, facing)
    roughness: Tensor | float = lighting.roughness
    specular: Tensor | float = lighting.specular
    if gbuffer.material is not None:
        own = _take(gbuffer.material[band].flatten(-2), places)
        roughness, specular = own[0].nan_to_num_(lighting.roughness), own[1].nan_to_num_(lighting.specular)
    shares = reflect(facing, dot(normals, to_eye), dot(to_eye, to_light), roughness, specular)
    colour = on_device(light.colour, amount.device)[:, None]
    for total, share in zip(totals, shares, strict=True):
        total[band].view(3, -1).addcmul_(colour, torch.zeros_like(reached).scatter_(0, places, share.mul_(amount)))


def _soften(light: Float[Tensor, "3 H W"], step: int) -> None:
    """Depth has hard edges and colour has soft ones, so light that kept to the depth would leave bright fringes.
    The square root is blurred, which favours the darker side."""
    light.sqrt_()
    while step:
        for before, middle, after in triples(light, step):
            middle.lerp_(before.lerp(after, 0.5), 0.6)
        step //= 2
    light.square_()


def arriving(light: Light, points: Tensor, tolerance: float) -> tuple[Float[Tensor, "3 #P"], Float[Tensor, " P"]]:
    """The direction to the light, and how much of it a surface that faces it gets."""
    if isinstance(light, Directional):
        return on_device(light.towards_light, points.device)[:, None], torch.full_like(points[0], light.intensity)
    rays = offsets_from(light.position, points)
    squared = dot(rays, rays).clamp_(min=1e-20)
    rays *= squared.rsqrt()
    amount = falloff(light, squared, BULB * tolerance).mul_(beam(light, rays))
    return rays.neg_(), amount


def _may_show(light: Light, camera: Frustum) -> bool:
    return isinstance(light, Directional) or camera.touches(np.array([light.position]), np.array([light.range]))[0]


def _take(values: Float[Tensor, "*C P"], places: Tensor) -> Float[Tensor, "*C Q"]:
    return values.gather(-1, places.expand(*values.shape[:-1], -1))
