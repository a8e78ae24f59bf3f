import json
import re
import shutil
import unicodedata
from dataclasses import replace
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from own_rig import Rig, street
from PIL import Image
from same_drive import assert_same_captures, assert_same_images, assert_same_returns, assert_same_tracks

from splatad_ns.drive.drive_json.document import matrices
from splatad_ns.drive.drive_json.schema import DriveEntry, Pose
from splatad_ns.drive.drive_json.writer import schema_text, write_drive
from splatad_ns.drive.log import LogError
from splatad_ns.drive.parser import recognise

DOCS = Path(__file__).parents[3] / "docs"


def assert_same_drive(found, truth, metres=1e-6):
    assert_same_captures(found, truth, metres=metres)
    assert_same_images(found, truth)
    assert_same_returns(found, truth)
    assert_same_tracks(found, truth, metres=10 * metres)


def test_an_exported_log_comes_back_with_the_same_rays_and_poses(rig):
    found, truth = recognise(rig.folder).read(), rig.truth
    assert (found.name, found.origin) == (truth.name, truth.origin)
    assert_same_drive(found, truth, metres=1e-12)
    np.testing.assert_array_equal(found.ego.times, truth.ego.times)
    np.testing.assert_allclose(found.ego.world_from_body, truth.ego.world_from_body, rtol=0, atol=1e-12)
    for name, value in vars(truth.lidars[0]).items():
        assert getattr(found.lidars[0], name) == (value if name == "name" else pytest.approx(value, abs=1e-12))
    for ours, theirs in zip(found.sweeps, truth.sweeps, strict=True):
        assert not theirs.load().returned.all()
        for name, values in vars(theirs.load()).items():
            np.testing.assert_allclose(getattr(ours.load(), name), values, rtol=1e-6, atol=1e-6, err_msg=name)


def test_masks_and_awkward_names_are_exported_inside_the_folder(tmp_path):
    log, mask = street(), np.arange(28 * 48).reshape(28, 48) % 5 > 0
    camera = replace(log.cameras[0], name='../a/b "é"')
    log = replace(log, cameras=(camera,), images=tuple(replace(i, sensor=camera, mask=mask) for i in log.images[:2]))
    found = Rig(tmp_path / "out", log).read()
    assert found.cameras[0].name == camera.name and (found.images[1].mask == mask).all()
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_long_names_are_exported_apart(tmp_path):
    log = street()
    cameras = {camera: replace(camera, name="前" * 79 + str(n)) for n, camera in enumerate(log.cameras)}
    images = tuple(replace(image, sensor=cameras[image.sensor]) for image in log.images)
    log = replace(log, name="n" * 200, cameras=tuple(cameras.values()), images=images)
    assert_same_images(found := Rig(tmp_path, log).read(), log)
    assert found.name == "n" * 80


@pytest.mark.parametrize("returned", [True, False])
def test_a_sweep_whose_returns_or_dropped_rays_are_of_one_firing_comes_back(tmp_path, returned):
    whole = (capture := street().sweeps[0]).load()
    sweep = replace(whole, ranges=np.float32(9) * ((whole.times == whole.times[0]) == returned))
    (found,) = Rig(tmp_path, replace(street(), sweeps=(replace(capture, load=lambda: sweep),))).read().sweeps
    np.testing.assert_array_equal(found.load().returned, sweep.returned)
    np.testing.assert_array_equal(found.load().times, sweep.times)


def test_an_export_overwrites_nothing(rig):
    with pytest.raises(LogError, match="not an empty folder"):
        write_drive(rig.truth, rig.folder)


def test_the_published_schema_is_current_and_accepts_the_export_and_the_manual_s_example(rig):
    assert (DOCS / "drive.schema.json").read_text() == schema_text()
    example = json.loads(re.search(r"```json\n(.*?)```", (DOCS / "own-rig.md").read_text(), re.DOTALL)[1])
    for drive in (rig.json, example):
        jsonschema.validate(drive, json.loads(schema_text()))
        DriveEntry.model_validate(drive)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(example | {"camera": []}, json.loads(schema_text()))


