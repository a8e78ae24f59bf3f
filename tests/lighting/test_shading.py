"""A G-buffer of a grey floor, seen from straight above, against the formulas."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from splatad_ns.lighting import shading, tone
from splatad_ns.lighting.frustum import Frustum
from splatad_ns.lighting.gbuffer import GBuffer
from splatad_ns.lighting.lights import Directional, Point, Spot
from splatad_ns.lighting.settings import Lighting
from splatad_ns.sensors import Pinhole

GREY, LINEAR = 0.5, 0.21404
MATT = {"recorded": 0, "roughness": 0.05, "specular": 0}
CAMERA = Frustum(Pinhole.centred(41, 41, 40), (0, 0, 10), ((1, 0, 0), (0, -1, 0), (0, 0, -1)))
"""Pixels lie a quarter of a metre apart on the floor, and pixel 20, 20 shows the origin."""


def floor(**changes):
    x, y, _ = torch.broadcast_tensors(*CAMERA.grid(torch.device("cpu")))
    points, normals = torch.stack([10 * x, -10 * y, 0 * x]), torch.stack([0 * x, 0 * x, 0 * x + 1])
    return replace(
        GBuffer(CAMERA, torch.full((41, 41, 3), GREY), 0 * x + 1, 0 * x, 0 * x + 10, points, normals, 0.04), **changes
    )


def gain(*lights, gbuffer=None, **settings):
    """The relit floor over the recorded one, in linear light."""
    return tone.to_linear(shading.shade(gbuffer or floor(), Lighting(**settings), lights, [])).numpy() / LINEAR


def test_the_transfer_curves_are_those_of_srgb():
    encoded, linear = torch.tensor([0, 0.02, 0.5, 1]), torch.tensor([0, 0.02 / 12.92, LINEAR, 1])
    torch.testing.assert_close(tone.to_linear(encoded), linear, atol=1e-5, rtol=0)
    torch.testing.assert_close(tone.to_srgb(linear), encoded, atol=1e-5, rtol=0)


def test_a_light_adds_to_the_recorded_one_or_replaces_it():
    sun = Directional(elevation_deg=90, colour=(1, 0.5, 0))
    np.testing.assert_allclose(gain(), 1, atol=1e-3)
    np.testing.assert_allclose(gain(sun, **MATT)[5, 9], (1, 0.5, 0), atol=1e-3)
    np.testing.assert_allclose(gain(sun, **MATT | {"recorded": 1})[5, 9], (2, 1.5, 1), atol=1e-3)
    np.testing.assert_allclose(gain(ambient=(0.1, 0.2, 0.3), **MATT)[5, 9], (0.1, 0.2, 0.3), atol=1e-3)


@pytest.mark.parametrize(("elevation", "cosine"), [(60, 0.866), (30, 0.5), (-30, 0)])
def test_a_matt_floor_follows_the_cosine_law(elevation, cosine):
    np.testing.assert_allclose(gain(Directional(elevation_deg=elevation), **MATT), cosine, atol=0.01)


def test_a_lamp_follows_the_inverse_square_and_ends_at_its_range():
    lit = gain(Point(position=(0, 0, 4), intensity=16, glare=0), **MATT)[20, :, 0]
    np.testing.assert_allclose(lit[[20, 32]], (1, 16 / 25 * 0.8), atol=0.01)
    short = gain(Point(position=(0, 0, 4), intensity=16, glare=0, range=5), **MATT)[20, :, 0]
    assert short[30] > 1e-3 and short[32:].max() < 1e-6


def test_a_spot_lights_its_cone_alone():
    spot = Spot(position=(0, 0, 4), pitch_deg=90, width_deg=53.2, softness=0.2, glare=0)
    lit, bare = gain(spot, **MATT)[..., 0], gain(Point(position=(0, 0, 4), glare=0), **MATT)[..., 0]
    radii = np.hypot(*(np.indices((41, 41)) - 20)) / 4
    np.testing.assert_allclose(lit[radii < 1.6], bare[radii < 1.6], rtol=1e-3)
    assert lit[radii > 2.01].max() < 1e-6


def test_a_dipped_beam_is_cut_off_above_its_axis():
    """It shines straight down, and is tilted so that the middle of the floor lies 2° from its axis."""
    bare = gain(Point(position=(0, 0, 4), glare=0), **MATT)[20, 20, 0] * 4**2 / (4**2 + 8**2)
    aside = 4 * math.tan(math.radians(4))
    below, above = (
        gain(Spot(position=(x, 0, 4), pitch_deg=88, dipped=True, glare=0), **MATT)[20, 20, 0] / bare
        for x in (0, -aside)
    )
    assert above < 0.03 and below > 0.7


@pytest.mark.parametrize("roughness", [0.3, 0.7])
def test_the_gloss_is_ggx(roughness):
    """Against the exact height-correlated Smith term, which the shader approximates."""
    sun, gbuffer = Directional(azimuth_deg=30, elevation_deg=60), floor()
    light, eye = np.array(sun.towards_light)[:, None], (0, 0, 10) - gbuffer.points.flatten(1).T.numpy()
    eye = eye.T / np.linalg.norm(eye, axis=1)
    half = (light + eye) / np.linalg.norm(light + eye, axis=0)
    alpha2, nl, nv = roughness**4, light[2], eye[2]
    d = alpha2 / (math.pi * (half[2] ** 2 * (alpha2 - 1) + 1) ** 2)
    v = 0.5 / (nl * np.sqrt(nv**2 * (1 - alpha2) + alpha2) + nv * np.sqrt(nl**2 * (1 - alpha2) + alpha2))
    f = 0.04 + 0.96 * (1 - (eye * half).sum(axis=0)) ** 5
    black = replace(gbuffer, colour=torch.zeros(41, 41, 3))
    gloss = 2 * LINEAR * gain(sun, gbuffer=black, roughness=roughness, specular=0.04, exposure=-1)[..., 0].ravel()
    np.testing.assert_allclose(gloss, math.pi * d * v * f * nl, rtol=0.1)


def test_the_highlight_lies_where_a_mirror_would_show_the_lamp():
    lamp = Point(position=(4, 0, 10), intensity=10, glare=0)
    gloss = gain(lamp, recorded=0, roughness=0.4, specular=0.1) - gain(lamp, recorded=0, roughness=0.4, specular=0)
    assert np.unravel_index(gloss[..., 0].argmax(), (41, 41)) == (20, 28)


@pytest.mark.parametrize(
    ("mapping", "curve"),
    [("clip", lambda x: min(x, 1)), ("reinhard", lambda x: x / (1 + x)), ("filmic", lambda x: 1 - math.exp(-x))],
)
@pytest.mark.parametrize("stops", [-1, 3])
def test_exposure_comes_before_the_tone_mapping(mapping, curve, stops):
    np.testing.assert_allclose(LINEAR * gain(exposure=stops, tone_mapping=mapping), curve(LINEAR * 2**stops), rtol=1e-3)


def test_the_sky_takes_its_own_colour_and_no_lamp():
    lit = gain(Point(position=(0, 0, 2), glare=0), gbuffer=floor(sky=torch.ones(41, 41)), sky=(0.1, 0.2, 0.3))
    np.testing.assert_allclose(lit[20, 20], (0.1, 0.2, 0.3), atol=1e-3)


def test_what_is_all_but_clear_has_no_gloss():
    haze = floor(alpha=torch.full((41, 41), 0.02), colour=torch.zeros(41, 41, 3))
    assert gain(Directional(elevation_deg=90), gbuffer=haze, specular=0.1).max() < 1e-3


def test_a_lamp_glares_unless_it_is_hidden():
    before, behind = (gain(Point(position=(1, 0, z), range=1), recorded=0)[..., 0] for z in (5, -5))
    assert before[20, 28] > 4 > 10 * before[20, 20] and behind.max() < 1e-6


def test_light_is_as_soft_at_an_edge_as_colour_is():
    depth = torch.full((41, 41), 10.0)
    depth[:, 20:] = 0
    sharp = floor(camera=replace(CAMERA, lens=Pinhole.centred(41, 41, 330)), depth=depth)
    lit = gain(Directional(elevation_deg=90), gbuffer=sharp, **MATT)[20, 18:22, 0]
    np.testing.assert_allclose(lit, (1, 0.49, 0.09, 0), atol=0.01)
