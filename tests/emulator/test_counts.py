import pytest
import torch

import emulator
from emulator.lanes import count_sweep
from splatad_ns.benchmark.street import street
from splatad_ns.benchmark.workloads import cloud_cases

pytestmark = pytest.mark.skipif(not emulator.available(), reason="needs the emulator")


def test_the_backward_pass_adds_once_for_a_warp_and_not_for_each_pixel():
    with emulator.emulated():
        _, case = cloud_cases(torch.device("cpu"), shrink=16)
        with emulator.counted() as counts:
            case.run()
    blends = case.work.contributions_per_ray * case.work.rays
    assert counts["blend_forward"]["atomics"] == 0
    assert 0 < counts["blend_backward"]["atomics"] < 1.5 * blends  # each blend has 12 gradients
    assert counts["blend_backward"]["barriers"] == counts["blend_forward"]["barriers"] > 0


def test_a_lidars_warps_are_full_and_evenly_loaded():
    sweep = count_sweep(*street(30_000, shrink=8))
    for name in ("blend_rays_forward", "blend_rays_backward"):
        kernel = sweep.kernels[name]
        assert 12 <= sweep.blends / kernel.rounds <= 32
        assert 1 <= kernel.busiest_over_mean <= 2 and 1 <= kernel.most_rounds_over_mean <= 2
    assert sweep.kernels["find_hits"].operations == -(-sweep.pairs // 32) * 64  # a vote for 32 pairs and a ray
    assert sweep.kernels["find_hits"].busiest_over_mean < 1.01