def test_the_manual_names_every_key():
    definitions = json.loads(schema_text())
    keys = {key for each in (definitions, *definitions["$defs"].values()) for key in each["properties"]}
    manual = (DOCS / "own-rig.md").read_text()
    assert [key for key in sorted(keys) if f"`{key}`" not in manual] == []


def test_nanoseconds_since_1970_and_map_coordinates_lose_nothing(rig):
    origin = rig.json.pop("origin")
    rig.json["time_unit"] = "ns"
    for entry in rig.every_dated():
        entry["time"] = origin["time_ns"] + round(entry["time"] * 1e9)
    for pose in rig.every_world_pose():
        pose["position"] = np.add(pose["position"], origin["position"]).tolist()
    found = rig.read()
    assert_same_captures(found, rig.truth, seconds=1e-9, metres=1e-7)
    assert_same_drive(found, rig.truth)
    assert np.abs(found.ego.world_from_body).max() < 100


def test_a_pose_may_be_either_quaternion_or_a_matrix(rig):
    for index, pose in enumerate(rig.json["poses"]):
        (matrix,) = matrices([Pose(position=pose["position"], quaternion_wxyz=pose["quaternion_wxyz"])])
        w, x, y, z = pose.pop("quaternion_wxyz")
        if index % 3:
            del pose["position"]
        pose |= [{"quaternion_xyzw": [x, y, z, w]}, {"matrix": matrix.tolist()}, {"matrix": matrix[:3].tolist()}][
            index % 3
        ]
    assert_same_drive(rig.read(), rig.truth)


def test_order_repeated_poses_windows_habits_and_strays_change_nothing(rig):
    rig.json["poses"] = rig.json["poses"][::-1] + rig.json["poses"][:2]
    rig.camera["images"].reverse()
    for entry in [*rig.camera["images"], *rig.lidar["sweeps"]]:
        path = rig.folder / entry["file"]
        path.rename(path.with_name(unicodedata.normalize("NFD", f"é {path.stem}{path.suffix.upper()}")))
        entry["file"] = f"{path.parent.name}\\é {path.name}"
        del entry["frame"]
    (rig.folder / ".DS_Store").write_bytes(b"\0")
    rig.path.unlink()
    rig.path.with_suffix(".JSON").write_text(
        json.dumps(rig.json, indent=2, ensure_ascii=False), "utf-8-sig", newline="\r\n"
    )
    assert_same_drive(recognise(rig.folder).read(), rig.truth)


def test_several_drives_are_listed(rig):
    shutil.copytree(rig.folder, rig.folder.with_name("other"))
    with pytest.raises(LogError, match=re.escape(f"--sequence: {rig.folder.name}, other")):
        recognise(rig.folder.parent).read()
    assert recognise(rig.folder.parent, "oth").read().name == rig.truth.name


def test_missing_files_and_frames_beyond_the_poses_are_left_out_and_reported(rig):
    (rig.folder / rig.lidar["sweeps"][1]["file"]).unlink()
    rig.json["poses"] = [pose for pose in rig.json["poses"] if pose["time"] < 0.21]
    with pytest.warns(UserWarning) as caught:
        assert [sweep.frame for sweep in rig.read().sweeps] == [0, 2]
    assert "top lacks 1 of its 4 files, such as" in str(caught[0].message)
    assert "(1 of front, 1 of front_left, 1 of top)" in str(caught[1].message)


def rename(entry, old, new):
    entry[new] = entry.pop(old)


