"""A user's own drive, from `--data` to its scores."""

import math
import shutil
from dataclasses import replace

import pytest
from own_rig import Rig, street

from splatad_ns.drive.selection import select
from splatad_ns.evaluation.report import IMAGE_METRICS, SWEEP_METRICS

IMAGE, SWEEP = set(IMAGE_METRICS) - {"lpips"}, set(SWEEP_METRICS)


def parked(folder):
    rig = Rig(folder, street(speed=0))
    rig.json["poses"] = rig.json["poses"][:1]
    return rig


def patchy(folder):
    rig = Rig(folder)
    (folder / rig.camera["images"][1]["file"]).unlink()
    rig.json["poses"] = [pose for pose in rig.json["poses"] if pose["time"] < 0.21]
    rig.camera["distortion"] = {"model": "pinhole", "coefficients": [0.2, 0, 0, 0]}
    return rig


@pytest.mark.parametrize(
    ("make", "metrics", "notes"),
    [
        (lambda folder: Rig(folder, select(street(), ["top"])), SWEEP, ["no images to score"]),
        (lambda folder: Rig(folder, replace(select(street(), ["front"]), tracks=())), IMAGE, ["no sweeps to score"]),
        (lambda folder: Rig(folder, select(street(), last_frame=0)), IMAGE | SWEEP, ["training captures are scored"]),
        (parked, IMAGE | SWEEP, []),
        (patchy, IMAGE | SWEEP, ["front lacks 1 of its 4 files", "no poses for some frames"]),
    ],
    ids=["lidar only", "one camera and no boxes", "one frame", "parked", "missing frames and short poses"],
)
def test_a_partial_log_trains_and_is_scored(ns, tmp_path, capsys, make, metrics, notes):
    path = make(tmp_path / "rig").save()
    results = ns.score(ns.train(tmp_path, steps=8, drive=["--data", path.parent]))["results"]
    assert set(results) == metrics and all(map(math.isfinite, results.values()))
    said = capsys.readouterr().out
    assert all(note in said for note in notes)


@pytest.mark.parametrize("way", [[], ["drive-data"]])
def test_a_sequence_is_asked_for_chosen_and_stored(ns, tmp_path, way):
    rig = Rig(tmp_path / "all" / "monday", select(street(), ["front"], last_frame=0))
    shutil.copytree(rig.folder, tmp_path / "all" / "tuesday")
    data = [*way, "--data", tmp_path / "all"]
    assert "--sequence: monday, tuesday" in ns.refusal(lambda: ns.train(tmp_path, drive=data))
    run = ns.train(tmp_path, drive=[*data, "--sequence", "tues"])
    shutil.rmtree(rig.folder / "camera_front")
    assert "psnr" in ns.score(run)["results"]


def test_a_damaged_held_out_image_or_a_wrong_clock_stops_the_run_before_it_starts(ns, tmp_path):
    rig = Rig(tmp_path / "rig")
    path = rig.folder / rig.camera["images"].pop()["file"].replace("3.png", "1.png")
    whole = path.read_bytes()
    path.write_bytes(whole[:-50])
    assert f"{path} cannot be read" in ns.refusal(lambda: ns.train(tmp_path, drive=["--data", rig.save()]))
    path.write_bytes(whole)
    for entry in rig.every_dated():
        entry["time"] *= 1e9
    assert "Check the unit of its times" in ns.refusal(lambda: ns.train(tmp_path, drive=["--data", rig.save()]))
    assert not (tmp_path / "drive").exists()
