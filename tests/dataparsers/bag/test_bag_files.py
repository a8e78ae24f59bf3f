"""Bags of every kind read as the drive that was recorded, and broken ones say what is wrong."""

import gc
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from bags import Recording, has_ros, png_image
from mcap.writer import Writer
from same_drive import assert_same_captures, assert_same_images, assert_same_returns, assert_same_tracks

from splatad_ns.dataparsers.bag import Bag, storage
from splatad_ns.drive.log import LogError
from splatad_ns.drive.parser import recognise, with_options
from splatad_ns.drive.ros_names import RosNames, RosSensor
from splatad_ns.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:The vehicle's body", "ignore:No message gives the shutter")


def assert_same(log, truth):
    assert_same_captures(log, truth)
    assert_same_images(log, truth)
    assert_same_returns(log, truth)


@pytest.mark.parametrize("suffix", [".bag", ".db3", ".mcap"])
def test_a_file_or_its_folder_is_recognised_and_read(truth, tmp_path, suffix):
    file = Recording(truth, boxes=True).write(tmp_path / f"drive{suffix}")
    for path in (file, file.parent):
        assert_same(log := recognise(path).read(), truth)
        assert_same_tracks(log, truth)
    dropped, true_dropped = (~each.sweeps[1].load().returned for each in (log, truth))
    assert dropped.any() and np.array_equal(dropped, true_dropped)


@pytest.mark.skipif(not has_ros(), reason="needs ROS 1's rosbag: Debian's python3-rosbag and its message packages")
def test_a_bag_that_ros_itself_wrote_is_read(truth, tmp_path):
    assert_same(Bag(Recording(truth, poses="/odom").write_with_ros(tmp_path / "drive.bag")).read(), truth)


def test_a_bag_of_humble_is_read_without_its_definitions(recording, truth, tmp_path):
    file = recording.write(tmp_path / "drive.db3")
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("DELETE FROM message_definitions")
    assert_same(Bag(file).read(), truth)


def test_the_names_of_topics_and_frames_are_kept(truth, read):
    log = read(Recording(truth, poses="/localization/kinematic_state", image_as=png_image))
    sensors = {"top": RosSensor("/lidar/top/points", "top")}
    for name in ("front", "front_left"):
        topics = f"/camera/{name}/image_raw/compressed", f"/camera/{name}/camera_info"
        sensors[name] = RosSensor(topics[0], f"{name}_optical", topics[1], "png", "rgb8")
    assert log.ros_names == RosNames("map", "base_link", sensors, "/localization/kinematic_state")


def test_the_parts_of_a_split_bag_are_one_drive_and_other_drives_are_told_apart(recording, truth, tmp_path):
    messages = recording.in_order()
    for number, part in enumerate((messages[:30], messages[30:])):
        recording.messages = part
        recording.write(tmp_path / f"monday_{number}.bag")
    assert_same(Bag(tmp_path).read(), truth)
    recording.messages = [(topic, kind, received + 10**14, fields) for topic, kind, received, fields in messages]
    recording.write(tmp_path / "tuesday.bag")
    with pytest.raises(LogError, match=r"several recordings.*--sequence from monday_0.bag, monday_1.bag, tuesday.bag"):
        Bag(tmp_path).read()
    assert_same(Bag(tmp_path, sequence="monday").read(), truth)


def test_start_and_end_cut_the_captures_and_keep_the_mountings(recording, truth, read):
    whole = read(recording, suffix=".mcap")
    part = Bag(read.path, start=0.18, end=0.39).read()
    assert 0 < len(part.sweeps) < len(whole.sweeps) and 0 < len(part.images) < len(whole.images)
    for image in part.images:
        (same,) = (each for each in whole.images if each.time == image.time and each.sensor.name == image.sensor.name)
        assert np.array_equal(image.load(), same.load()) and same.frame > 0
    for window in ({"start": 5}, {"start": -1}, {"start": 0.2, "end": 0.1}, {"end": float("nan")}):
        with pytest.raises(LogError, match=r"lasts 0\.\d s"):
            Bag(read.path, **window).read()


@pytest.mark.parametrize("suffix", [".bag", ".db3", ".mcap"])
def test_threads_load_captures_side_by_side(recording, truth, read, suffix):
    log = read(recording, suffix=suffix)
    gc.collect()  # only the captures hold the bag open
    with ThreadPoolExecutor(4) as pool:
        loaded = list(pool.map(lambda image: image.load(), log.images * 20))
    assert all(np.array_equal(ours, image.load()) for ours, image in zip(loaded, truth.images * 20, strict=True))


@pytest.mark.parametrize(
    ("suffix", "cure"), [(".bag", "rosbag reindex"), (".mcap", "mcap recover"), (".db3", "recover")]
)
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.98])
def test_a_cut_end_is_named_with_its_cure(recording, tmp_path, suffix, cure, kept):
    file = recording.write(tmp_path / f"drive{suffix}")
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    for path in (file, file.parent):
        with pytest.raises(LogError, match=f"drive.*cannot be read.*cut off.*{cure}"):
            Bag(path).read()


def test_a_bag_that_was_never_closed_is_named(recording, tmp_path):
    recording.write(tmp_path / "drive.bag").rename(tmp_path / "drive.bag.active")
    with pytest.raises(LogError, match=r"never closed.*rosbag reindex"):
        recognise(tmp_path).read()


def test_a_folder_that_lacks_its_metadata_is_read_by_its_files(recording, truth, tmp_path):
    folder = recording.write(tmp_path / "drive.db3").parent
    (folder / "metadata.yaml").unlink()
    assert_same(recognise(folder).read(), truth)
    with pytest.raises(LogError, match=r"path has \?, # or %"):
        Bag(shutil.move(folder, tmp_path / "drive #2")).read()


@pytest.mark.parametrize(("profile", "message"), [("", "not those of ROS 2"), ("ros2", "no index.*mcap compress")])
def test_mcap_files_that_cannot_be_used_say_why(tmp_path, monkeypatch, profile, message):
    monkeypatch.setattr(storage, "LARGEST_UNINDEXED", 10)
    with (tmp_path / "drive.mcap").open("wb") as file:
        writer = Writer(file, use_chunking=False)
        writer.start(profile)
        channel = writer.register_channel(
            "/n", "cdr", writer.register_schema("std_msgs/msg/Int8", "ros2msg", b"int8 data")
        )
        writer.add_message(channel, 1, bytes([0, 1, 0, 0, 7]), 1)
        writer.finish()
    with pytest.raises(LogError, match=message):
        Bag(tmp_path / "drive.mcap").read()


def test_a_missing_extra_is_named(recording, tmp_path, monkeypatch):
    file = recording.write(tmp_path / "drive.bag")
    for name in [name for name in sys.modules if name.startswith("splatad_ns.dataparsers.bag.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "rosbags.highlevel", None)
    with pytest.raises(InputError, match=r"needs rosbags.*\[bags\]"):
        Bag(file).read()


def test_listing_the_parsers_imports_no_heavy_library():
    code = (
        "import sys; from splatad_ns.drive.parser import parsers; print('bag' in parsers(), 'rosbags' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["True", "False"]


def test_a_bags_options_are_refused_for_other_logs(tmp_path):
    (tmp_path / "drive.json").touch()
    with pytest.raises(LogError, match="Drive has no option --lidar-odometry"):
        with_options(recognise(tmp_path), rig=None, lidar_odometry=True)
