"""Lights a G-buffer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from splatad_ns.lighting import tone
from splatad_ns.lighting.beams import beam, falloff
from splatad_ns.lighting.frustum import Frustum, dot, on_device, unit
from splatad_ns.lighting.gbuffer import GBuffer
from splatad_ns.lighting.glare import BULB, add_glare
from splatad_ns.lighting.lights import Directional, Light
from splatad_ns.lighting.reflectance import FACING_AWAY, reflect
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


class Pixels(NamedTuple):
    points: Float[Tensor, "3 P"]
    normals: Float[Tensor, "3 P"]
    depths: Float[Tensor, " P"]

    def take(self, places: Tensor) -> "Pixels":
        return Pixels(*(_take(values, places) for values in self))


def shade(
    gbuffer: GBuffer, lighting: Lighting, lights: Sequence[Light], casters: Sequence[Caster]
) -> Float[Tensor, "H W 3"]:
    """The relit picture, in sRGB. `lights` are all that shine, in the world's frame; `lighting`'s are not read."""
    camera, device = gbuffer.camera, gbuffer.depth.device
    shining = [light for light in lights if light.intensity and _may_show(light, camera)]
    maps = [_shadow_map(light, gbuffer, casters) if light.shadows else None for light in shining]
    ambient, sky = on_device(lighting.ambient, device)[:, None, None], sky_gain(lighting, camera, device)
    diffuse = ambient * ambient_share(gbuffer.normals)
    picture = torch.zeros_like(diffuse)  # it starts as the gloss
    rows = max(CPU_BAND // camera.width, 1) if device.type == "cpu" else camera.height
    bands = [np.s_[..., top : top + rows, :] for top in range(0, camera.height, rows)]
    depth = gbuffer.depth * (gbuffer.sky < 1)  # the sky needs no shadow map
    for band in bands:
        pixels = Pixels(*(each[band].flatten(-2) for each in (gbuffer.points, gbuffer.normals, depth)))
        finish = None if gbuffer.finish is None else gbuffer.finish[band].flatten(-2)
        for light, shadows in zip(shining, maps, strict=True):
            _add_light(
                diffuse[band].view(3, -1), picture[band].view(3, -1), pixels, finish, light, shadows, gbuffer, lighting
            )
    if not gbuffer.crisp:
        _soften(diffuse, round(SOFTNESS * camera.fx))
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
    return normals[2] * (0.5 - FROM_BELOW / 2) + (0.5 + FROM_BELOW / 2)


def visibility(gbuffer: GBuffer, light: Light, casters: Sequence[Caster]) -> Float[Tensor, "H W"]:
    """What a light's shadow map says of each pixel, from 0 in shadow to 1."""
    pixels = Pixels(gbuffer.points.flatten(1), gbuffer.normals.flatten(1), gbuffer.depth.flatten())
    seen, places = torch.ones_like(pixels.depths), pixels.depths.nonzero()[:, 0]
    if len(places):
        pixels = pixels.take(places)
        to_light, _ = _arriving(light, pixels.points, gbuffer.grain)
        shadows = _shadow_map(light, gbuffer, casters)
        seen[places] = shadows.visibility(*pixels, dot(pixels.normals, to_light))
    return seen.view_as(gbuffer.depth)


def _shadow_map(light: Light, gbuffer: GBuffer, casters: Sequence[Caster]) -> ShadowMap:
    camera = gbuffer.camera
    return ShadowMap(light, replace(camera, fx=camera.fx / gbuffer.coarseness), gbuffer.grain, casters)


def _add_light(
    diffuse: Tensor,
    gloss: Tensor,
    pixels: Pixels,
    finish: Float[Tensor, "2 P"] | None,
    light: Light,
    shadows: ShadowMap | None,
    gbuffer: GBuffer,
    lighting: Lighting,
) -> None:
    to_light, amount = _arriving(light, pixels.points, gbuffer.grain)
    facing = dot(pixels.normals, to_light)
    reached = (facing - FACING_AWAY).mul_(pixels.depths).sign_()
    places = (reached.mul_(amount) > DIMMEST * 2**-lighting.exposure).nonzero()[:, 0]
    if not len(places):
        return
    pixels, amount, facing = pixels.take(places), _take(amount, places), _take(facing, places)
    to_light = to_light if isinstance(light, Directional) else _take(to_light, places)
    to_eye = unit(on_device(gbuffer.camera.position, amount.device)[:, None] - pixels.points)
    if shadows:
        amount *= shadows.visibility(*pixels, facing)
    material: list[Any] = [lighting.roughness, lighting.specular]
    if finish is not None:
        material = [own.nan_to_num_(usual) for own, usual in zip(_take(finish, places), material, strict=True)]
    shares = reflect(facing, dot(pixels.normals, to_eye), dot(to_eye, to_light), *material)
    colour = on_device(light.colour, amount.device)[:, None]
    for total, share in zip((diffuse, gloss), shares, strict=True):
        total.addcmul_(colour, torch.zeros_like(total[0]).scatter_(0, places, share.mul_(amount)))


def _soften(light: Float[Tensor, "3 H W"], step: int) -> None:
    """Depth has hard edges and colour has soft ones, so light that kept to the depth would leave bright fringes.
    The square root is blurred, which favours the darker side."""
    light.sqrt_()
    while step:
        for axis in (1, 2):
            if (length := light.shape[axis] - 2 * step) > 0:
                before, middle, after = (light.narrow(axis, k * step, length) for k in range(3))
                middle.lerp_(before.lerp(after, 0.5), 0.6)
        step //= 2
    light.square_()


def _arriving(light: Light, points: Tensor, grain: float) -> tuple[Float[Tensor, "3 #P"], Float[Tensor, " P"]]:
    """The direction to the light, and how much of it a surface that faces it gets."""
    if isinstance(light, Directional):
        return on_device(light.towards_light, points.device)[:, None], torch.full_like(points[0], light.intensity)
    rays = points - on_device(light.position, points.device)[:, None]
    squared = dot(rays, rays).clamp_(min=1e-20)
    rays *= squared.rsqrt()
    amount = falloff(light, squared, BULB * grain).mul_(beam(light, rays))
    return rays.neg_(), amount


def _may_show(light: Light, camera: Frustum) -> bool:
    return isinstance(light, Directional) or camera.touches(np.array([light.position]), np.array([light.range]))[0]


def _take(values: Float[Tensor, "*C P"], places: Tensor) -> Float[Tensor, "*C Q"]:
    return values.gather(-1, places.expand(*values.shape[:-1], -1))
