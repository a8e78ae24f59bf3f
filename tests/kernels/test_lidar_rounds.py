"""The CUDA lidar's warps take a ray's hits 32 at a time. Lists that are built by hand reach the edges of that."""

import numpy as np
import pytest
import torch

from splatad_ns.kernels import ops
from splatad_ns.kernels.arguments import CENTRE, CONIC, CUTOFF, OPACITY, SPLAT_FLOATS, TRANSMITTANCE

pytestmark = pytest.mark.parametrize("backend", ["cuda-emulated", pytest.param("cuda", marks=pytest.mark.gpu)])

RANGE, MEDIAN = 10, 2
"""Columns of a `Splat` and of `Sums`."""


def blend_lists(lists, device, tile_rays=64, channels=1):
    """Each list of alphas goes to a tile with one ray; a splat with an alpha of 0 lies off that ray. Splats have their
    places as ranges. Returns the features, the sums, the stops, and the gradient of the features' sum."""
    tiles, alphas = len(lists), torch.tensor(np.concatenate(lists), dtype=torch.float32)
    splats = torch.zeros(len(alphas), SPLAT_FLOATS["Lidar"])
    splats[:, CENTRE], splats[:, CONIC] = (alphas == 0).float()[:, None], torch.tensor([100.0, 0, 100])
    splats[:, OPACITY], splats[:, CUTOFF] = alphas.where(alphas > 0, 1), 6
    splats[:, RANGE] = torch.cat([torch.arange(len(one)) for one in lists])
    ray_ids = torch.full((tiles, tile_rays), -1, dtype=torch.int32)
    ray_ids[range(tiles), torch.arange(tiles) * 37 % tile_rays] = torch.arange(tiles, dtype=torch.int32)
    arrays = [torch.zeros(tiles, tile_rays, 4), ray_ids, torch.zeros(2 + tiles, 8), torch.zeros(1)]
    numbers = [float({"rows": 1, "columns": tiles}.get(name, 0)) for name in ops.VIEW_NUMBERS]
    view = "Lidar", [array.to(device) for array in arrays], numbers

    members = torch.arange(len(alphas), dtype=torch.int32)
    offsets = torch.tensor(np.cumsum([0, *map(len, lists)]), dtype=torch.int32)
    # Binning may leave pairs beyond the last list.
    inputs = [splats, torch.ones(len(alphas), channels), members[:, None].repeat(1, 2), offsets, members.repeat(2)]
    inputs = [*(array.to(device) for array in inputs), None, None]
    blended, sums, stops = ops.blend_forward(*view, inputs, tiles)
    _, v_features = ops.blend_backward(*view, inputs, [sums, stops, torch.ones_like(blended), torch.zeros_like(sums)])
    return [array.cpu().numpy() for array in (blended, sums, stops, v_features)]


def sparse(length, places, alpha=0.05):
    alphas = np.zeros(length)
    alphas[list(places)] = alpha
    return alphas


@pytest.mark.parametrize(("tile_rays", "channels"), [(64, 1), (64, 7), (64, 12), (256, 16)])
def test_each_hit_is_blended_once_and_in_order(tile_rays, channels, device):
    rng = np.random.default_rng(0)
    lists = [np.full(length, 0.005) for length in (0, 32, 0, 0, 1, 31, 33, 64, 2, 1100, 0)]
    lists += [sparse(4000, [0, 3999]), sparse(2100, []), sparse(3000, range(2500, 2540)), np.zeros(0)]
    lists += [np.r_[np.full(hits, 0.05), 0.999, 0.999, 0.5, 0.5] for hits in (0, 30, 31, 32, 33, 63, 64)]  # they stop
    lists += [rng.uniform(0.01, 0.2, 2500) * (rng.random(2500) < share) for share in (0.003, 0.03, 0.3)]
    blended, sums, stops, v_features = blend_lists(lists, device, tile_rays, channels)

    all_weights = []
    for ray, alphas in enumerate(lists):
        transmittance = np.cumprod(np.r_[1, 1 - alphas])
        stop = np.count_nonzero(transmittance[1:] > 1e-4)
        all_weights.append(alphas * transmittance[:-1] * (np.arange(len(alphas)) < stop))
        assert stops[ray] == stop
        assert sums[ray, TRANSMITTANCE] == pytest.approx(transmittance[stop], rel=1e-3)
        assert sums[ray, MEDIAN] == np.argmax(np.r_[transmittance[1:], 1] <= 0.5)
        np.testing.assert_allclose(blended[ray], all_weights[-1].sum(), rtol=1e-3)
    np.testing.assert_allclose(v_features, np.tile(np.concatenate(all_weights)[:, None], channels), rtol=1e-3)


def test_a_transmittance_within_rounding_of_a_half_gives_one_median(device):
    """None would leave 0, and two their sum."""
    rng = np.random.default_rng(0)
    counts = rng.integers(3, 40, 300)
    shares = [rng.uniform(0.5, 1, count) for count in counts]
    _, sums, _, _ = blend_lists([np.r_[1 - 0.5 ** (share / share.sum()), 0.3, 0.3] for share in shares], device)
    assert set(sums[:, MEDIAN] - counts) == {-1, 0}
