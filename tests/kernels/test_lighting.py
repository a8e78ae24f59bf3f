"""Lighting's kernels over an image on random surfaces, against their formulas in float64."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

from kernels.test_cpu_builds import BUILDS, runnable
from splatad_ns.kernels import backend as backends
from splatad_ns.lighting import tone
from splatad_ns.lighting.frustum import Frustum, axes_along
from splatad_ns.lighting.gbuffer import GBuffer
from splatad_ns.lighting.lights import Directional, Point, Spot
from splatad_ns.lighting.normals import bilateral, from_depth
from splatad_ns.lighting.settings import Lighting
from splatad_ns.lighting.shading import shade, visibility
from splatad_ns.lighting.shadows import view_by_view
from splatad_ns.sensors import Pinhole

HEIGHT, WIDTH, TOLERANCE = 19, 27, 0.04
CAMERA = Frustum(Pinhole.centred(WIDTH, HEIGHT, 200), (1, 2, 3), axes_along((1, 0, 0)))
SUN, BULB = Directional(azimuth_deg=150, elevation_deg=30, colour=(1, 0.8, 0.5)), Point(position=(3, 1, 2), range=9)
SPOT = Spot(position=(-2, 1, 3), intensity=90, width_deg=100, height_deg=70, pitch_deg=5, dipped=True)
LIGHTING = Lighting(recorded=0.1, ambient=(0.1, 0.2, 0.3), flatten=0.4, sky=0.3, horizon=(1, 0.5, 0.2), exposure=-1)


def surfaces(device, spread=4.0):
    rng, size = np.random.default_rng(0), (HEIGHT, WIDTH)
    points, normals = rng.normal(3, spread, (3, *size)), rng.normal(size=(3, *size))
    depth = np.linalg.norm(points.T - CAMERA.position, axis=-1).T * (rng.random(size) > 0.1)
    material = np.where(rng.random(size) < 0.5, np.nan, rng.uniform((0.3, 0), (1, 0.1), (WIDTH, HEIGHT, 2)).T)
    sky, unit = rng.uniform(-2, 1.5, size).clip(0, 1), normals / np.linalg.norm(normals, axis=0)
    arrays = rng.random((*size, 3)), rng.random(size), sky, depth, points, unit, material
    *planes, material = (torch.tensor(each).float().to(device) for each in arrays)
    return GBuffer(CAMERA, *planes, TOLERANCE, material, crisp=True)


def smooth_step(x):
    return x.clip(0, 1) ** 2 * (3 - 2 * x.clip(0, 1))


def arriving(light, points):
    if isinstance(light, Directional):
        return np.broadcast_to(light.towards_light, points.shape), light.intensity
    rays = points - light.position
    distance, dipped = np.linalg.norm(rays, axis=-1), isinstance(light, Spot) and light.dipped
    amount = light.intensity * (1 - (distance / light.range) ** 4).clip(min=0) ** 2
    amount /= distance**2 + (8 if dipped else 2 * TOLERANCE) ** 2
    if isinstance(light, Spot):
        x, y, z = np.moveaxis(rays @ np.transpose(axes_along(light.ahead)), -1, 0)
        x, y = x / z.clip(min=1e-6), y / z.clip(min=1e-6)
        amount *= smooth_step((1 - np.hypot(x / light.slopes[0], y / light.slopes[1])) / light.softness)
    if dipped:
        amount *= 0.025 + 0.975 * smooth_step(y / math.radians(1.2) + 1)
        amount /= 1 + (y.clip(min=0) / math.radians(3.5)) ** 2
    return -rays / distance[..., None], amount


def reflected(nl, nv, lv, roughness, f0):
    low, high = -0.25 + math.hypot(0.25, 0.12), 1 + math.hypot(1, 0.12)
    lit, seen = (((c + np.hypot(c, 0.12) - low) / (high - low)).clip(min=0) for c in (nl, nv))
    alpha, vh = roughness**2, np.sqrt((lv + 1) / 2)
    a, b = 1 - 0.5 * alpha**2 / (alpha**2 + 0.33), 0.45 * alpha**2 / (alpha**2 + 0.09)
    d = alpha**2 / (((nl + nv) / (2 * vh)) ** 2 * (alpha**2 - 1) + 1) ** 2
    v = 0.5 / (2 * lit * seen * (1 - alpha) + (lit + seen) * alpha + 1e-6)
    f = f0 + (np.minimum(25 * f0, 1) - f0) * (1 - vh) ** 5
    return lit * (a + b * (lv - nl * nv).clip(min=0) / np.maximum(lit, seen).clip(min=0.03)), d * v * f * lit


def plainly(gbuffer, lights):
    points, normals = (each.permute(1, 2, 0).double().numpy() for each in (gbuffer.points, gbuffer.normals))
    alpha, sky, depth = (each.double().numpy()[..., None] for each in (gbuffer.alpha, gbuffer.sky, gbuffer.depth))
    own = gbuffer.material.double().numpy()
    material = np.nan_to_num(own[0], nan=LIGHTING.roughness), np.nan_to_num(own[1], nan=LIGHTING.specular)
    eye = CAMERA.position - points
    eye /= np.linalg.norm(eye, axis=-1, keepdims=True)
    diffuse, gloss = LIGHTING.ambient * (0.7 + 0.3 * normals[..., 2:]), 0
    for light in lights:
        towards, amount = arriving(light, points)
        cosines = ((a * b).sum(axis=-1) for a, b in ((normals, towards), (normals, eye), (towards, eye)))
        amount = np.where(amount > 6e-4, amount, 0)
        matt, shiny = (
            (each * amount)[..., None] * light.colour * (depth > 0) for each in reflected(*cosines, *material)
        )
        diffuse, gloss = diffuse + matt, gloss + shiny
    recorded, rays = tone.to_linear(gbuffer.colour.double()).numpy(), CAMERA.lens.rays()
    land = gloss * alpha**2 + diffuse * recorded / (recorded * 0.4 / 0.15 + 0.6) + 0.1 * recorded
    low = np.exp(-(-rays[..., 1] / np.linalg.norm(rays, axis=-1)).clip(min=0) / 0.12)[..., None]
    above = recorded * (0.3 + (np.array(LIGHTING.horizon) - 0.3) * low)
    return tone.to_srgb(torch.tensor((np.sqrt(land) * (1 - sky) + np.sqrt(above) * sky) ** 2 / 2))


def assert_shaded_as_plainly(device):
    lights = [SUN, BULB.changed(glare=0), SPOT.changed(glare=0)]
    found = shade(surfaces(device), LIGHTING, lights, []).cpu()
    torch.testing.assert_close(found, plainly(surfaces("cpu"), lights).float(), atol=2e-4, rtol=0)


def test_lights_and_materials_follow_their_formulas(device):
    assert_shaded_as_plainly(device)


@pytest.mark.parametrize("name", BUILDS)
def test_every_build_shades_alike(name):
    runnable(name)
    with backends.cpu_build(name):
        assert_shaded_as_plainly("cpu")


@pytest.mark.parametrize("light", [SUN, BULB, SPOT], ids=["sun", "cube", "spot"])
def test_every_point_finds_its_own_place_on_its_page(device, light):
    """The caster shades the rays that run on one side of a plane through the light, and needs each page's true view."""
    along = np.array((0.0, 1, 0) if light is SPOT else (0.3, -0.5, 0.8))
    if light is SUN:
        along -= along @ SUN.towards_light * np.array(SUN.towards_light)
    origin, views = np.array(getattr(light, "position", (3, 3, 3))), []

    def half_space(view):
        views.append(view)
        aside = (
            view.rays(torch.device("cpu")).points(torch.ones(view.shape)).permute(1, 2, 0).numpy() - origin
        ) @ along
        return torch.tensor(np.where(aside > 0, -1e3, np.inf)).float().to(device)

    gbuffer = surfaces(device, 2.0)
    seen = visibility(replace(gbuffer, normals=0 * gbuffer.normals), light, [view_by_view(half_space)]).cpu().numpy()
    points = gbuffer.points.permute(1, 2, 0).cpu().numpy()
    aside, shown = (points - origin) @ along, (gbuffer.depth.cpu().numpy() > 0) & (arriving(light, points)[1] > 0)
    assert seen[shown & (aside > 0.1)].max() < 1e-6 and seen[shown & (aside < -0.1)].min() > 1 - 1e-6
    assert len(set(views)) == len(views) and len(views) >= (1 if light is SPOT else 6)


