"""The Python of built-in-drive.md, datasets.md and conventions.md, and the drive.json of own-rig.md."""

import importlib.util
import json
import math
import runpy
import shutil
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import tyro
import yaml
from installed import declare
from PIL import Image
from pypcd4 import PointCloud

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive import drops, inertial, labels, motion, registration, selection, tracks
from splatad_ns.drive.builtin import SUN, cast_rays
from splatad_ns.drive.log import DriveLog, LogError
from splatad_ns.drive.parser import recognise
from splatad_ns.drive.trajectory import Trajectory
from splatad_ns.simulation import Simulator, pose

HERE = Path(__file__).parent
FAR_AWAY, LONG_AGO = np.array([500_000.0, 4_000_000.0, 100.0]), 1_700_000_000 * 10**9


@pytest.fixture(scope="module")
def log():
    log = Demo(frames=4, width=64, height=48, beams=8, columns=120, cameras=1).read()
    images, sweeps = ([replace(each, load=cache(each.load)) for each in kind] for kind in (log.images, log.sweeps))
    return replace(log, images=tuple(images), sweeps=tuple(sweeps))


def test_casting_ground_truth(listing):
    exec(listing("built-in-drive.md", "python"), names := {})
    view, world, drive = names["view"], names["world"], names["drive"]
    assert view.image.shape == view.normals.shape == (180, 320, 3) and view.sunlit.shape == (180, 320)
    assert np.isinf(view.depth[0]).any() and view.normals[-1, 160] == pytest.approx([0, 0, 1], abs=0.01)
    assert view.actors.min() == -1 and 0 <= view.actors.max() < len(world.actors) == len(drive.world.actors) - 1
    assert len(names["sweep"].ranges) == 32 * 900 and isinstance(drive.log(), DriveLog)
    above_the_road = drive.ego.at(1.0)[:3, 3] * (1, 1, 0) + (0, 0, 5)
    distances = cast_rays(world, origins=above_the_road, directions=np.array([(0, 0, -1), SUN]), time=1.0)
    assert distances == pytest.approx([5, math.inf], abs=0.01)


def test_the_shared_processing(listing):
    """Any layout is recognised, so a drive.json stands where the program expects KITTI."""
    shutil.copytree(HERE.parent / "stored/drive-1", "kitti/2011_09_26/2011_09_26_drive_0005_sync")
    exec(listing("datasets.md", "python"), names := {})
    train, held_out = names["train"], names["held_out"]
    assert names["pixels"].shape == (9, 16, 3) and len(names["sweep"].ranges) == 4 * 90
    assert [each.frame for each in (*train.images, *held_out.images)] == [0, 1]
    assert isinstance(train.ego, Trajectory) and train.tracks


def test_a_sweep_is_rebuilt_from_its_compensated_returns(log):
    capture, (lidar,) = log.sweeps[1], log.lidars
    sweep = capture.load()
    kept, world = sweep.returned, motion.compensate(sweep, lidar, log.ego, capture.time)
    points = motion.uncompensate(world[kept], capture.time + sweep.times[kept].astype(float), lidar, log.ego)
    assert points == pytest.approx(sweep.points()[kept], abs=1e-3)
    rebuilt = drops.sweep_from_points(lidar, points, sweep.times[kept], sweep.rings[kept], sweep.intensities[kept])
    assert rebuilt.returned.sum() == kept.sum() and len(rebuilt.ranges) == pytest.approx(len(kept), rel=0.02)


def test_poses_are_smoothed_by_their_velocities():
    times = np.arange(20) / 10
    jumping = Trajectory(times, np.stack([pose(10 * time, 0.05 * (-1) ** n) for n, time in enumerate(times)]))
    smooth = inertial.follow_velocities(jumping, np.tile([10.0, 0, 0], (20, 1))).at(times)
    assert np.ptp(smooth[:, 1, 3]) < 0.03 and smooth[:, 0, 3] == pytest.approx(10 * times, abs=0.01)


def test_a_box_is_dated_by_when_the_beam_met_it(log):
    lidar = replace(log.lidars[0], ego_from_sensor=np.eye(4), clockwise=True, period=0.1)
    assert labels.time_met(lidar, np.eye(4), np.array([0.0, -10, 0]), 0.0) == pytest.approx(0.025)


def test_tracks(log):
    (car,) = (track for track in tracks.moving_tracks(log) if track.id == "oncoming-0")
    longer = tracks.extend(car, 1.0).trajectory.times
    assert longer[[0, -1]] == pytest.approx(car.trajectory.times[[0, -1]] + np.array([-1, 1]))
    centre = car.trajectory.at(0.1)[:3, 3]
    inside, _ = tracks.inside_box(car, np.array([centre, centre + 10, centre]), np.array([0.1, 0.1, 1e3]))
    assert inside.tolist() == [True, False, False]


def test_selection_and_registration(log):
    part = selection.select(log, sensors=["top"], first_frame=1, last_frame=2)
    assert not part.images and [each.frame for each in part.sweeps] == [1, 2]
    assert selection.downscale(log, 5).images[0].load().shape == (9, 12, 3)
    assert [[each.frame for each in part.sweeps] for part in selection.split(log, 4)] == [[0, 1, 2], [3]]
    assert not selection.split(log, 0)[1].sweeps
    assert registration.register(log).ego.at(0.2) == pytest.approx(log.ego.at(0.2), abs=0.05)


