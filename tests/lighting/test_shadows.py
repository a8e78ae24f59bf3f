"""Shadow maps of the yard's splats, against its true shadows."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
import yard as truth
from lighting_scores import frame_at
from stage import stage
from yard import LENS, seen_by, true_shadow

from splatad_ns.lighting.casters import SplatCaster
from splatad_ns.lighting.frustum import Frustum
from splatad_ns.lighting.lights import Directional, Point, Spot
from splatad_ns.lighting.shadows import CachedCaster, view_by_view
from splatad_ns.sensors import Pinhole
from splatad_ns.simulation import Simulator

SUN = Directional(azimuth_deg=100, elevation_deg=40)
LIGHTS = {
    "sun": SUN,
    "sun overhead": Directional(elevation_deg=90),
    "point": Point(position=(8.5, 2, 0.5)),
    "spot": Spot(position=(8.5, 2, 0.5), yaw_deg=-90, pitch_deg=45, width_deg=100),
    "wide spot": Spot(position=(8.5, 2, 0.5), yaw_deg=-90, pitch_deg=45, width_deg=150),
}
VIEW = Frustum.of(Pinhole.centred(10, 10, 200), np.eye(4))


def overlap(seen, light, roof=truth.ROOF):
    ours, true = (seen < 0.5) & truth.ground(roof)[1], true_shadow(light, roof)
    assert true.sum() > 300
    return (ours & true).sum() / (ours | true).sum()


@pytest.mark.parametrize("light", LIGHTS.values(), ids=LIGHTS)
def test_a_shadow_lies_where_it_should_and_has_a_soft_edge(yard, light):
    seen = seen_by(yard, light)
    assert overlap(seen, light) > 0.85
    rim = true_shadow(light, margin=0.2) & ~true_shadow(light, margin=-0.2)
    assert ((seen > 0.1) & (seen < 0.9) & rim).sum() > 10 and seen[true_shadow(light, margin=-0.3)].max() < 0.01


@pytest.mark.parametrize(
    "light",
    [SUN, Directional(azimuth_deg=180, elevation_deg=4), Point(position=(2, 0, -2.3))],
    ids=["high", "low", "lamp"],
)
def test_the_ground_and_the_wall_do_not_shade_themselves(yard, light):
    seen = seen_by(yard.remove_actor("7"), light)
    assert seen[truth.ground()[1] | truth.wall()[1]].min() > 0.99


def test_the_static_world_casts_shadows_too(yard):
    points, shown = truth.ground()
    seen = seen_by(yard.remove_actor("7"), Directional(azimuth_deg=0, elevation_deg=45))
    edge = truth.WALL - 4.5
    assert (
        seen[shown & (points[..., 0] > edge + 0.3)].max()
        < 0.01
        < 0.99
        < seen[shown & (points[..., 0] < edge - 0.4)].min()
    )


@pytest.fixture
def static_renders(monkeypatch):
    """The view of each shadow map that is rendered of the static world."""
    views, render = [], SplatCaster.__call__

    def counted(caster, batch):
        if caster.gaussians.body_ids is None:
            views.extend(batch)
        return render(caster, batch)

    monkeypatch.setattr(SplatCaster, "__call__", counted)
    return views


@pytest.mark.parametrize("light", [SUN, LIGHTS["point"]], ids=["sun", "point"])
def test_an_actors_shadow_moves_with_it_and_nothing_else_is_rendered_twice(static_renders, light):
    simulator = truth.yard(roof_speed=1.0)
    for time in (0.2, 1.6):
        assert overlap(seen_by(simulator, light, time), light, truth.roof_at(time, 1.0)) > 0.85
    assert seen_by(simulator.remove_actor("7"), light)[truth.ground()[1]].min() > 0.99
    assert set(Counter(static_renders).values()) == {1}


def test_threads_get_the_pictures_that_one_does_and_share_one_shadow_cache(static_renders):
    scene, lighting = truth.yard(roof_speed=1.0).scene, {"preset": "dusk", "lights": [LIGHTS["point"]]}
    camera, times = LENS.with_lens(LENS.lens.binned(4)), [0.2, 0.2, 1.0, 1.0, 1.6, 1.6]
    alone, shared = (Simulator(scene).with_lighting(lighting) for _ in range(2))
    expected = [alone.render_camera(camera, time).rgb for time in times]
    needed = Counter(static_renders)
    assert len(needed) > 3 and (expected[0] != expected[-1]).any()

    frame_at(shared, camera, 1.0).casters()  # from Python 3.12, threads could each make a first, empty cache
    static_renders.clear()
    with ThreadPoolExecutor(len(times)) as threads:
        found = list(threads.map(lambda time: shared.render_camera(camera, time).rgb, times))
    np.testing.assert_array_equal(found, expected)
    assert Counter(static_renders) == needed

    static_renders.clear()
    np.testing.assert_array_equal([shared.render_camera(camera, time).rgb for time in times], expected)
    assert not static_renders


@pytest.mark.parametrize(("count", "expected"), [(1, 1), (4, 0)])
def test_one_vague_gaussian_casts_no_shadow_and_several_do(count, expected):
    blobs = Simulator(stage([(8, 0, 6 + k) for k in range(count)], 0.3))
    (caster,), view = frame_at(blobs, LENS, 1.0).casters(), replace(VIEW, position=(8, 0, 0))
    assert caster([view])[0].isinf().float().mean() == expected


def test_the_maps_longest_unused_make_room():
    rendered, (a, b, c) = [], (replace(VIEW, position=(x, 0, 0)) for x in range(3))
    kept = CachedCaster(view_by_view(lambda view: rendered.append(view) or torch.zeros(10, 10)), most_bytes=800)
    for view in (a, b, a, c, a, b):
        kept([view])
    assert rendered == [a, b, c, b]


def test_a_cached_map_does_not_keep_its_batch_alive():
    views = [replace(VIEW, position=(x, 0, 0)) for x in (0, 1, 2, 0)]
    kept = CachedCaster(lambda batch: torch.arange(len(batch) * 100.0).view(-1, 10, 10).unbind(), most_bytes=800)
    depths = kept(views)
    assert [depth[0, 0] for depth in depths] == [0, 100, 200, 0]
    assert {depth.untyped_storage().nbytes() for depth in depths} == {400}


def test_a_shadow_takes_its_own_light_from_the_picture_and_no_other(yard):
    def lit(*lights):
        return yard.with_lighting({"recorded": 0, "ambient": 0.1, "lights": lights}).render_camera(LENS, 1.0).rgb

    shaded, dark, bright = lit(SUN), lit(), lit(SUN.changed(shadows=False))
    inside, outside = true_shadow(SUN, margin=-0.3), truth.ground()[1] & ~true_shadow(SUN, margin=0.3)
    assert (shaded[inside] == dark[inside]).all() and (bright[inside] > dark[inside] + 40).all()
    assert np.abs(shaded[outside].astype(int) - bright[outside]).max() <= 1
