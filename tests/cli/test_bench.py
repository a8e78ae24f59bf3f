"""What the benchmark counts and reports. How long anything takes is not tested."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from splatad_ns.benchmark import suite
from splatad_ns.benchmark.measures import attribute
from splatad_ns.benchmark.street import street
from splatad_ns.benchmark.workloads import cloud_cases, lit_case, stepping
from splatad_ns.kernels.profiling import profiled
from splatad_ns.training.presets import preset

QUICK = ("--device", "cpu", "--shrink", 16, "--repeats", 1, "--gaussians", 3000)
FORWARD = {"cull", "project", "bin", "blend"}


def test_every_workload_is_reported_by_stage_with_floors_and_baselines(splatad):
    text = splatad("bench", *QUICK, "--json", "out/bench.json")
    results = json.loads(Path("out/bench.json").read_text())
    cases = {case["name"]: case for case in results["cases"]}
    both = FORWARD | {"blend backward", "project backward"}
    step = both | {"decode", "decode backward", "loss", "loss backward", "optimise"}
    expected = {"cloud": FORWARD, "cloud and backward": both, "street camera": FORWARD | {"decode"}}
    expected |= {"street lidar": FORWARD | {"rays", "decode"}, "street splats": FORWARD}
    expected |= {"street splats and backward": both, "step on an image": step, "step on a sweep": step}
    expected |= {"street lit": set()}
    floored = {n: {k for k, stage in case["stages"].items() if stage["floor_seconds"]} for n, case in cases.items()}
    assert floored == expected
    for name, case in cases.items():
        assert name in text and case["pairs"] > 0 and case["contributions_per_ray"] > 1
        assert case["units"] == pytest.approx(case["seconds"] / results["machine"]["unit_seconds"])
    assert set(cases["cloud"]["baselines"]) == set(cases["street lidar"]["baselines"]) == {"one thread", "scalar"}
    lit = cases["street lit"]
    assert f"A lit frame costs {lit['seconds'] / lit['baselines']['unlit']:.2f} times" in text


def test_the_cases_before_a_fault_are_in_the_file(splatad, monkeypatch):
    monkeypatch.setattr(suite, "street", lambda *arguments: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        splatad("bench", *QUICK, "--json", "bench.json", "--preset", "paper")
    results = json.loads(Path("bench.json").read_text())
    assert [case["name"] for case in results["cases"]] == ["cloud", "cloud and backward"]
    assert results["preset"] == "paper"


def test_work_goes_to_the_innermost_range_and_its_gradient_to_that_ranges_backward_pass():
    """Each event is given a GPU time of its own, so that the sums show which were counted."""
    microseconds = {"aten::sin": 1, "aten::exp": 10, "aten::tanh": 100, "aten::sum": 1000}
    microseconds |= {"SinBackward0": 2, "ExpBackward0": 20, "TanhBackward0": 200, "SumBackward0": 2000}
    with torch.profiler.profile() as profile:
        with profiled("project"):
            x = torch.ones(3, requires_grad=True).sin()
            with profiled("blend"):
                x = x.exp()
                torch.ones(3).neg()  # it takes the next sequence number, and makes no node
            x = x.tanh()
        x.sum().backward()
    for event in profile.events():
        event.use_device = "cuda"
        event.append_kernel("kernel", 0, microseconds.get(event.name, 0))
    found = {stage: round(1e6 * seconds) for stage, seconds in attribute(profile.events(), on_gpu=True).items()}
    forward = {"project": 101, "blend": 10, "other": 1000}
    assert found == forward | {f"{stage} backward": 2 * taken for stage, taken in forward.items()}


def test_outside_a_profile_a_range_calls_no_operator(monkeypatch):
    monkeypatch.delattr(torch.profiler, "record_function")
    assert profiled("blend")(lambda: "rendered")() == "rendered"


def test_the_street_is_trained_with_the_settings_of_ns_train_splatad_or_the_papers():
    scene, log = street(3000, shrink=16)
    assert scene.config == preset("default").scene
    assert {"clipped", "deformation"} <= set(stepping(scene, replace(log, sweeps=()), 0)())
    scene, log = street(3000, 16, "paper")
    assert not {"clipped", "deformation"} & set(stepping(scene, replace(log, sweeps=()), 0, "paper")())


def test_the_lit_street_drives_on_so_that_its_headlights_need_new_shadow_maps():
    case = lit_case(*street(3000, shrink=16))
    first, second, unlit = case.run(), case.run(), case.unlit()
    assert np.array_equal(first.depth, unlit.depth) and not np.array_equal(first.depth, second.depth)
    assert np.abs(first.rgb.astype(int) - unlit.rgb).mean() > 5


def test_the_cloud_is_seeded_and_about_94_gaussians_reach_a_pixel():
    first, again = (next(cloud_cases(torch.device("cpu"), shrink=2)) for _ in range(2))
    assert torch.equal(first.run()[0], again.run()[0])
    assert first.work.contributions_per_ray == pytest.approx(94, rel=0.08)


def test_gsplat_is_given_the_same_call_in_both_its_modes():
    cpu = torch.device("cpu")
    calls, case = [], next(cloud_cases(cpu, shrink=16))
    seconds = suite.seconds_with_gsplat(case, lambda *args, **options: calls.append((args, options)), cpu, 1)
    assert seconds > 0 and {options["packed"] for _, options in calls} == {True, False}
    assert torch.equal(case.run_with(lambda *args, **_: args[0]), calls[0][0][0])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--gaussians", 10**9), "--gaussians must be"),
        (("--workloads",), "at least one"),
        (("--repeats", 0), "--repeats must be"),
        (("--shrink", 17), "--shrink from"),
        (("--json", "."), "directory"),
    ],
)
def test_bad_flags_are_refused_before_any_work(splatad, monkeypatch, flags, message):
    monkeypatch.delattr(suite, "run_suite")
    with pytest.raises(SystemExit, match=message):
        splatad("bench", *flags)
