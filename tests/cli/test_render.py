"""`splatad render`, `export` and `actors`."""

import gc
import json
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from splatad_ns.drive.parser import recognise
from splatad_ns.evaluation.scoring import score_image
from splatad_ns.sensors import Sweep
from splatad_ns.simulation import Photo, Scenario, Simulator
from splatad_ns.simulation.recorder import record
from splatad_ns.training.presets import preset
from splatad_ns.training.training import Training, seed_scene


@pytest.fixture
def run(small_run):
    return small_run[0]


@pytest.mark.parametrize("clouds", ["ply", "pcd", "bin"])
def test_the_output_is_a_log_of_what_the_simulator_renders(splatad, run, clouds):
    splatad(
        "render", run, "--output", "out", "--shift-left", -1, "--remove", "turning", "--clouds", clouds, "--end", 0.3
    )
    log, simulator = recognise(Path("out")).read(), Simulator.load(run).shift_ego(left=-1).remove_actor("turning")
    image, capture = log.images[2], log.sweeps[2]
    photo, sweep, read = simulator.render_camera("front", 0.2), simulator.render_lidar("top", 0.2), capture.load()
    assert np.abs(image.load().astype(int) - photo.rgb).max() <= 1 and len(log.sweeps) == 4
    depth = np.array(Image.open("out/depth_front/000002.png")) / 256
    np.testing.assert_allclose(depth, photo.depth * (photo.depth < 256), atol=0.01)
    assert image.time == pytest.approx(photo.time, abs=1e-6)
    np.testing.assert_allclose(
        log.world_from_sensor(image), simulator.ego.at(photo.time) @ image.sensor.ego_from_sensor, atol=1e-3
    )
    for name in ("ranges", "intensities", "rings", "times"):
        np.testing.assert_allclose(getattr(read, name), getattr(sweep, name), atol=2e-3)
    assert [track.id for track in log.tracks] == list(simulator.actors)
    np.testing.assert_allclose(
        log.tracks[0].trajectory.at(0.2), simulator.actor(log.tracks[0].id).trajectory.at(0.2), atol=1e-4
    )
    if clouds == "bin":
        rows = np.fromfile("out/lidar_top/000002.bin", "<f4").reshape(-1, 4)
        points = sweep.points() @ capture.sensor.ego_from_sensor[:3, :3].T
        np.testing.assert_allclose(rows, np.column_stack([points, sweep.intensities])[sweep.returned], atol=2e-3)
    with av.open("out/camera_front.mp4") as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
        assert video.streams.video[0].average_rate == 10
    assert len(frames) == 4 and np.abs(frames[2][:, :97].astype(int) - photo.rgb).mean() < 8


@pytest.mark.parametrize(
    ("flags", "shown"), [((), "dusk"), (("--lighting", "night"), "night"), (("--lighting", "off"), None)]
)
def test_the_lighting_flag_replaces_the_scenarios(splatad, run, flags, shown):
    Path("s.yaml").write_text("lighting: dusk\nend: 0")
    splatad("render", run, "--output", "out", "--scenario", "s.yaml", "--sensors", "front", *flags)
    photo = Simulator.load(run).with_lighting(shown).render_camera("front", 0.0)
    assert np.abs(np.array(Image.open("out/camera_front/000000.png"), int) - photo.rgb).mean() < 0.5


def test_the_output_passes_the_check_and_trains(splatad, run):
    splatad(
        "render", run, "--output", "out", "--lane-change", -0.5, "--lidar-model", "vlp-32c", "--sensors", "front", "top"
    )
    assert "Nothing looks wrong" in splatad("check", "out")
    log, config = recognise(Path("out")).read(), preset("small").training
    assert [len(lidar.elevations) for lidar in log.lidars] == [32] and len(log.cameras) == 1
    config.densification.max_gaussians = 20_000
    training = Training(seed_scene(log, log.span, preset("small").scene, config), log, config, 40)
    before = score_image(training.scene, log.images[4]).metrics["psnr"]
    for step in range(40):
        training.step(step)
    assert score_image(training.scene, log.images[4]).metrics["psnr"] > before + 2


def test_flags_act_on_top_of_a_scenario_and_names_stay_inside_the_folder(splatad, run):
    Path("rays.csv").write_text("azimuth_deg,elevation_deg\n0,-20\n")
    Path("s.yaml").write_text(
        "cameras: [{name: '../[bold]x', width: 30}]\nlidars: [{name: f, rays: rays.csv}]\nend: 0.7"
    )
    said = splatad(
        "render", run, "--output", "a/out", "--scenario", "s.yaml", "--start", 0.33, "--end", 0.33, "--no-video"
    )
    assert "../[bold]x" in said and "[bold]x, f:" in said and list(Path("a").iterdir()) == [Path("a/out")]
    (camera,) = json.loads(Path("a/out/drive.json").read_text())["cameras"]
    taken = 0.33 + Simulator.load(run).camera_delay("front")
    assert [image["time"] for image in camera["images"]] == [taken] and Path("a/out/lidar_f/000000.ply").is_file()
    assert not list(Path("a/out").glob("*.mp4"))


def test_no_capture_is_kept_once_it_is_written(run, tmp_path):
    def held(steps, total):
        for number, _ in enumerate(steps, 1):
            if number % 6 == 0:
                counts.append(sum(type(each) in (Photo, Sweep) for each in gc.get_objects()))
            yield

    counts = []
    record(Simulator.load(run), Scenario.of({"cameras": [{"name": "front", "rate": 25}]}), tmp_path, progress=held)
    assert len(counts) == 5 and max(counts) <= counts[0] + 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--remove", "van"), "no actor with the track id 'van'. The known ones are: turning, overtaking-0"),
        (("--start", 9), "outside the log, which runs from"),
        (("--sensors", "rear"), "known ones are: front, front_left, top"),
        (("--lidar-model", "x"), "known ones are: pandar64"),
        (("--lighting", "noon"), "no lighting 'noon'. Give dusk, night, off or a scenario file"),
        (("--rate", 0), "rate is 0"),
        (("--rate", 5, "--sensors", "top"), "--rate is for cameras"),
        (("--shift-left", "nan"), "left is NaN"),
        (("--scenario", "gone.yaml"), "gone.yaml is not a file"),
    ],
)
def test_a_refused_render_writes_nothing(splatad, run, flags, message):
    with pytest.raises(SystemExit, match=message):
        splatad("render", run, "--output", "out", *flags)
    assert not Path("out").exists()


def test_nothing_is_overwritten(splatad, run):
    Path("mine.ply").write_text("mine")
    for verb, output, message in (("render", ".", "not an empty folder"), ("export", "mine.ply", "exists")):
        with pytest.raises(SystemExit, match=message):
            splatad(verb, run, "--output", output)
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


def test_export_writes_the_scene_or_a_ply_with_its_cost(splatad, run):
    splatad("export", run, "--output", "new/street.safetensors")
    assert "overtaking-0" in splatad("actors", "new/street.safetensors")
    said = splatad("export", "new/street.safetensors", "--output", "street.PLY", "--time", 0.5)
    assert "as at 0.50 s" in said and "PSNR against the scene's own render" in said
    assert b"comment Vertical Axis: -y" in Path("street.PLY").read_bytes()[:100]
    for flags, message in (
        (("a.obj",), "names no format"),
        (("a.safetensors", "--up", "z"), "are for a .ply"),
        (("a.ply", "--time", 7), "outside"),
        (("a.ply", "--score"), "config"),
    ):
        with pytest.raises(SystemExit, match=message):
            splatad("export", run, "--output", *flags)
