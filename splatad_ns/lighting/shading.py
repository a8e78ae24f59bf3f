"""Lights a G-buffer, with the kernels of kernels/csrc/math/shading.h and compose.h."""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from splatad_ns.kernels.lenses import PixelRays
from splatad_ns.kernels.pixels import PixelKernel
from splatad_ns.kernels.tables import Triple
from splatad_ns.lighting.frustum import Frustum, on_device
from splatad_ns.lighting.gbuffer import GBuffer
from splatad_ns.lighting.glare import glares_of
from splatad_ns.lighting.light_table import light_table
from splatad_ns.lighting.lights import Directional, Light
from splatad_ns.lighting.settings import Lighting, ToneMapping
from splatad_ns.lighting.shadow_pages import layout_of
from splatad_ns.lighting.shadows import Caster, render_atlas

DIMMEST = 3e-4
"""Light that would not show is not traced."""
SOFTNESS = 0.003
"""Radians of the view over which the light is blurred."""
FROM_BELOW = 0.4
"""The ambient light on a surface that faces down, where one that faces up gets 1."""

_MARK_PAGES = PixelKernel("lighting", "mark_pages", "ShadeArgs")
_TEST_SHADOWS = PixelKernel("lighting", "test_shadows", "ShadeArgs")
_GATHER_LIGHT = PixelKernel("lighting", "gather_light", "ShadeArgs")
_SOFTEN = PixelKernel("lighting", "soften", "SoftenArgs")
_COMPOSE = PixelKernel("lighting", "compose", "ComposeArgs")


def shade(
    gbuffer: GBuffer, lighting: Lighting, lights: Sequence[Light], casters: Sequence[Caster]
) -> Float[Tensor, "H W 3"]:
    """The relit picture, in sRGB. `lights` are all that shine, in the world's frame; `lighting`'s are not read."""
    camera, device = gbuffer.camera, gbuffer.depth.device
    shining = [light for light in lights if light.intensity and _may_show(light, camera)]
    shadowed = _with_shadow_maps(gbuffer, shining, casters, DIMMEST * 2**-lighting.exposure)
    diffuse = on_device(lighting.ambient, device)[:, None, None] * ambient_share(gbuffer.normals).contiguous()
    gloss = torch.empty_like(diffuse)
    material = {"material": gbuffer.material, "roughness": lighting.roughness, "specular": lighting.specular}
    _GATHER_LIGHT(*camera.shape, diffuse=diffuse, gloss=gloss, **material, **shadowed)
    if not gbuffer.crisp:
        diffuse = _softened(diffuse, round(SOFTNESS * camera.lens.pixels_per_radian))
    return _composed(gbuffer, lighting, lights, diffuse, gloss)


def visibility(gbuffer: GBuffer, light: Light, casters: Sequence[Caster]) -> Float[Tensor, "H W"]:
    """What a light's shadow map says of each pixel, from 0 in shadow to 1, wherever the light points."""
    seen = gbuffer.depth.new_ones(1, *gbuffer.camera.shape)
    _TEST_SHADOWS(*gbuffer.camera.shape, visibility=seen, **_with_shadow_maps(gbuffer, [light], casters, -1))
    return seen[0]


def ambient_share(normals: Float[Tensor, "3 *P"]) -> Float[Tensor, " *P"]:
    """The share of the ambient light that falls on surfaces with these normals."""
    return normals[2] * (0.5 - FROM_BELOW / 2) + (0.5 + FROM_BELOW / 2)


def _with_shadow_maps(
    gbuffer: GBuffer, lights: Sequence[Light], casters: Sequence[Caster], dimmest: float
) -> dict[str, Any]:
    """The surfaces and the lights as the kernels take them, with the shadow pages rendered that the pixels need."""
    camera, device = gbuffer.camera, gbuffer.depth.device
    fineness = camera.lens.pixels_per_radian / gbuffer.coarseness
    layouts = [
        layout_of(light, camera.position, fineness, gbuffer.tolerance) if light.shadows and casters else None
        for light in lights
    ]
    pages = sum(layout.count for layout in layouts if layout)
    values = {name: getattr(gbuffer, name) for name in ("points", "normals", "depth", "sky", "tolerance")}
    values |= {"eye": Triple(*camera.position), "dimmest": dimmest, "page_count": pages}
    values |= {"lights": light_table(lights, layouts, device), "light_count": len(lights)}
    if not pages:
        return values
    needed = gbuffer.depth.new_zeros(pages, dtype=torch.bool)
    _MARK_PAGES(*camera.shape, needed=needed, **values)
    return values | render_atlas(layouts, needed, casters)._asdict()


def _softened(roots: Float[Tensor, "3 H W"], step: int) -> Float[Tensor, "3 H W"]:
    """Depth has hard edges and colour has soft ones, so light that kept to the depth would leave bright fringes.
    Its square root is blurred, which favours the darker side."""
    spare = torch.empty_like(roots)
    while step:
        _SOFTEN(*roots.shape[1:], source=roots, target=spare, step=step)
        roots, spare, step = spare, roots, step // 2
    return roots


def _composed(gbuffer: GBuffer, lighting: Lighting, lights: Sequence[Light], diffuse: Tensor, gloss: Tensor) -> Tensor:
    camera, picture = gbuffer.camera, diffuse.new_empty(*gbuffer.camera.shape, 3)
    overhead = Triple(*(lighting.sky or (share + lighting.recorded for share in lighting.ambient)))
    _COMPOSE(
        *camera.shape,
        rays=PixelRays.of(camera.lens, picture.device),
        up=Triple(*camera.up),
        overhead=overhead,
        horizon=Triple(*(lighting.horizon or overhead)),
        colour=gbuffer.colour,
        alpha=gbuffer.alpha,
        sky=gbuffer.sky,
        diffuse=diffuse,
        gloss=gloss,
        picture=picture,
        recorded=lighting.recorded,
        flatten=lighting.flatten,
        gain=2**lighting.exposure,
        tone_mapping=get_args(ToneMapping).index(lighting.tone_mapping),
        **glares_of(gbuffer, lights)._asdict(),
    )
    return picture


def _may_show(light: Light, camera: Frustum) -> bool:
    return isinstance(light, Directional) or camera.touches(np.array([light.position]), np.array([light.range]))[0]