def test_the_nearest_caster_shades_and_an_empty_one_does_not(device):
    def at(depth):
        return view_by_view(lambda view: None if depth is None else torch.full(view.shape, depth, device=device))

    gbuffer, lamp = surfaces(device), BULB.changed(range=100)
    near, far = (visibility(gbuffer, lamp, [at(depth)]) for depth in (2.0, 5.0))
    assert near.mean() < far.mean() < 1 and visibility(gbuffer, lamp, [at(None)]).min() > 1 - 1e-6
    for depths in ((2.0, 5.0), (5.0, None, 2.0), (None, 2.0)):
        assert visibility(gbuffer, lamp, [at(depth) for depth in depths]).equal(near)


def test_a_lamp_glares_by_the_share_of_its_bulb_that_shows(device):
    lamp, zeros = Point(position=(6, 2, 3), intensity=0.004, range=0.1), torch.zeros(HEIGHT, WIDTH, device=device)
    depth = zeros.clone()
    depth[:, :13] = 1
    gbuffer = replace(surfaces(device), sky=zeros, depth=depth)
    found = tone.to_linear(shade(gbuffer, Lighting(recorded=0), [lamp], []))[..., 0].cpu()
    radius = math.hypot(0.08 * 200 / 5, 0.7)
    squared = ((np.indices((HEIGHT, WIDTH)).T - (9, 13)).T ** 2).sum(axis=0) / radius**2
    radiance = 0.004 / (radius * 5 / 200) ** 2
    glow = np.exp(-2.5 * squared) + 0.004 * (1 - squared / 14**2) ** 2 / (1 + squared) ** 1.25
    np.testing.assert_allclose(found, 4 / 7 * glow * radiance / (1 + 0.004 * radiance), rtol=1e-3)