MIRROR, TRANSPOSED = np.eye(4)[[1, 0, 2, 3]].tolist(), [*np.eye(4)[:3].tolist(), [1, 0, 2, 1]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda r: rename(r.camera, "readout_time", "readout_tiem"),
            "cameras[0].readout_tiem is not a known key. Did you mean readout_time?",
        ),
        (lambda r: rename(r.json, "poses", "Poses"), "Poses is not a known key. Did you mean poses?"),
        (lambda r: rename(r.json["poses"][1], "quaternion_wxyz", "quaternion"), "Did you mean quaternion_"),
        (lambda r: r.camera.pop("fx"), "cameras[0].fx is missing"),
        (lambda r: r.lidar.pop("ego_from_sensor"), "lidars[0].ego_from_sensor is missing"),
        (lambda r: r.camera.update(fx="1,5"), 'cameras[0].fx is "1,5": input should be a valid number'),
        (
            lambda r: r.json["poses"][2].update(position=[0, np.nan, 0]),
            "poses[2].position[1] is NaN: input should be a finite",
        ),
        (lambda r: r.json["poses"][2].update(time=np.nan), "poses[2].time is NaN: input should be a finite number"),
        (
            lambda r: r.json["poses"][2].update(quaternion_wxyz=[0, 0, 0, 0]),
            "poses[2]: the quaternion has the length 0",
        ),
        (
            lambda r: r.json["poses"][5].update(time=r.json["poses"][0]["time"]),
            "poses 1 and 6 differ, but have the same time",
        ),
        (lambda r: r.camera.update(ego_from_sensor={"matrix": MIRROR}), "the matrix mirrors"),
        (lambda r: r.camera.update(ego_from_sensor={"matrix": TRANSPOSED}), "may be transposed"),
        (lambda r: r.camera.update(ego_from_sensor={"position": [0, 0, 0]}), "give position with quaternion_wxyz"),
        (lambda r: r.camera["images"][1].update(time=0), "000001.png of front have the same time"),
        (lambda r: r.camera["images"][1].update(time=0.25), "are frames 2 and 1"),
        (lambda r: r.camera.update(name="top"), "two sensors are named 'top'"),
        (lambda r: r.camera.update(width=96), "000000.png is 48×28, but drive.json gives front 96×28"),
        (lambda r: r.camera.update(width=16000, height=16000), "the limit is 67,108,864 pixels"),
        (lambda r: r.camera.update(images=[{"file": "a", "time": 0}] * 100_001), "at most 100000 items"),
        (lambda r: r.camera.update(distortion={"model": "fisheye", "coefficients": [0] * 5}), "takes 4 coefficients"),
        (lambda r: r.camera.update(mask="mask.png"), "mask.png is missing"),
        (lambda r: r.lidar.update(elevations_deg=[0, 1], heights=None), "has ring 15, but drive.json gives top only 2"),
        (lambda r: r.json["poses"][2].update(position=[0, 1e300, 0]), "poses[2]: it has a value over 1e+12"),
        (lambda r: r.lidar.update(heights=[1e300] * 16), "heights must be within 100,000 m"),
        (lambda r: r.lidar.update(period=1e-9, sweeps=[{"file": "lidar_top/000000.ply", "time": 0}]), "top would fire"),
        (lambda r: r.json.update(version=2), "format version 2, and this splatad-ns reads up to 1"),
        (lambda r: r.json.update(cameras=[], lidars=[]), "names no image and no sweep"),
        (lambda r: [pose.update(time=pose["time"] + 60) for pose in r.json["poses"]], "on one clock"),
    ],
)
def test_a_mistake_gets_one_line_with_its_place_and_cause(rig, change, message):
    change(rig)
    with pytest.raises(LogError) as caught:
        rig.read()
    assert message in str(caught.value) and str(rig.folder) in str(caught.value) and "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": 1,\n"poses": [],}', "line 2"),
        ('{"version": 1, "version": 1}', "'version' is given twice"),
        ("[]", "should be an object"),
        ("", "cannot be read"),
        ("[" * 100_000, "cannot be read"),
    ],
    ids=range(5),
)
def test_text_that_is_not_a_drive_is_refused(tmp_path, text, message):
    (tmp_path / "drive.json").write_text(text)
    with pytest.raises(LogError, match=f"drive.json.*{message}"):
        recognise(tmp_path).read()


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".webp"])
def test_a_truncated_image_is_refused_and_one_with_a_trailer_is_not(rig, suffix):
    entry = rig.camera["images"][2]
    path = (rig.folder / entry["file"]).with_suffix(suffix)
    Image.open(rig.folder / entry["file"]).save(path)
    entry["file"], whole = str(path), path.read_bytes()
    path.write_bytes(whole + bytes(9))
    assert rig.read().images[2].load().shape == (28, 48, 3)
    path.write_bytes(whole[:-40])
    with pytest.raises(LogError, match=f"{path.name} cannot be read"):
        rig.read()
