"""Datasets as users really have them: with strays, partly downloaded, or damaged."""

import gzip
import json
import pickle
import shutil
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from layouts import argoverse2, pandaset, waymo
from layouts.damage import replaced
from PIL import Image
from same_drive import assert_same_captures, assert_same_tracks

from splatad_ns.dataparsers.pickled_table import MAX_BYTES, read_table
from splatad_ns.drive import limits
from splatad_ns.drive.log import LogError
from splatad_ns.drive.parser import recognise

AV2 = argoverse2.LOG
FOLDERS = {
    "pandaset": "007",
    "nuscenes": "v1.0-mini",
    "argoverse2": AV2,
    "kitti-raw": "2011_09_26/2011_09_26_drive_0007_sync",
    "kitti-tracking": "training/image_02/0007",
    "waymo": "training",
}
IMAGES = {
    "pandaset": "007/camera/left_camera/*.jpg",
    "nuscenes": "*/CAM_BACK/*.jpg",
    "argoverse2": f"{AV2}/sensors/cameras/ring_side_left/*.jpg",
    "kitti-tracking": "training/image_03/0007/*.png",
}
SWEEPS = {
    "pandaset": "007/lidar/*.pkl.gz",
    "nuscenes": "*/LIDAR_TOP/*.bin",
    "argoverse2": f"{AV2}/sensors/lidar/*.feather",
    "kitti-tracking": "training/velodyne/0007/*.bin",
}
LABELS = {
    "pandaset": "007/annotations/cuboids/*",
    "argoverse2": f"{AV2}/annotations.feather",
    "kitti-tracking": "training/label_02/*",
    "waymo": "training/lidar_box/*",
}
NEEDED = [
    ("pandaset", "007/camera/left_camera/intrinsics.json"),
    ("pandaset", "007/camera/left_camera/poses.json"),
    ("pandaset", "007/lidar/poses.json"),
    ("pandaset", "007/lidar/timestamps.json"),
    ("nuscenes", "v1.0-mini/calibrated_sensor.json"),
    ("nuscenes", "v1.0-mini/ego_pose.json"),
    ("nuscenes", "v1.0-mini/scene.json"),
    ("argoverse2", f"{AV2}/city_SE3_egovehicle.feather"),
    ("argoverse2", f"{AV2}/calibration/intrinsics.feather"),
    ("argoverse2", f"{AV2}/calibration/egovehicle_SE3_sensor.feather"),
    ("kitti-tracking", "training/calib/0007.txt"),
    ("kitti-tracking", "training/oxts/0007.txt"),
    ("waymo", f"training/vehicle_pose/{waymo.SEGMENT}.parquet"),
    ("waymo", f"training/camera_calibration/{waymo.SEGMENT}.parquet"),
    ("waymo", f"training/lidar_calibration/{waymo.SEGMENT}.parquet"),
]


def refusal(root, path):
    with pytest.raises(LogError) as caught:
        recognise(root).read()
    assert path.name in str(caught.value) and "\n" not in str(caught.value)
    return str(caught.value)


def cut(path, size):
    path.write_bytes(path.read_bytes()[:size])


def edit(path, change):
    """`change` alters a JSON file's content or a feather file's table in place, or returns another."""
    if path.suffix == ".json":
        content = json.loads(path.read_text())
        path.write_text(json.dumps(content if (new := change(content)) is None else new))
    else:
        table = pd.read_feather(path)
        (table if (new := change(table)) is None else new).reset_index(drop=True).to_feather(path)


def put(*steps, value):
    def change(content):
        if isinstance(content, pd.DataFrame):
            content.loc[steps] = value
            return
        for step in steps[:-1]:
            content = content[step]
        content[steps[-1]] = value

    return change


@pytest.mark.parametrize("layout", FOLDERS)
def test_strays_upper_case_windows_text_and_odd_paths_change_nothing(written, copy_of, layout):
    root = copy_of(layout)
    for path in list(root.rglob("*")):
        if path.is_dir():
            for name in (".DS_Store", "._00.jpg", "Thumbs.db", "00 (copy).jpg", "notes.txt"):
                (path / name).write_bytes(b"\0\xff")
        elif path.suffix in (".json", ".txt", ".xml"):
            path.write_text(path.read_text() + "\n", encoding="utf-8-sig", newline="\r\n")
        elif path.parent.name != "maps" and (
            path.suffix in (".jpg", ".png", ".bin", ".gz", ".parquet") or path.parent.name == "lidar"
        ):
            path.rename(path.with_suffix(path.suffix.upper()))
    shutil.copytree(root, root.parent / "__MACOSX" / root.name)
    clean = recognise(written(layout).root).read()
    for path in (root / FOLDERS[layout], root):
        found = recognise(path).read()
        assert_same_captures(found, clean, 0, 0)
        assert_same_tracks(found, clean)
    np.testing.assert_array_equal(found.sweeps[0].load().ranges, clean.sweeps[0].load().ranges)