def bumpy_plane():
    nearness = 0.2 + 0.002 * np.arange(WIDTH) + np.random.default_rng(0).normal(0, 0.004, (HEIGHT, WIDTH))
    nearness[5:9, 8:20] /= 2
    return nearness


def test_the_bilateral_filter_follows_its_formula(device):
    smooth = bumpy_plane()
    for step in (8, 4, 2, 1):
        if step > 1:
            ends = np.r_[-1, np.zeros(2 * max(step, 4) - 1), 1]
            slopes = sum(np.abs(ndimage.correlate1d(smooth, ends, axis, mode="nearest")) for axis in (0, 1))
            edges = smooth * (4 * TOLERANCE * (slopes * 200 / (len(ends) - 1) + smooth) + 0.01).clip(max=0.12)
        for image, edge in ((smooth, edges), (smooth.T, edges.T)):
            pull = (image[: -2 * step] + image[2 * step :]) / 2 - image[step:-step]
            image[step:-step] += 0.6 * pull * (1 - (pull / edge[step:-step]) ** 2).clip(min=0) ** 2
    found = bilateral(torch.tensor(bumpy_plane()).float().to(device), CAMERA, TOLERANCE)
    np.testing.assert_allclose(found.cpu(), smooth, atol=1e-6)


def test_normals_take_the_gentler_slope(device):
    nearness, slopes = bumpy_plane(), []
    for image in (nearness, nearness.T):
        steps = np.pad(np.diff(image), ((0, 0), (1, 1)), mode="edge")
        slopes.append(200 * np.where(np.abs(steps[:, :-1]) > np.abs(steps[:, 1:]), steps[:, 1:], steps[:, :-1]))
    across, down, rays = slopes[0], slopes[1].T, CAMERA.lens.rays()
    normals = -np.stack([across, down, nearness - across * rays[..., 0] - down * rays[..., 1]])
    found = from_depth(torch.tensor(nearness).float().to(device), CAMERA)
    np.testing.assert_allclose(found.cpu(), normals / np.linalg.norm(normals, axis=0), atol=1e-4)
