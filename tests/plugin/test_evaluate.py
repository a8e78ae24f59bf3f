"""`splatad evaluate`, on a run that `ns-train` made."""

import json

import pytest

from splatad_ns.cli.evaluate import evaluate
from splatad_ns.errors import InputError
from splatad_ns.evaluation import frechet
from splatad_ns.evaluation.page import tables
from splatad_ns.scene.file import load_scene


def test_the_novel_view_scores_are_those_of_ns_eval_with_more_beside_them(ns, run, monkeypatch, capsys):
    monkeypatch.setattr(frechet, "dinov2", lambda *_: lambda pixels: pixels[::7, ::12].ravel() / 255)
    evaluate(run / "config.yml", extrapolation=True)
    results, said = json.loads((run / "evaluation/evaluation.json").read_text()), capsys.readouterr().out
    novel, reconstruction = results["protocols"].values()
    expected = {k: v for k, v in ns.score(run)["results"].items() if "per_sec" not in k}
    assert {name: novel["all"][name] for name in expected} == pytest.approx(expected)
    assert list(novel["sensors"]) == ["front", "front_left", "top"] and "psnr" not in novel["sensors"]["top"]
    assert [{row["frame"] for row in each["captures"]} for each in (novel, reconstruction)] == [{1, 3}, {0, 2}]
    assert (
        5 < novel["labels"]["car"]["psnr"] != novel["all"]["psnr"] and len(results["extrapolation"]["distances"]) == 6
    )
    assert "too few" in said and "lpips is left out" in said and len(list(tables(results))) == 3

    page = (run / "evaluation/report.html").read_text("utf8")
    worst = min((row for row in novel["captures"] if "psnr" in row), key=lambda row: row["psnr"])
    assert (
        page.split("The worst images")[1]
        .split("<figcaption>")[1]
        .startswith(f"{worst['sensor']}, frame {worst['frame']}")
    )
    assert page.startswith("<!doctype html>") and "actors_rotated</figcaption>" in page
    with pytest.raises(InputError, match="not an empty folder"):
        evaluate(run)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace("frames: 4", "frames: 6"), "the data holds other ones"),
        (lambda text: "a: [", "is damaged"),
        (lambda text: "a: 1", "is not of a SplatAD run"),
    ],
)
def test_other_data_or_a_broken_config_is_refused(run, change, message):
    (run / "config.yml").write_text(change((run / "config.yml").read_text()))
    with pytest.raises(InputError, match=message):
        evaluate(run)
    assert not (run / "evaluation").exists()


def test_a_left_out_camera_and_left_out_rings_are_scored_on_validation_frames(ns, tmp_path):
    flags = ["sensors front top", "hold-out-rings True", "validation True"]
    words = [word for flag in flags for word in f"--pipeline.datamanager.{flag}".split()]
    run = ns.train(tmp_path, *words, drive=[*ns.drive, "--frames", 8], steps=20)
    assert len(load_scene(run / "scene.safetensors").recording.lidars[0].elevations) == 4
    evaluate(run, reconstruction=False, left_out=True)
    protocols = json.loads((run / "evaluation/evaluation.json").read_text())["protocols"]
    scored = {name: [(row["sensor"], row["frame"]) for row in each["captures"]] for name, each in protocols.items()}
    assert scored == {
        "validation": [("front", 4), ("top", 4)],
        "left_out": [("front_left", 4), ("top (left-out rings)", 4)],
    }
    assert protocols["left_out"]["all"]["psnr"] > 10 and protocols["left_out"]["all"]["chamfer_distance"] > 0


def test_a_run_that_left_nothing_out_has_no_such_scores(run):
    with pytest.raises(InputError, match="nothing to score"):
        evaluate(run, left_out=True)


def test_a_run_on_shrunken_and_masked_images_is_evaluated_at_that_size(ns, tmp_path, monkeypatch):
    run = ns.train(tmp_path, "--pipeline.datamanager.downscale-factor", 2, drive=[*ns.drive, "--fisheye", "True"])
    monkeypatch.setattr(frechet, "dinov2", lambda *_: lambda pixels: pixels.reshape(-1, 3).mean(axis=0) / 255)
    evaluate(run, extrapolation=True)
    results = json.loads((run / "evaluation/evaluation.json").read_text())
    assert "fisheye" in results["protocols"]["novel_view"]["sensors"] and results["extrapolation"]["distances"]
