import itertools
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from stage import LIDAR, photograph

from splatad_ns.drive.log import SweepCapture
from splatad_ns.evaluation.scoring import score_image, score_sweep
from splatad_ns.kernels import profiling
from splatad_ns.scene.scene import RenderedSweep
from splatad_ns.sensors import Sweep


def score_four_rays(scene, monkeypatch, true_ranges, drop_logits):
    """Forwards, left, backwards and right. The render has ranges of 11, 22, 34 and 5 m, and intensities of 0.5."""
    zeros, azimuths = np.zeros(4, np.float32), np.radians([0, 90, 180, -90], dtype=np.float32)
    true_ranges = np.float32(true_ranges)
    intensities = np.float32([0.5, 0.8, 0.1, 0.5]) * (true_ranges > 0)
    truth = Sweep(azimuths, zeros, zeros, zeros, np.zeros(4, np.int16), true_ranges, intensities)
    ranges, drops = torch.tensor([11.0, 22, 34, 5]), torch.tensor(drop_logits)
    render = RenderedSweep(ranges, ranges + 9, torch.full((4,), 0.5), drops, drops <= 0, 0 * ranges, 0 * ranges)
    monkeypatch.setattr(scene, "render_lidar", lambda *_: render)
    return score_sweep(scene, SweepCapture(LIDAR, 7, 1.0, lambda: truth))


@pytest.fixture
def half_second_renders(monkeypatch):
    monkeypatch.setattr(profiling, "time", SimpleNamespace(perf_counter=itertools.count(0, 0.5).__next__))


def test_a_sweeps_metrics(scene, monkeypatch, half_second_renders):
    scored = score_four_rays(scene, monkeypatch, true_ranges=[10, 20, 30, 0], drop_logits=[-1.0, 0, 1, -1])
    assert scored.render.ranges.tolist() == [11, 22, 0, 5]
    # The render has (11, 0), (0, 22) and (0, −5). The truth has (10, 0), (0, 20) and (−30, 0).
    assert scored.metrics == pytest.approx(
        {
            "depth_median_l2": 4,  # of 1, 4 and 16: a wrongly dropped ray keeps its range
            "intensity_rmse": np.sqrt((0 + 0.09 + 0.16) / 3),
            "ray_drop_accuracy": 2 / 4,
            "chamfer_distance": ((1 + 4 + 125) + (1 + 4 + 925)) / 3,
            "phantom_returns": 0,
            "megarays_per_sec": 4 / 0.5 / 1e6,
        },
        rel=1e-5,
    )


@pytest.mark.parametrize(
    ("true_ranges", "logit", "missing"),
    [
        ([10, 20, 30, 0], 1.0, {"chamfer_distance"}),
        ([0, 0, 0, 0], -1.0, {"chamfer_distance", "depth_median_l2", "intensity_rmse"}),
    ],
)
def test_an_empty_cloud_leaves_metrics_out_and_names_them(scene, monkeypatch, true_ranges, logit, missing):
    with pytest.warns(UserWarning, match="frame 7 of top") as caught:
        metrics = score_four_rays(scene, monkeypatch, true_ranges, [logit] * 4).metrics
    assert not missing & set(metrics) and len(metrics) == 6 - len(missing)
    assert all(any(name in str(warning.message) for warning in caught) for name in missing)


def test_a_lidar_without_intensities_gets_no_score_for_them(scene, captures):
    dark = replace(sweep := captures[3].load(), intensities=0 * sweep.intensities)
    with pytest.warns(UserWarning, match="top: it recorded no intensities"):
        metrics = score_sweep(scene, replace(captures[3], load=lambda: dark)).metrics
    assert "intensity_rmse" not in metrics and "depth_median_l2" in metrics


def test_an_image_is_scored_from_its_own_time_and_corrections(scene, captures, half_second_renders):
    scene.rig.capture_poses.data[1, 1] = 0.5
    scored = score_image(scene, captures[1])
    expected = photograph(scene, 0.2, frame=1).rgb.detach()
    assert torch.equal(scored.render.rgb, expected) and not torch.equal(expected, photograph(scene, 0.2).rgb)
    assert scored.metrics["psnr"] == pytest.approx(-10 * np.log10(np.mean((expected.numpy() - 100 / 255) ** 2)))
    assert scored.metrics["megapixels_per_sec"] == pytest.approx(96 * 64 / 0.5 / 1e6)