@pytest.mark.parametrize(
    ("layout", "names"),
    [
        ("pandaset", "007, 008"),
        ("nuscenes", "scene-0007, scene-0008"),
        ("argoverse2", "008, 0b86f508-test"),
        ("kitti-tracking", "training/0007, training/0008"),
    ],
)
def test_several_sequences_are_listed_until_one_is_chosen(copy_of, layout, names):
    root = copy_of(layout)
    if layout == "nuscenes":
        edit(root / "v1.0-mini/scene.json", lambda scenes: scenes.append({"token": "other", "name": "scene-0008"}))
    else:
        folder = root / FOLDERS[layout]
        shutil.copytree(folder, folder.with_name("0008" if "kitti" in layout else "008"))
    with pytest.raises(LogError, match=f"several .* Choose one with --sequence: {names}[.]"):
        recognise(root).read()
    part = "0b86" if layout == "argoverse2" else "007"
    assert part in recognise(root, part).read().name


def test_a_folder_of_several_datasets_names_them(copy_of):
    copy_of("pandaset")
    with pytest.raises(LogError, match=r"several datasets \(nuscenes, pandaset\)"):
        recognise(copy_of("nuscenes").parent)


@pytest.mark.parametrize("kept", [0, 0.5, 0.97])
@pytest.mark.parametrize(("layout", "pattern"), [*IMAGES.items(), *SWEEPS.items(), ("pandaset", LABELS["pandaset"])])
def test_a_truncated_image_sweep_or_table_is_refused_when_the_log_is_read(copy_of, layout, pattern, kept):
    path = max((root := copy_of(layout)).glob(pattern))
    cut(path, int(path.stat().st_size * kept) | bool(kept))
    assert "cannot be read" in refusal(root, path)


