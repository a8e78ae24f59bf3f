"""What is built from the village's scan, against the village."""

import numpy as np
import pytest
import torch

from splatad_ns.kernels.packets import KIND, POSITION, Template
from splatad_ns.terrain.build.build import build_terrain
from splatad_ns.terrain.placed import Placed
from terrain import village
from terrain.village import cast, from_above

X, Y = np.random.default_rng(1).uniform((-29, -23), (29, 23), (6000, 2)).T


def built(tmp_path, points, **options):
    return Placed(build_terrain([village.write(tmp_path / "scan.las", points)], **options))


@pytest.mark.parametrize(("spacing", "error"), [(0.5, 0.02), (1.0, 0.02), (2.0, 0.04)])
def test_the_ground_is_closed_and_true_also_under_what_hid_it(spacing, error, tile):
    errors = np.abs(
        Placed(build_terrain([tile], spacing=spacing)).ground_at(np.column_stack([X, Y])) - village.ground(X, Y)
    )
    assert np.median(errors) < error and errors.max() < 0.5


def test_each_thing_has_its_template_and_its_colour(placed):
    expected = village.LANDMARKS | {tuple(village.POND): Template.WATER}
    assert from_above(placed, *np.transpose(list(expected)))[1].tolist() == list(expected.values())
    red, green, blue = from_above(placed, [-14, 10, 6], [12, -18, 1.5])[2].T
    assert red[0] > 4 * green[0] and green[1] > 2 * max(red[1], blue[1]) and red[2] > 10 * green[2]


def test_roofs_are_planes_that_end_at_the_outline(placed):
    heights, templates, _ = from_above(placed, X, Y)
    along, across = np.abs(village.in_house(X, Y))
    beyond = np.maximum(along - village.HOUSE_HALF[0], across - village.HOUSE_HALF[1])
    house, hall = beyond < -0.4, village.in_hall(X, Y, -0.5)
    assert (templates[house | hall] == Template.ROOF).all()
    assert not (templates[(beyond > 0.5) & ~village.in_hall(X, Y, 0.6)] == Template.ROOF).any()
    assert np.percentile(np.abs(heights - (village.RIDGE - 0.5 * across))[house], 80) < 0.06
    assert np.abs(heights[hall] - village.HALL_TOP).max() < 0.03


def test_a_house_has_four_straight_walls_without_a_gap(placed):
    angles, heights = np.meshgrid(np.linspace(0, 2 * np.pi, 500), np.linspace(100.3, 106, 8))
    outward = np.column_stack([np.cos(angles.ravel()), np.sin(angles.ravel()), 0 * angles.ravel()])
    origins = np.column_stack([np.tile(village.HOUSE, (len(outward), 1)), heights.ravel()]) + 9.5 * outward
    traced = cast(placed, origins, -outward)
    assert (traced.templates == Template.WALL).all()
    along, across = np.abs(village.in_house(*(origins - outward * traced.distances.numpy().T).T[:2]))
    assert np.abs(np.maximum(along - village.HOUSE_HALF[0], across - village.HOUSE_HALF[1]) + 0.3).max() < 0.35
    facings = torch.atan2(traced.normals[1], traced.normals[0]).numpy() - village.HOUSE_YAW
    assert np.abs((np.degrees(facings) + 45) % 90 - 45).max() < 3


def test_adjoining_houses_keep_their_own_heights(tmp_path):
    positions, classes, colours = village.scan()
    taller = (classes == 6) & (positions[:, 0] > 16)
    positions[taller, 2] += 3
    heights, templates, _ = from_above(built(tmp_path, (positions, classes, colours)), x := np.arange(8, 23, 0.1), 10)
    assert (templates == Template.ROOF).all()
    assert np.abs(heights - village.HALL_TOP - 3 * (x > 16))[np.abs(x - 16) > 0.6].max() < 0.05


def test_a_tree_has_a_trunk_under_a_leafy_crown_and_a_hedge_has_none(placed):
    def seen_from_the_south(middle, height, half):
        x = middle + np.linspace(-half, half, 200)
        return cast(placed, np.column_stack([x, 0 * x - 23, 0 * x + height]), (0, 1, 0), far=16).templates[0].numpy()

    below, crown, hedge = (
        seen_from_the_south(0, 101, 3),
        seen_from_the_south(0, 107, 2.5),
        seen_from_the_south(18, 101.5, 4),
    )
    assert set(below) == {-1, Template.WOOD} and 0.02 < (below == Template.WOOD).mean() < 0.12
    assert (crown == Template.TREE).mean() > 0.9
    assert (hedge == Template.BUSH).mean() > 0.8 and Template.WOOD not in hedge
    assert from_above(placed, np.linspace(-1, 1, 50), -14)[0].max() == pytest.approx(
        village.TREE[2] + village.CROWN, abs=0.6
    )


@pytest.mark.parametrize("known", [(2, 9), ()], ids=["only the ground", "nothing"])
def test_unclassified_points_get_their_templates_from_height_and_shape(known, tmp_path):
    positions, classes, colours = village.scan()
    placed = built(tmp_path, (positions, np.where(np.isin(classes, known), classes, 1).astype(np.uint8), colours))
    assert from_above(placed, *np.transpose(list(village.LANDMARKS)))[1].tolist() == list(village.LANDMARKS.values())
    assert (from_above(placed, np.linspace(-2, 2, 40), -14)[1] == Template.TREE).mean() > 0.8
    assert (from_above(placed, np.linspace(15, 21, 40), -10)[1] == Template.BUSH).mean() > 0.5
    assert np.median(np.abs(placed.ground_at(np.column_stack([X, Y])) - village.ground(X, Y))) < 0.03


def test_a_bridge_has_no_walls_and_a_pole_stands(tmp_path):
    positions, classes, _ = village.scan()
    classes[village.in_hall(*positions.T[:2])] = 17
    pole = np.column_stack([np.full((8, 2), (25.3, -20.3)), 101.5 + np.arange(8)])
    placed = built(tmp_path, (np.vstack([positions, pole]), np.append(classes, np.ones(8, np.uint8)), None))
    assert from_above(placed, [20, 25.3], [10, -20.3])[1].tolist() == [Template.DECK, Template.POLE]
    assert cast(placed, [(12, 4, 104)], (0, 1, 0)).distances.item() == 0


def test_neighbours_are_near_and_chunks_are_compact(placed):
    packets = placed.terrain.packets
    positions, linked = packets.records[:, POSITION], packets.neighbours >= 0
    spokes = (positions[packets.neighbours.long()] - positions[:, None]).norm(dim=2)
    foliage = torch.isin(packets.records[:, KIND], torch.tensor([Template.TREE, Template.BUSH]))
    assert spokes[foliage][linked[foliage]].max() <= 1.91 and linked[foliage].sum(dim=1).median() == 8
    low, high = packets.boxes[len(packets.boxes) // 2 :][: len(packets.spheres) // 8].split(3, dim=1)
    assert (high - low)[:, :2].amax(dim=1).median() < 5


@pytest.mark.parametrize("count", [1, 2, 9, 40])
@pytest.mark.parametrize("class_", [1, 2, 5, 6, 9])
@pytest.mark.filterwarnings("ignore:Only")
def test_a_handful_of_points_still_gives_ground(count, class_, tmp_path):
    positions = np.random.default_rng(count).uniform(0, 6, (count, 3))
    terrain = built(tmp_path, (positions, np.full(count, class_, np.uint8), None)).terrain
    assert terrain.packets.records.isfinite().all() and (terrain.drawn[:, KIND] <= Template.WATER).any()
