from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from rich.console import Console

from splatad_ns.evaluation import scoring
from splatad_ns.evaluation.pictures import CAPTION_HEIGHT, WIDTH
from splatad_ns.evaluation.report import evaluate, stem_of, table
from splatad_ns.evaluation.scoring import score
from splatad_ns.kernels import profiling


def test_the_metrics_are_means_over_captures(scene, captures, monkeypatch):
    monkeypatch.setattr(scoring, "lpips", lambda rgb, truth, mask: {"lpips": float(truth.mean())})
    means = evaluate(scene, captures, perceptual=True)
    assert list(means) == [
        *("psnr", "ssim", "lpips", "megapixels_per_sec", "depth_median_l2", "intensity_rmse"),
        *("ray_drop_accuracy", "chamfer_distance", "phantom_returns", "megarays_per_sec"),
    ]
    assert means["psnr"] == pytest.approx(np.mean([score(scene, each).metrics["psnr"] for each in captures[:3]]))
    assert means["depth_median_l2"] == score(scene, captures[3]).metrics["depth_median_l2"]
    assert means["lpips"] == pytest.approx((0 + 100 + 250) / 3 / 255)


def test_a_missing_sensors_metrics_are_left_out_with_a_message(scene, captures):
    with pytest.warns(UserWarning, match="chamfer_distance.*no sweeps"):
        assert set(evaluate(scene, captures[:3])) == {"psnr", "ssim", "megapixels_per_sec"}


def test_pictures_of_each_capture_and_an_overview_of_the_middle_ones(scene, captures, tmp_path):
    evaluate(scene, captures, pictures=tmp_path / "new")
    names = sorted(path.stem for path in (tmp_path / "new").iterdir())
    assert names == ["front_000000", "front_000001", "front_000002", "overview", "top_000005"]
    overview, sweep = (np.array(Image.open(tmp_path / "new" / f"{name}.png")) for name in names[3:])
    image_height = CAPTION_HEIGHT + WIDTH * 64 // 96
    assert (overview[CAPTION_HEIGHT:image_height, -WIDTH:] == 100).all()
    np.testing.assert_array_equal(overview[image_height:], sweep)


def test_a_sensors_name_stays_one_file_name(captures):
    capture = replace(captures[0], sensor=replace(captures[0].sensor, name="../rig/front"))
    assert stem_of(capture) == "..%2Frig%2Ffront_000000"


def test_the_table_shows_values_and_what_is_left_out():
    console = Console(width=100)
    with console.capture() as capture:
        console.print(table({"psnr": 23.456, "depth_median_l2": 0.0012}))
    rows = {line.split()[0]: line for line in capture.get().splitlines() if line.strip()}
    assert "23.46" in rows["psnr"] and "0.001200" in rows["depth_median_l2"] and "left out" in rows["lpips"]


def test_what_a_first_render_sets_up_is_not_counted_as_rendering(scene, captures, monkeypatch):
    """On this clock, the first render of each kind takes a minute and later ones a millisecond."""
    clock, started = [0.0], set()

    def ticking(name, render):
        def timed(*arguments):
            clock[0] += 1e-3 if name in started else 60
            started.add(name)
            return render(*arguments)

        return timed

    for name in ("render_camera", "render_lidar"):
        monkeypatch.setattr(scene, name, ticking(name, getattr(scene, name)))
    monkeypatch.setattr(profiling, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    means = evaluate(scene, captures)
    assert means["megapixels_per_sec"] == pytest.approx(96 * 64 / 1e3)
    assert means["megarays_per_sec"] == pytest.approx(len(captures[-1].load().ranges) / 1e3)