@pytest.mark.parametrize(
    ("layout", "pattern", "cause"),
    [
        ("nuscenes", SWEEPS["nuscenes"], "covers 18.°"),
        ("kitti-tracking", SWEEPS["kitti-tracking"], "ends in ring 3. of 64"),
        ("kitti-raw", "*/*/velodyne_points/data/*.bin", "ends in ring 3. of 64"),
    ],
)
def test_a_short_sweep_is_left_out_and_the_others_keep_their_numbers(written, copy_of, layout, pattern, cause):
    path = sorted((root := copy_of(layout)).glob(pattern), key=lambda path: path.name)[1]
    cut(path, path.stat().st_size // 1280 * 640)
    with pytest.warns(UserWarning, match=f"1 sweep.* left out.*{path.name} {cause}"):
        log = recognise(root).read()
    whole = recognise(written(layout).root).read()
    assert [(s.frame, s.time) for s in log.sweeps] == [(s.frame, s.time) for s in whole.sweeps if s.frame != 1]
    assert len(log.images) == len(whole.images)


def test_nuscenes_needs_no_maps_and_no_lidarseg_labels(written, copy_of):
    tables = (root := copy_of("nuscenes")) / "v1.0-mini"
    shutil.rmtree(root / "maps")
    for name in ("map", "log", "attribute", "visibility"):
        (tables / f"{name}.json").unlink()
    (tables / "lidarseg.json").write_text(json.dumps([{"token": "a", "filename": "lidarseg/v1.0-mini/a.bin"}]))
    assert_same_captures(recognise(root).read(), recognise(written("nuscenes").root).read())


def test_other_nuscenes_scenes_change_nothing_and_are_not_kept_in_memory(written, copy_of):
    def among_others(rows):
        """As text, the others are 10 MB."""
        other = rows[0] | {"sample_token": "elsewhere", "note": "x" * 10_000}
        others = [other | {"token": f"other{number}"} for number in range(1000)]
        return [*others[:500], *rows[:1], *others[500:], *rows[1:]]

    root, alone = copy_of("nuscenes"), recognise(written("nuscenes").root).read()
    for name in ("sample_data", "ego_pose", "sample_annotation"):
        edit(root / f"v1.0-mini/{name}.json", among_others)
    parser = recognise(root)
    tracemalloc.start()
    log = parser.read()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5e6
    assert_same_captures(log, alone, 0, 0)
    assert_same_tracks(log, alone)


@pytest.mark.parametrize("damage", ["missing", "cut"])
@pytest.mark.parametrize(("layout", "name"), NEEDED)
def test_a_missing_or_truncated_calibration_or_pose_file_is_named(copy_of, layout, name, damage):
    path = (root := copy_of(layout)) / name
    path.unlink() if damage == "missing" else cut(path, path.stat().st_size * 2 // 5)
    assert ("is missing" if damage == "missing" else "cannot be read") in refusal(root, path)


@pytest.mark.parametrize(
    ("layout", "name", "change", "cause"),
    [
        ("pandaset", "007/lidar/poses.json", put(1, "position", "x", value=np.nan), "pose 2 of 4 .* not finite"),
        ("pandaset", "007/lidar/poses.json", put(1, "heading", "w", value=None), "pose 2 of 4 .* not finite"),
        ("pandaset", "007/lidar/poses.json", put(1, "heading", "w", value=3), "unit length"),
        ("pandaset", "007/lidar/poses.json", put(1, value={"positon": {}}), "lacks 'heading'"),
        ("pandaset", "007/lidar/timestamps.json", lambda times: times[::-1], "time 2 is no later"),
        ("pandaset", "007/camera/left_camera/timestamps.json", lambda times: times[:1] + times, "time 2 is no later"),
        ("pandaset", "007/camera/left_camera/intrinsics.json", put("fx", value=0), "cannot have fx = 0"),
        ("pandaset", "007/lidar/poses.json", put(1, "position", "x", value=1e300), "pose 2 of 4 has a position over"),
        ("pandaset", "007/lidar/poses.json", put(1, "position", "x", value=10**400), "too large"),
        ("pandaset", "007/camera/left_camera/timestamps.json", put(0, value=-1e308), "not a list of times"),
        ("nuscenes", "v1.0-mini/scene.json", lambda _: [], "lists no scenes"),
        ("nuscenes", "v1.0-mini/sample.json", put(1, "timestamp", value=np.inf), "sample1 is not a time"),
        ("nuscenes", "v1.0-mini/ego_pose.json", put(3, "translation", 0, value=np.nan), "invalid char.*NaN"),
        ("nuscenes", "v1.0-mini/ego_pose.json", put(3, "translation", 0, value=None), "not finite"),
        ("nuscenes", "v1.0-mini/calibrated_sensor.json", lambda records: records[1:], "lacks the record CAM_FRONT's"),
        ("nuscenes", "v1.0-mini/calibrated_sensor.json", put(0, "rotation", 0, value=np.nan), "not finite"),
        ("nuscenes", "v1.0-mini/sample_data.json", lambda records: records + records[:1], "same timestamp"),
        ("nuscenes", "v1.0-mini/sample_annotation.json", put(0, "size", 0, value=-1), "has the size"),
        ("argoverse2", f"{AV2}/city_SE3_egovehicle.feather", put(4, "qx", value=np.nan), "pose 5 of 62 .* not finite"),
        (
            "argoverse2",
            f"{AV2}/city_SE3_egovehicle.feather",
            put(9, "timestamp_ns", value=argoverse2.nanoseconds(0)),
            "same time",
        ),
        ("argoverse2", f"{AV2}/city_SE3_egovehicle.feather", lambda table: table.drop(columns="qw"), "lacks 'qw'"),
        (
            "argoverse2",
            f"{AV2}/calibration/intrinsics.feather",
            lambda table: table[1:],
            "0 rows for ring_front_center",
        ),
        ("argoverse2", f"{AV2}/calibration/intrinsics.feather", put(1, "width_px", value=82), "82×31, but .* 41×31"),
        ("argoverse2", f"{AV2}/annotations.feather", put(0, "tx_m", value=np.inf), "not finite"),
    ],
)
def test_an_impossible_value_is_refused_with_its_file_and_cause(copy_of, layout, name, change, cause):
    edit(path := (root := copy_of(layout)) / name, change)
    with pytest.raises(LogError, match=f"{path.name}.*{cause}"):
        recognise(root).read()


@pytest.mark.parametrize(
    ("layout", "name", "change"),
    [
        ("nuscenes", "v1.0-mini/sample_data.json", lambda records: records[::-1]),
        ("argoverse2", f"{AV2}/city_SE3_egovehicle.feather", lambda table: pd.concat([table[::-1], table[:3]])),
    ],
)
def test_dated_records_may_come_in_any_order(written, copy_of, layout, name, change):
    edit((root := copy_of(layout)) / name, change)
    assert_same_captures(recognise(root).read(), recognise(written(layout).root).read())


@pytest.mark.parametrize("layout", SWEEPS)
@pytest.mark.parametrize("absent", ["images", "sweeps"])
def test_a_log_without_cameras_or_without_lidar_is_read_and_reported(written, copy_of, layout, absent):
    root, whole = copy_of(layout), recognise(written(layout).root).read()
    for path in list(root.glob(SWEEPS[layout]) if absent == "sweeps" else root.rglob("*.[jp][pn]g")):
        if path.parent.name != "maps":
            path.unlink()
    with pytest.warns(UserWarning, match="left out"):
        log = recognise(root).read()
    assert (len(log.images), len(log.sweeps)) == (
        len(whole.images) * (absent != "images"),
        len(whole.sweeps) * (absent != "sweeps"),
    )
    assert {capture.sensor for capture in log.captures} == set(log.sensors)
    assert len(log.tracks) == len(whole.tracks)
    for ours, theirs in zip(log.captures, whole.sweeps if absent == "images" else whole.images, strict=True):
        np.testing.assert_allclose(log.world_from_sensor(ours), whole.world_from_sensor(theirs), atol=5e-3)


@pytest.mark.parametrize("layout", LABELS)
def test_a_log_needs_no_labels(copy_of, layout):
    for path in list((root := copy_of(layout)).glob(LABELS[layout])):
        path.unlink()
    assert recognise(root).read().tracks == ()


def test_nuscenes_with_only_its_keyframes_keeps_their_numbers(copy_of):
    shutil.rmtree((root := copy_of("nuscenes")) / "sweeps")
    with pytest.warns(UserWarning, match="lacks . of the . files") as caught:
        assert [sweep.frame for sweep in recognise(root).read().sweeps] == [0, 3]
    assert "lacks 2 of the 4 files of LIDAR_TOP" in str(caught[-1].message)


def test_a_lost_argoverse_frame_is_reported_and_keeps_its_number(copy_of):
    sorted((root := copy_of("argoverse2")).glob(IMAGES["argoverse2"]))[1].unlink()
    with pytest.warns(UserWarning, match="ring_side_left lacks 1 frame.*from frame 1"):
        log = recognise(root).read()
    assert [image.frame for image in log.images if image.sensor.name == "ring_side_left"] == [0, 2, 3]


@pytest.mark.parametrize("layout", ["pandaset", "argoverse2", "kitti-raw", "kitti-tracking"])
def test_frames_beyond_the_poses_are_left_out_and_reported(written, copy_of, layout):
    root = copy_of(layout)
    if layout == "pandaset":
        for path in [*root.rglob("poses.json"), root / "007/camera/back_camera/timestamps.json"]:
            edit(path, lambda entries: entries[:1])
    elif layout == "argoverse2":
        edit(root / AV2 / "city_SE3_egovehicle.feather", lambda table: table[:20])
    elif layout == "kitti-raw":
        for path in sorted(root.rglob("oxts/data/*"))[1:]:
            path.unlink()
    else:
        (path := root / "training/oxts/0007.txt").write_text(path.read_text().splitlines()[0])
    with pytest.warns(UserWarning, match="they are left out"):
        log = recognise(root).read()
    assert max(capture.time for capture in log.captures) < log.ego.times[-1] + 0.07
    assert len(log.images) < len(recognise(written(layout).root).read().images)


@pytest.mark.parametrize("layout", SWEEPS)
def test_input_past_a_limit_is_refused(copy_of, layout, monkeypatch):
    root = copy_of(layout)
    with monkeypatch.context() as patch:
        patch.setattr(limits, "MAX_FRAMES", 1)
        with pytest.raises(LogError, match=r"frames, and the limit is 1\."):
            recognise(root).read()

    image, sweep = min(root.glob(IMAGES[layout])), min(root.glob(SWEEPS[layout]))
    whole = image.read_bytes()
    Image.new("1", (9000, 8000)).save(image, "PNG")
    assert "limit is 67,108,864 pixels" in refusal(root, image)
    image.write_bytes(whole)
    if layout == "pandaset":
        sweep = sweep.rename(sweep.with_suffix(""))
    with sweep.open("wb") as file:
        file.truncate(200_000_000)
    assert "4,000,000" in refusal(root, sweep)


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.parametrize(("layout", "width"), [("kitti-tracking", 4), ("nuscenes", 5)])
def test_a_point_at_no_real_range_is_a_dropped_ray_and_intensities_end_at_one(small, layout, width):
    (path,) = (root := small(layout)).glob(SWEEPS[layout])
    (capture,), points = recognise(root).read().sweeps, np.fromfile(path, "<f4").reshape(-1, width)
    whole = capture.load()
    points[-64, 0], points[-63, 3] = np.finfo("f4").max, 1e9
    with replaced({path: points.tobytes()}):
        sweep = capture.load()
    assert (len(sweep.rings), sweep.returned.sum()) == (len(whole.rings), whole.returned.sum() - 1)
    assert sweep.intensities.max() == 1 and sweep.ranges.max() <= whole.ranges.max()


def test_an_argoverse_point_from_outside_its_revolution_is_refused(copy_of):
    edit(path := max((root := copy_of("argoverse2")).glob(SWEEPS["argoverse2"])), put(5, "offset_ns", value=2 * 10**9))
    assert "outside its revolution" in refusal(root, path)


def test_an_impossible_pandaset_box_is_refused_with_its_file(copy_of):
    path = max((root := copy_of("pandaset")).glob(LABELS["pandaset"]))
    pandaset.save_table(path, read_table(path) | {"dimensions.x": 0.0})
    assert "has the size" in refusal(root, path)


@pytest.mark.parametrize("protocol", [3, 4, 5])
@pytest.mark.parametrize("strings", ["pyarrow", "python", "object"])
def test_a_pandaset_table_that_pandas_has_filtered_and_saved_again_is_read(written, tmp_path, strings, protocol):
    columns = read_table(max(written("pandaset").root.glob(LABELS["pandaset"])))
    columns = {name: np.tile(column, 4) for name, column in columns.items()}
    columns["label"][-1], rows = "Piéton", [0, 1, 3, len(columns["label"]) - 1]
    storage = ("future.infer_string", False) if strings == "object" else ("mode.string_storage", strings)
    for kept in (rows, slice(2, None), slice(0)):
        with pd.option_context(*storage):
            pd.DataFrame(columns).iloc[kept].to_pickle(tmp_path / "00.pkl.gz", protocol=protocol)
        found = read_table(tmp_path / "00.pkl.gz")
        assert {name: found[name].tolist() for name in found} == {n: columns[n][kept].tolist() for n in columns}


@pytest.mark.parametrize(
    "content",
    [pickle.EMPTY_LIST + pickle.LONG_BINPUT + b"\0\0\0\1", pickle.BYTEARRAY8 + (10**9).to_bytes(8, "little")],
)
def test_a_damaged_index_or_length_in_a_pickle_claims_no_memory(tmp_path, content):
    (path := tmp_path / "00.pkl").write_bytes(content + pickle.STOP)
    tracemalloc.start()
    with pytest.raises(LogError, match="cannot be read"):
        read_table(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.1 * MAX_BYTES


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_pickle_cannot_run_code(tmp_path):
    (path := tmp_path / "00.pkl.gz").write_bytes(gzip.compress(pickle.dumps({"x": Trap(tmp_path / "ran")})))
    with pytest.raises(LogError, match=r"00.pkl.gz .* asks for _?io.open, which is not allowed"):
        read_table(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("content", [[1, 2], np.arange(3), slice(1)])
def test_a_pickle_of_allowed_things_that_is_no_table_is_refused(tmp_path, content):
    (path := tmp_path / "00.pkl").write_bytes(pickle.dumps(content, protocol=3))
    with pytest.raises(LogError, match="not a table"):
        read_table(path)


def test_a_missing_extra_is_named(written, monkeypatch):
    root = written("argoverse2").root
    monkeypatch.setitem(sys.modules, "av2.utils", None)
    with pytest.raises(LogError, match=r"pip install 'splatad-ns\[argoverse2\]'"):
        recognise(root).read()
