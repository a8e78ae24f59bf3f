"""What the kernels do only to be fast changes no result."""

import numpy as np
import pytest
import torch

from kernels.rendering import Oracle, on_device, relative_errors, render
from kernels.scenes import camera_scene, lidar_scene, rigid, sweep
from splatad_ns.geometry.motion import Motion
from splatad_ns.kernels import ops, rasterization
from splatad_ns.kernels.pipeline import CHUNK, Bodies, Gaussians, blend, bound_chunks, project
from splatad_ns.kernels.rays import _sorting, tile_rays
from splatad_ns.kernels.views import camera_view, lidar_view

RAYS = ("azimuths", "elevations", "times", "heights")


def view_of(sensor, device, size=None):
    if sensor == "camera":
        matrix = torch.tensor([[60.0, 0, 25], [0, 70, 30], [0, 0, 1]], device=device)
        return camera_view(matrix, 64, 48, readout_time=0.06, readout_direction="left_to_right", near_plane=0.5)
    rays = sweep(turns=-1.0 if sensor == "lidar" else 0.2)
    tiles = tile_rays(*(torch.tensor(rays[name]).float().to(device) for name in RAYS), rays["spin_rate"], size)
    return lidar_view(tiles, divergence=(3e-3, 1.5e-3), far_plane=30.0)


def clusters(seed, device, chunks=60):
    """Tight clusters of every size all around a fast sensor, on three bodies, of which one is absent."""
    rng = np.random.default_rng(seed)
    count = chunks * CHUNK - 7

    def by_chunk(values):
        return values.repeat(CHUNK, axis=0)[:count]

    spreads, sizes = (by_chunk(np.exp(rng.uniform(-5, 0, (chunks, 1)))) for _ in range(2))
    means = by_chunk(rng.normal(0, 12, (chunks, 3))) + spreads * rng.normal(size=(count, 3))
    scales = np.log(sizes) + rng.uniform(-2, 0, (count, 3))
    arrays = (means, rng.normal(size=(count, 4)), scales, rng.normal(2, 3, count), rng.uniform(size=(count, 3)))
    ids = by_chunk(rng.choice(3, chunks, p=[0.6, 0.3, 0.1]))
    ids[CHUNK // 2 : CHUNK] = 1 - ids[0] % 2
    motion = (np.stack([rigid(rng) for _ in range(3)]), rng.normal(0, 20, (3, 3)), rng.normal(0, 1, (3, 3)))
    arrays, motion = ([torch.tensor(x, dtype=torch.float32, device=device) for x in part] for part in (arrays, motion))
    cloud = Gaussians(*arrays, body_ids=torch.tensor(ids, dtype=torch.int32, device=device), raw=True)
    return cloud, Bodies(Motion.moving(*motion), torch.arange(3, device=device) != 2)


def bounded(cloud):
    return Gaussians(**vars(cloud) | {"chunks": bound_chunks(cloud.means, cloud.scales, cloud.body_ids)})


@pytest.mark.parametrize("sensor", ["camera", "lidar", "sector"])
def test_skipping_chunks_loses_no_gaussian(sensor, device, backend):
    for seed in range(3 if backend == "cuda-emulated" else 40):
        (cloud, bodies), view = clusters(seed, device), view_of(sensor, device)
        cloud.means[3 * CHUNK], cloud.scales[5 * CHUNK] = torch.nan, torch.inf
        assert torch.equal(project(bounded(cloud), bodies, view).ids, project(cloud, bodies, view).ids)


@pytest.mark.parametrize("sensor", ["camera", "lidar", "sector"])
def test_chunks_out_of_sight_are_not_read(sensor, device):
    """After the bounds are taken, every Gaussian becomes one that shows. Those in skipped chunks stay hidden."""
    (cloud, bodies), view = clusters(0, device), view_of(sensor, device)
    cloud.body_ids.zero_()
    cloud = bounded(cloud)
    shown = project(cloud, bodies, view).ids[:, 0].long()
    for array in (cloud.means, cloud.quats, cloud.scales, cloud.opacities):
        array[:] = array[shown[0]].clone()
    read = (project(cloud, bodies, view).ids[:, 0] // CHUNK).unique()
    assert len((shown // CHUNK).unique()) <= len(read) < 0.7 * len(cloud.chunks)


def test_a_lidars_tiles_may_have_either_size(device):
    cloud, bodies = clusters(0, device, chunks=12)
    views = (view_of("lidar", device, size) for size in (64, 256))
    small, large = (vars(blend(project(cloud, bodies, view), cloud.features, view)) for view in views)
    assert large["alpha"].any()
    torch.testing.assert_close(small, large, rtol=1e-4, atol=1e-5)


def test_wide_tile_numbers_give_the_lists_of_narrow_ones(device, monkeypatch):
    scene = on_device(camera_scene(), device)
    narrow = render(scene)
    monkeypatch.setattr(ops, "MOST_NARROW_TILES", 0)
    assert not any(relative_errors(render(scene), narrow).values())


def test_splats_over_many_tiles_match_the_reference(assert_matches):
    assert_matches(Oracle(camera_scene(40, width=150, height=115, sizes=(0.02, 4.0), opacity=(0.05, 0.6))))


@pytest.mark.parametrize(("make_scene", "name"), [(camera_scene, "colors"), (lidar_scene, "features")])
def test_features_may_start_anywhere_in_memory(make_scene, name, device):
    scene = on_device(make_scene(channels=4), device)
    shifted = torch.cat([scene[name].new_zeros(1), scene[name].flatten()])[1:].view_as(scene[name])
    assert shifted.data_ptr() % 16
    assert torch.equal(render(scene | {name: shifted})["features"], render(scene)["features"])


def radii(conics):
    """Three standard deviations along the longer axis, in whole pixels, with gsplat's floor on the root."""
    xx, xy, yy = conics.detach().unbind(dim=1)
    determinant = 1 / (xx * yy - xy * xy)
    half_trace = 0.5 * (xx + yy) * determinant
    longest = half_trace + (half_trace**2 - determinant).clamp(min=0.01).sqrt()
    return (3 * longest.sqrt()).ceil().nan_to_num(0).clamp(max=2**30).int()


def test_the_kernels_radii_are_those_of_the_conics(device):
    meta = rasterization(**on_device(camera_scene(500), device))[2]
    assert (meta["radii"] - radii(meta["conics"])).abs().float().mean() < 0.01


@pytest.mark.parametrize(("count", "group"), [(64, 16), (192, 64), (30, 10), (6000, 3000), (70_000, 70_000), (1, 1)])
def test_the_cpu_sorts_rays_as_pytorch_does(count, group):
    generator = torch.Generator().manual_seed(0)
    keys = torch.randn(count, generator=generator) * torch.randn(count, generator=generator).mul(5).exp()
    keys[::3] = keys[0].item()
    expected = keys.view(-1, group).argsort(dim=1, stable=True) + torch.arange(0, count, group)[:, None]
    assert torch.equal(_sorting(keys, group), expected.flatten())
