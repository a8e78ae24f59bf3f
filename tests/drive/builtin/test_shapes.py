"""The ray caster against closed forms, on a stage high above the street."""

from dataclasses import replace

import numpy as np
import pytest

from splatad_ns.drive.builtin import World, cast_rays, tracing
from splatad_ns.drive.builtin.hits import trace
from splatad_ns.drive.builtin.models import Part, boxed_actor
from splatad_ns.drive.builtin.patterns import Axis
from splatad_ns.drive.builtin.poses import level_pose
from splatad_ns.drive.builtin.shapes import Kind, Shape, tabulate
from splatad_ns.drive.builtin.world import pose_world
from splatad_ns.geometry import Trajectory

ALOFT = np.array([0.0, 0.0, 500.0])
WHITE = (1.0, 1.0, 1.0)
BOX = Shape(Kind.BOX, (10, 0, 0), (1, 2, 3), WHITE)
BALL = Shape(Kind.BALL, (10, 0, 0), (2, 2, 2), WHITE)
ROD = replace(BALL, kind=Kind.ROD)
WEDGE = Shape(Kind.WEDGE, (10, 0, 0), (2, 2, 0.75), WHITE, top=(0.0, 1.0))


def world_of(*shapes):
    path = Trajectory(np.array([-1.0, 1.0]), level_pose([0, 0], 0, ALOFT[2]))
    return World(0, (boxed_actor("thing", "thing", (Part(tabulate(shapes)),), path),))


@pytest.mark.parametrize(
    ("shape", "offset", "distance", "normal"),
    [
        (BOX, (1.9, -2.9), 9, (-1, 0, 0)),
        (BALL, (0, 1.2), 8.4, (-0.8, 0, 0.6)),
        (ROD, (1.2, 1.9), 8.4, (-0.8, 0.6, 0)),
        (replace(ROD, axis=0), (1.2, 1.2), 8, (-1, 0, 0)),
        (replace(ROD, axis=1), (1.9, -1.2), 8.4, (-0.8, 0, -0.6)),
        (WEDGE, (1, 0), 9, (-0.6, 0, 0.8)),
        (replace(BOX, lean=2.25), (0, 1), 9.75, (-0.8, 0, 0.6)),
        (Shape(Kind.ROD, (150, 0, 0), (0.05, 0.05, 3), WHITE), (0.03, 0), 149.96, (-0.8, 0.6, 0)),
    ],
)
def test_distance_and_normal_match_the_closed_form(shape, offset, distance, normal):
    stage = pose_world(world_of(shape), ALOFT, np.zeros(1))
    rays = tracing.Rays(np.float32([0, *offset])[:, None], np.float32([1, 0, 0])[:, None], np.zeros(1, int))
    hits = trace(stage, rays)
    assert hits.distances == pytest.approx([distance], abs=1e-4)
    assert hits.normals[:, 0] == pytest.approx(normal, abs=2e-3)


@pytest.mark.parametrize(
    ("shape", "offset"), [(BOX, (2.1, 0)), (BALL, (1.5, 1.5)), (ROD, (0, 2.1)), (replace(WEDGE, top=(1, 0)), (1.1, 0))]
)
def test_a_ray_just_outside_misses(shape, offset):
    assert cast_rays(world_of(shape), ALOFT + np.array([0, *offset]), np.array([1.0, 0, 0]), 0.0) == np.inf


def test_the_nearest_shape_ahead_wins():
    world = world_of(BOX, replace(BALL, centre=(5, 0, 0)), replace(BOX, centre=(-20, 0, 0)))
    distances = cast_rays(world, ALOFT, np.array([[3.0, 0, 0], [-1, 0, 0], [0, 0, 1]]), 0.0)
    assert distances == pytest.approx([3, 19, np.inf])


def test_culling_loses_no_hit(monkeypatch):
    rng = np.random.default_rng(0)
    origins, directions = rng.uniform((-30, -4, 0.5), (30, 4, 5), (400, 3)), rng.normal(size=(400, 3))
    culled = cast_rays(World(3), origins, directions, 0.0)
    monkeypatch.setattr(
        tracing,
        "_candidates",
        lambda stage, packed: np.indices((packed.moments.shape[1], len(stage.shapes))).reshape(2, -1),
    )
    assert np.isfinite(culled).mean() > 0.6
    np.testing.assert_array_equal(culled, cast_rays(World(3), origins, directions, 0.0))


@pytest.mark.parametrize("blur", [0.01, 0.3, 5.0])
def test_stripes_are_averaged_over_the_footprint(blur):
    at = np.linspace(-20, 20, 101, dtype=np.float32)
    samples = at[:, None] + blur * np.linspace(-0.5, 0.5, 4001)
    expected = ((samples - 0.2) % 0.7 < 0.25).mean(1)
    assert Axis(at, np.full_like(at, blur)).stripes(0.7, 0.2, 0.25) == pytest.approx(expected, abs=3e-3)
