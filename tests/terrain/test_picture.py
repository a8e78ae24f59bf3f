"""The village in a camera."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from lighting_scores import visibility

from splatad_ns.kernels.packets import Template
from splatad_ns.lighting.lights import Directional, Point, Spot
from splatad_ns.lighting.settings import Lighting
from splatad_ns.lighting.shading import shade
from splatad_ns.simulation import pose
from splatad_ns.terrain.picture import NEAR, History, TerrainLayer, render
from splatad_ns.terrain.tour import Lens, Route, open_walk
from terrain import village

LENS, EYE = Lens(96, 54), np.array([-10.0, -2.0, 101.4])


def albedo_and_templates(placed, camera):
    """A G-buffer with one sample for each pixel, and the template that each shows."""
    traced = placed.trace(*camera.rays("cpu")[:2], near=NEAR, spread=camera.lens.pixel_angle)
    return TerrainLayer(placed, recorded=0, samples=1).gbuffer(camera), traced.templates


@pytest.mark.parametrize(("step", "turn"), [(0.2, 1), (0, 50), (0, 180), (15, 0)], ids=str)
def test_the_last_frame_never_changes_the_picture(step, turn, placed):
    history, camera = History(), LENS.at(EYE + np.array([step, 0, 0]), -50 + turn)
    render(placed, LENS.at(EYE, -50), history=history)
    assert torch.equal(render(placed, camera, history=history), render(placed, camera))


def test_the_last_frame_alone_halves_the_marching(placed):
    history, camera = History(), Lens(240, 136, 40).at((0.2, -21, 107), 90)
    TerrainLayer(placed, 0, 1, history).gbuffer(replace(camera, position=(0.1, -21, 107)))
    options = {"near": NEAR, "spread": camera.lens.pixel_angle, "occlusion": False}
    plain, culled = (
        placed.trace(*camera.rays("cpu")[:2], guesses=g, **options) for g in (None, history.guesses(camera))
    )
    assert culled.steps.sum() < 0.5 * plain.steps.sum()


@pytest.mark.parametrize(
    "light",
    [
        Directional(azimuth_deg=70, elevation_deg=35),
        Point(position=(2, 16, 112), range=200),
        Spot(position=(2, 45, 125), yaw_deg=-90, pitch_deg=35, width_deg=100, range=200),
    ],
    ids=lambda light: light.type,
)
@pytest.mark.parametrize("moved", [np.eye(4), pose(30, -20, 5, yaw=2)], ids=["in place", "moved"])
def test_the_shared_shadow_maps_agree_with_rays_to_the_light(light, moved, placed):
    placed, light = replace(placed, terrain_from_world=np.linalg.inv(moved)), light.carried(moved)
    camera = Lens(160, 90).at(moved[:3] @ (0, -25, 125, 1), 90 + np.degrees(np.arctan2(moved[1, 0], moved[0, 0])), 40)
    gbuffer, templates = albedo_and_templates(placed, camera)
    land = torch.isin(templates, torch.arange(Template.DECK))
    points = (gbuffer.points + 0.2 * gbuffer.normals)[:, land].T.numpy()
    towards = np.array(light.towards_light) + 0 * points if light.type == "directional" else light.position - points
    blocked = village.cast(placed, points, towards, girth=0.1).distances[0] > 0
    assert 0.05 < blocked.float().mean() < 0.6
    assert ((visibility(gbuffer, light, [placed.caster])[land] < 0.5) == blocked).float().mean() > 0.96


def test_at_night_a_lamp_lights_the_road_and_the_day_leaves_no_shadows(placed):
    camera, lamp = LENS.at(EYE, 0, 15), {"type": "point", "position": (-4, -2, 103), "range": 12}
    day, dark, lit = (
        render(placed, camera, lighting=each and Lighting.model_validate(each))
        for each in (None, "night", {"preset": "night", "lights": [lamp]})
    )
    assert dark.mean() < 0.15 * day.mean() and lit[27:33, 40:56].mean() > 6 * dark[27:33, 40:56].mean()
    other_sun = replace(placed, daylight=replace(placed.daylight, sun=Directional(azimuth_deg=10, elevation_deg=20)))
    assert torch.equal(*(TerrainLayer(each, 0).gbuffer(camera).colour for each in (placed, other_sun)))
    assert not torch.equal(*(TerrainLayer(each).gbuffer(camera).colour for each in (placed, other_sun)))


def test_each_template_has_a_gloss_of_its_own(placed):
    """The lighting's own material serves only where the G-buffer has none."""
    gbuffer, templates = albedo_and_templates(placed, LENS.at((-19, -24, 104), 90, 25))
    water = templates == Template.WATER
    sun, lighting = Directional(azimuth_deg=90, elevation_deg=25), Lighting(recorded=0)
    own, missing, unknown = (
        shade(replace(gbuffer, material=material), lighting, [sun], [])
        for material in (gbuffer.material, None, torch.nan * gbuffer.material)
    )
    assert own[water].max() > 0.99 > 0.6 > missing[water].max()
    assert torch.allclose(missing, unknown, atol=1e-5)


def test_a_slow_pan_over_leaves_and_grass_hardly_flickers(placed):
    def flicker(samples):
        """A third of a pixel a frame. What moves smoothly has next to no second difference."""
        frames = torch.stack([render(placed, LENS.at(EYE, -50 + 0.3 * i, -10), samples=samples) for i in range(3)])
        return 255 * frames.diff(n=2, dim=0).abs().mean()

    assert flicker(2) < min(0.5 * flicker(1), 3)


def test_what_is_beyond_the_view_distance_has_faded_into_the_sky(placed):
    near, camera = replace(placed, view_distance=15), LENS.at(EYE, 20)
    gbuffer = TerrainLayer(near).gbuffer(camera)
    rays = gbuffer.camera.rays("cpu")
    distances, sky = gbuffer.depth / rays.forward, near.daylight.sky(rays.directions[2]).permute(1, 2, 0)
    last = distances > 14.9
    assert distances.max() <= 15.001 and last.any()
    assert (gbuffer.colour - sky)[last].abs().max() < 0.03


def test_a_route_keeps_its_height_and_pace_and_looks_ahead(placed):
    cameras = list(
        Route.through(placed, np.array([[-20.0, 0], [0, 2], [0, 2], [20, -15]]), eye=2).cameras(LENS, 0.5, None, 0)
    )
    positions, ahead = np.array([c.position for c in cameras]), np.array([c.axes[2] for c in cameras])
    assert np.abs(positions[:, 2] - village.ground(*positions.T[:2]) - 2).max() < 0.15
    assert np.abs(np.diff(positions, axis=0)[:, :2] - 0.5 * ahead[1:, :2]).max() < 0.02
    assert np.linalg.norm(positions[-1, :2] - (20, -15)) < 0.5


def test_the_default_walk_is_long_clear_and_starts_on_the_road(placed):
    start, end = open_walk(placed)
    assert abs(start[1]) < 4 and (length := np.linalg.norm(end - start)) > 25
    assert (
        village.cast(placed, [(*start, village.ground(*start) + 1.7)], (*(end - start), 0), far=length).distances == 0
    )


def test_a_route_passes_over_a_place_that_all_but_repeats_the_last(placed):
    plain, repeated = (Route.through(placed, np.array([(-9.0, 0), (9, 0), *more])) for more in ([], [(9, 1e-15)]))
    assert np.array_equal(plain.positions, repeated.positions)
