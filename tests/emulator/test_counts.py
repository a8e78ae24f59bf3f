import pytest
import torch

import emulator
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
