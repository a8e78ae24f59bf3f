"""A view's rays, its projection and its culling agree, for a lens that is neither centred nor square."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from splatad_ns.lighting.frustum import Frustum
from splatad_ns.sensors import Pinhole
from splatad_ns.simulation import pose

VIEW = Frustum.of(Pinhole(12, 8, 10.0, 14.0, 4.0, 5.5), pose(3, -2, 1, 0.4, -0.7, 1.1))


@pytest.mark.parametrize("parallel", [False, True])
def test_each_ray_falls_on_its_own_pixel_at_its_depth(parallel):
    view = replace(VIEW, parallel=parallel)
    rays = view.rays("cpu")
    x, y, z = view.local_tensor(rays.points(5 / rays.forward).flatten(1))
    columns, rows = view.lens.project(x, y, 1 if parallel else z)
    np.testing.assert_allclose(torch.stack([rows, columns]), np.indices(view.shape).reshape(2, -1) + 0.5, atol=1e-4)
    np.testing.assert_allclose(z, 5, atol=1e-5)


def test_a_point_touches_the_view_only_if_it_falls_in_the_image():
    points = np.random.default_rng(0).normal(VIEW.position, 5, (2000, 3))
    x, y, z = VIEW.local(points).T
    shown = (z > VIEW.near) & VIEW.lens.contains(*VIEW.lens.project(x, y, z))
    assert shown.sum() > 30
    np.testing.assert_array_equal(VIEW.touches(points, np.zeros(len(points))), shown)