def test_the_manuals_drive_json(listing):
    Path("my_drive/front").mkdir(parents=True)
    Path("my_drive/top").mkdir()
    Path("my_drive/drive.json").write_text(listing("own-rig.md", "json"))
    for frame, capture in enumerate(Demo(frames=2, cameras=0, beams=8, columns=360).read().sweeps):
        sweep = capture.load()
        by_time = np.argsort(sweep.times[sweep.returned], kind="stable")
        PointCloud.from_xyz_points(sweep.points()[sweep.returned][by_time]).save(f"my_drive/top/{frame}.pcd")
        Image.new("RGB", (1920, 1080), "grey").save(f"my_drive/front/{frame}.jpg")
    log = recognise(Path("my_drive")).read()
    assert log.origin.time_ns == LONG_AGO and [image.time for image in log.images] == pytest.approx([0.04, 0.14])
    assert log.cameras[0].cx == 960 and len(log.lidars[0].elevations) == 8
    assert [(track.id, track.label) for track in log.tracks] == [("7", "car")]


@pytest.fixture
def my_rig(log, listing, folder, monkeypatch):
    """Installs the parser as the manual says, and writes a log for it in map coordinates."""
    (folder / "site/my_package").mkdir(parents=True)
    shutil.copy(HERE / "my_parser.py", folder / "site/my_package/parser.py")
    declare(folder / "site", "my_package", listing("datasets.md", "toml"))
    monkeypatch.syspath_prepend(folder / "site")

    (camera,), (lidar,), times = log.cameras, log.lidars, [capture.time for capture in log.sweeps]
    rig = {
        "times_ns": [LONG_AGO + round(time * 1e9) for time in times],
        "poses": (pose(*FAR_AWAY) @ log.ego.at(times)).tolist(),
        "ego_from_camera": camera.ego_from_sensor.tolist(),
        "ego_from_lidar": lidar.ego_from_sensor.tolist(),
        "lens": [camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy],
        "beams": [lidar.elevations, lidar.heights, lidar.azimuth_step, lidar.period, lidar.clockwise],
    }
    Path("rig").mkdir()
    Path("rig/my_rig.yaml").write_text(yaml.safe_dump(json.loads(json.dumps(rig))))
    for image, capture in zip(log.images, log.sweeps, strict=True):
        sweep = capture.load()
        columns = {name: getattr(sweep, name)[sweep.returned] for name in ("times", "rings", "intensities")}
        points = motion.compensate(sweep, lidar, log.ego, capture.time)[sweep.returned] + FAR_AWAY
        np.savez(f"rig/{capture.frame}", image=image.load(), points=points, **columns)
    yield Path("rig")
    for name in ("my_package", "my_package.parser"):
        sys.modules.pop(name, None)


def test_a_third_partys_log_is_recognised_and_trained_on(my_rig, shell, log):
    sweep, truth = recognise(my_rig).read().sweeps[1].load(), log.sweeps[1].load()
    assert np.sort(sweep.ranges[sweep.returned]) == pytest.approx(np.sort(truth.ranges[truth.returned]), abs=0.01)
    shell(
        "ns-train splatad-small --data rig --timestamp run --max-num-iterations 2 --machine.device-type cpu "
        "--pipeline.model.training.densification.max-gaussians 500 --pipeline.datamanager.downscale-factor 2"
    )
    origin = Simulator.load("outputs/rig/splatad-small/run").origin
    assert origin.time_ns == LONG_AGO and origin.position == pytest.approx(FAR_AWAY + log.ego.at(0)[:3, 3])


def test_a_third_partys_parser_is_a_subcommand_and_names_a_damaged_file(my_rig):
    subcommands = runpy.run_path(importlib.util.find_spec("splatad_ns.plugin.dataparsers").origin)["Dataparser"]
    parser = tyro.cli(subcommands, args=["myrig-data", "--data", "rig"])
    (my_rig / "1.npz").write_text("damaged")
    with pytest.raises(LogError, match=r"1\.npz"):
        parser.read().sweeps[1].load()


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("splatad_ns.drive.files", "common_size numbered_files read_image reading report_gaps"),
        ("splatad_ns.drive.labels", "Box time_met tracks_from"),
        ("splatad_ns.drive.log", "DriveLog ImageCapture LogError Origin SweepCapture"),
        ("splatad_ns.drive.poses", "POSE_REACH from_quaternions trajectory_from within_poses"),
        ("splatad_ns.drive.sensors", "Camera Lidar opencv_camera"),
        ("splatad_ns.drive.sequences", "choose find_folders"),
    ],
)
def test_what_the_example_parser_imports_is_there_or_has_an_upgrade_step(module, names, upgrade_steps):
    """The manual calls dataparsers/argoverse2.py a complete example, so other parsers import what it did."""
    present = dir(importlib.import_module(module)) if importlib.util.find_spec(module) else []
    assert set(names.split()) <= set(present) or module in upgrade_steps
