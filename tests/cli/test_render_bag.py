"""`splatad render --format mcap`."""

import gc
import sys
from pathlib import Path

import av
import numpy as np
import pytest
from ros_bag import MessageLog, pixels, points, stamp
from rosbags.rosbag2 import Writer

from splatad_ns.formats.ros_types import TYPES
from splatad_ns.sensors import Sweep
from splatad_ns.simulation import Photo, Scenario, Simulator
from splatad_ns.simulation.bag.recorder import record_bag

IMAGES = "/sensing/camera/front/image_raw"
BRIEF = ("--end", 0.1, "--sensors", "front", "top", "--no-video")


@pytest.fixture
def render(splatad, small_run):
    return lambda output, *flags: splatad("render", small_run[0], "--output", output, "--format", "mcap", *flags)


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def stop_at(monkeypatch, owner, method, number):
    """Has Ctrl-C pressed at that call. Returns the list of calls."""
    calls, original = [], getattr(owner, method)

    def counted(*arguments, **options):
        calls.append(arguments[2])
        if len(calls) == number:
            raise KeyboardInterrupt
        return original(*arguments, **options)

    monkeypatch.setattr(owner, method, counted)
    return calls


def test_the_flags_act_on_the_bag(render, small_run):
    Path("s.yaml").write_text("end: 0.1")
    edits = ("--scenario", "s.yaml", "--shift-left", 12, "--remove", "turning", "--lighting", "dusk", "--rate", 20)
    forms = ("--sensors", "front", "top", "--lidar-model", "vlp-32c", "--downscale", 2, "--no-depth", "--tf", "none")
    said, bag = render("out", *edits, *forms), MessageLog("out")
    assert "Rendered front, top as a ROS 2 bag: out" in said and "Do not trust 3 of the 3 frames of front" in said
    assert sorted(files("out")) == ["camera_front.mp4", "coverage.csv", "drive_0.mcap", "metadata.yaml"]
    assert {topic.rpartition("/")[2] for topic in bag.topics} == {
        *("clock", "boxes", "markers", "image_raw", "camera_info", "pointcloud_raw_ex")
    }
    simulator = Simulator.load(small_run[0]).shift_ego(left=12).remove_actor("turning").with_lighting("dusk")
    photo = simulator.render_camera(simulator.cameras["front"].downscaled(2), 0.05)
    assert np.abs(pixels(bag[IMAGES][1]).astype(int) - photo.rgb).mean() < 0.5
    assert points(bag["/sensing/lidar/top/pointcloud_raw_ex"][0])["channel"].max() > 24
    rows = [line.split(",") for line in Path("out/coverage.csv").read_text().splitlines()]
    assert rows[0][0] == "topic" and rows[2][:2] == [IMAGES, f"{stamp(bag[IMAGES][1]) / 1e9:.6f}"]
    with av.open("out/camera_front.mp4") as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    assert len(frames) == 3 and np.abs(frames[1][:27].astype(int) - photo.rgb).mean() < 8


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--clouds", "ply"), "Leave out --clouds, or --format mcap"),
        (("--format", "files", "--tf", "none"), "--tf is for a ROS bag"),
        (("--start", 9), "outside the log"),
    ],
)
def test_a_refused_bag_writes_nothing(render, flags, message):
    with pytest.raises(SystemExit, match=message):
        render("out", *flags)
    assert not Path("out").exists()


def test_the_missing_extra_is_named_before_the_scene_is_read(splatad, monkeypatch):
    for name in [name for name in sys.modules if name.startswith(("splatad_ns.simulation.bag.", "rosbags"))]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "rosbags", None)
    with pytest.raises(SystemExit, match=r"--format mcap needs rosbags\S*, from the extra named bags"):
        splatad("render", "no run", "--output", "out", "--format", "mcap")


def test_a_stopped_bag_never_looks_whole_and_ends_as_an_unbroken_one(render, splatad, small_run, monkeypatch):
    def stopped():
        with pytest.raises(SystemExit, match="130"):
            render("out", *BRIEF)
        assert Path("out/unfinished-render.jsonl").is_file()
        assert not [name for name in files("out") if name.endswith((".mcap", ".yaml"))]

    render("unbroken", *BRIEF)
    images = stop_at(monkeypatch, Simulator, "render_camera", 2)
    stopped()
    for other in (("--format", "files"), ("--tf", "none")):
        with pytest.raises(SystemExit, match="differs in the scenario or the flags"):
            render("out", *BRIEF, *other)
    stop_at(monkeypatch, Writer, "write", MessageLog("unbroken").order.index(10_060_000_000))
    stopped()
    assert images == pytest.approx([0, 0.1, 0.1])

    Path("out/unfinished-messages/drive_0").mkdir()  # as after a kill
    render("out", *BRIEF)
    assert images[3:] == pytest.approx([0]) and files("out") == files("unbroken")
    with pytest.raises(SystemExit, match="not an empty folder"):
        render("out", *BRIEF)
    assert files("out") == files("unbroken")


def test_no_capture_is_kept_once_it_is_written(small_run, tmp_path):
    def held(steps, total):
        for number, _ in enumerate(steps, 1):
            if number in (2, 7):
                counts.append(sum(type(each) in kinds for each in gc.get_objects()))
            yield

    counts, kinds = [], {Photo, Sweep, *(TYPES.types[f"sensor_msgs/msg/{name}"] for name in ("Image", "PointCloud2"))}
    with pytest.warns(UserWarning):
        scenario = Scenario.of({"cameras": ["front"], "end": 0.3})
        record_bag(Simulator.load(small_run[0]), scenario, tmp_path, progress=held)
    assert counts[1] <= counts[0] + 1  # the lidar's scan pattern
