"""Boxes, voxels, planes, clusters and angles."""

import math

import numpy as np
import pytest
from layouts import drawn
from properties import for_all

from splatad_ns.geometry import cluster_labels, fit_planes, grouped, in_box, to_parent, voxel_downsample, voxel_keys
from splatad_ns.geometry.angles import azimuths_of, mean_angle, radii_of, wrapped
from splatad_ns.geometry.boxes import CORNERS
from splatad_ns.geometry.neighbourhoods import nearest


def test_a_box_holds_its_corners_and_padding_adds_to_each_side():
    size = (4, 2, 1)
    assert in_box(CORNERS * size, size).all() and not in_box(1.01 * CORNERS * size, size).any()
    points = np.array([[-2.4, 0, 0], [2.6, 0, 0], [0, 1.1, 0]])
    assert in_box(points, size, (0.5, 0, 0)).tolist() == [True, False, False]


@for_all(drawn.seeds)
def test_points_share_a_key_only_if_they_share_a_voxel_and_keys_sort_as_voxels_do(rng):
    points = rng.uniform(-1, 1, (200, 3))
    ranks = np.unique(np.floor(points / 0.4), axis=0, return_inverse=True)[1].ravel()
    np.testing.assert_array_equal(np.unique(voxel_keys(points, 0.4), return_inverse=True)[1], ranks)


@pytest.mark.parametrize("origin", [(0, 0, 0), (4e5, 5e6, 80)])
def test_downsampling_keeps_the_first_point_of_each_voxel_also_in_map_coordinates(origin):
    points = np.array([[1.5, 0, 0], [0, 0, 0], [0.4, 0.4, 0.4], [1.2, 0, 0], [0, 1.1, 0]]) + origin
    first, voxels = voxel_downsample(points, 1.0)
    assert first[voxels].tolist() == [0, 1, 1, 0, 4]


@for_all(drawn.poses())
def test_a_flat_patch_gives_its_centre_normal_and_variances(world_from_patch):
    patch = to_parent(world_from_patch, np.array([[-2.0, -1, 0], [-2, 1, 0], [2, -1, 0], [2, 1, 0]]))
    (centre,), (variances,), (axes,) = fit_planes(patch[None])
    np.testing.assert_allclose(centre, world_from_patch[:3, 3], atol=1e-9)
    np.testing.assert_allclose(variances, [0, 1, 4], atol=1e-9)
    assert abs(axes[:, 0] @ world_from_patch[:3, 2]) == pytest.approx(1)


def test_a_chain_of_near_points_is_one_cluster():
    points = np.outer([0, 10, 0.9, 1.8, 10.5, 30], [1, 0, 0])
    assert [rows.tolist() for rows in grouped(cluster_labels(points, 1.0))] == [[0, 2, 3], [1, 4], [5]]
    assert nearest(points, 1.0, 2)[[0, 1, 5]].tolist() == [[2, -1], [4, -1], [-1, -1]]
    assert grouped(np.empty(0, int)) == []


def test_angles_are_counter_clockwise_from_x_and_average_across_the_seam():
    points = np.array([[0, 2, 7], [-3, -3, 0]])
    assert azimuths_of(points) == pytest.approx([math.pi / 2, -0.75 * math.pi])
    assert radii_of(points) == pytest.approx([2, math.sqrt(18)])
    assert wrapped(np.radians([190, -190, 725])) == pytest.approx(np.radians([-170, 170, 5]))
    assert mean_angle(np.radians([170, -160])) == pytest.approx(math.radians(-175))
