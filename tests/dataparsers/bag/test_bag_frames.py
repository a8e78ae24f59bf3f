"""Mountings, poses and clocks: from tf, from topics and from the rig file."""

import pickle
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import yaml
from bags import ODOMETRY, TF, Recording, header, pose_fields, stamp_of, transform
from lidar_drivers import hesai
from PIL import Image
from ray import cloudpickle
from same_drive import assert_same_captures, assert_same_returns, assert_same_tracks, moved

from splatad_ns.dataparsers.bag import Bag
from splatad_ns.drive.log import LogError
from splatad_ns.sensors.camera import LEVEL_FROM_OPTICAL
from splatad_ns.simulation.paths import pose

FRONT, POINTS = "/camera/front/image_raw", "/lidar/top/points"
inv = np.linalg.inv


def mountings(recording):
    return recording.on("/tf_static")[0]["transforms"]


def dated_poses(recording):
    ego = recording.log.ego
    return zip(map(recording.stamp, ego.times), recording.in_map(ego.world_from_body), strict=True)


def rig_of(truth):
    def mounted(sensor):
        return {"ego_from_sensor": {"matrix": sensor.ego_from_sensor.tolist()}}

    cameras = {f"/camera/{each.name}/image_raw": mounted(each) for each in truth.cameras}
    return {"cameras": cameras, "lidars": {POINTS: mounted(truth.lidars[0])}}


def test_a_deep_tree_with_slashes_and_mountings_that_are_sent_again_and_again(truth, read):
    recording, kit, footprint = Recording(truth, poses=None), pose(1, 0.1, 1.5, 0.3), pose(z=-0.4)
    recording.drop("/tf_static")
    map_from_odom = pose(4e5, 5e6, 70, 1.0)
    for stamp, place in dated_poses(recording):
        links = [("/map", "/odom", map_from_odom), ("odom", "base_footprint", inv(map_from_odom) @ place @ footprint)]
        links += [("base_footprint", "base_link", inv(footprint)), ("/base_link", "kit", kit)]
        links += [("kit", f"/{recording.frame(each)}", inv(kit) @ each.ego_from_sensor) for each in truth.sensors]
        recording.add("/tf", TF, {"transforms": [transform(stamp, *link) for link in links]}, stamp)
    assert_same_captures(log := read(recording), truth)
    assert (log.ros_names.world_frame, log.ros_names.ego_frame, read.notes) == ("map", "base_link", "")


@pytest.mark.parametrize(("step", "world"), [(0.002, "map"), (0.4, "odom")])
def test_a_localisers_corrections_are_taken_unless_they_jump(truth, read, step, world):
    recording = Recording(replace(truth, origin=replace(truth.origin, position=(0, 0, 0))), poses=None)
    for number, (stamp, place) in enumerate(dated_poses(recording)):
        links = [("map", "odom", pose(y=step * (number // 10))), ("odom", "base_link", place)]
        recording.add("/tf", TF, {"transforms": [transform(stamp, *link) for link in links]}, stamp)
    log = read(recording)
    aside = (moved(log.ego.world_from_body, log, recording.log) - truth.ego.world_from_body)[-1, 1, 3]
    assert log.ros_names.world_frame == world and aside == pytest.approx(2 * step * (world == "map"), abs=1e-9)
    assert ("jump by up to 0.40 m" in read.notes) == (world == "odom")
    assert read(recording, {"world_frame": "map"}).ros_names.world_frame == "map"


def test_an_image_that_names_the_cameras_link_looks_along_x(recording, truth, read):
    link = truth.cameras[0].ego_from_sensor @ inv(LEVEL_FROM_OPTICAL)
    mountings(recording)[0] = transform(0, "base_link", "front_optical", link)
    assert_same_captures(log := read(recording), truth)
    assert not log.ros_names.sensors["front"].optical and "look along its x axis" in read.notes


def test_odometry_of_another_frame_on_the_vehicle_and_before_its_filter_begins(truth, read):
    recording, imu = Recording(truth, poses=None), pose(0.5, -0.2, 0.3, 3.0)
    mountings(recording).extend([transform(0, "base_link", "imu", imu), transform(0, "map", "base_link", np.eye(4))])
    for stamp, place in dated_poses(recording):
        fields = {"header": header(stamp, "map"), "child_frame_id": "imu", "pose": {"pose": pose_fields(place @ imu)}}
        recording.add("/ins", ODOMETRY, fields)
    recording.add("/ins", ODOMETRY, {"header": header(stamp - 10**9, "map"), "child_frame_id": "imu"})
    assert_same_captures(read(recording), truth)


def test_poses_that_name_no_moving_frame_are_used_only_when_asked_for(truth, read):
    cameras = replace(truth, lidars=(), sweeps=())
    recording = Recording(cameras, poses=None)
    for stamp, place in dated_poses(recording):
        recording.add(
            "/pose", "geometry_msgs/msg/PoseStamped", {"header": header(stamp, "map"), "pose": pose_fields(place)}
        )
    with pytest.raises(LogError, match="poses"):
        read(recording)
    assert_same_captures(read(recording, topics=("/pose",)), cameras)


def test_a_flag_chooses_among_the_sources_of_poses(truth, read):
    recording = Recording(truth)
    for stamp, place in dated_poses(recording):
        fields = {"pose": {"pose": pose_fields(pose(z=5) @ place)}, "child_frame_id": "base_link"}
        recording.add("/gnss", ODOMETRY, fields | {"header": header(stamp, "map")})
    assert_same_captures(usual := read(recording), truth)
    assert "--topics can choose /gnss" in read.notes
    assert read(recording, topics=("/gnss",)).origin.position[2] == pytest.approx(usual.origin.position[2] + 5)
    with pytest.raises(LogError, match="several sources of poses"):
        read(recording, topics=("/gnss", "/tf"))


def test_boxes_in_the_lidars_frame_are_placed_in_the_world(truth, read):
    recording = Recording(truth, boxes=True)
    boxes = iter(recording.on("/boxes"))
    for track in truth.tracks:
        lidar = truth.ego.at(track.trajectory.times) @ truth.lidars[0].ego_from_sensor
        for seen, message in zip(inv(lidar) @ track.trajectory.world_from_body, boxes, strict=False):
            message["header"]["frame_id"], message["detections"][0]["bbox"]["center"] = "top", pose_fields(seen)
    assert_same_tracks(read(recording), truth)
    for message in recording.on("/boxes"):
        message["detections"][0]["id"] = ""
    assert not read(recording).tracks and "none with a track id" in read.notes


@pytest.mark.parametrize("poses", ["/tf", "/odom"])
def test_a_bag_without_tf_static_takes_its_mountings_from_the_rig_file(truth, read, poses):
    recording = Recording(truth, poses)
    recording.drop("/tf_static")
    with pytest.raises(LogError, match=r"has no mounting.*lacks /tf_static.*ego_from_sensor.*rig\.yaml"):
        read(recording)
    assert_same_captures(log := read(recording, rig_of(truth)), truth)
    assert_same_returns(log, truth)


def test_a_sensor_that_moves_on_the_vehicle_or_has_no_frame_of_its_own_is_refused(recording, truth, read):
    for image in recording.on(FRONT):
        image["header"] = image["header"] | {"frame_id": "base_link"}
    with pytest.raises(LogError, match=f"{FRONT} has no mounting"):
        read(recording)
    recording = Recording(truth)
    del mountings(recording)[0]
    for number, (stamp, _) in enumerate(dated_poses(recording)):
        recording.add(
            "/tf", TF, {"transforms": [transform(stamp, "base_link", "front_optical", pose(yaw=number))]}, stamp
        )
    with pytest.raises(LogError, match="'front_optical', moves against 'base_link'"):
        read(recording)


def shift_clock(recording, topic, seconds, first=0):
    for fields in recording.on(topic)[first:]:
        fields["header"] = header(stamp_of(fields) + round(seconds * 1e9), fields["header"]["frame_id"])


@pytest.mark.parametrize(("topic", "seconds"), [(POINTS, 37), (POINTS, -1.6e9), (FRONT, -18), ("/odom", 18)])
def test_clocks_that_disagree_are_named_with_a_cure_that_works(truth, read, topic, seconds):
    recording = Recording(truth, "/odom")
    shift_clock(recording, topic, seconds)
    gap = f"{abs(seconds):,.2f} s {'ahead of' if seconds > 0 else 'behind'}"
    with pytest.raises(LogError, match=f"clocks disagree. The stamps of {topic} are {gap}") as caught:
        read(recording)
    assert_same_captures(read(recording, str(caught.value).split("`")[1]), truth)


def test_a_moved_clock_takes_absolute_point_times_along(truth, read):
    origin = replace(truth.origin, time_ns=truth.origin.time_ns + 10**8)
    late = Recording(replace(truth, origin=origin), sweep_as=hesai)
    recording = Recording(truth)
    recording.drop(POINTS)
    recording.messages += [message for message in late.messages if message[0] == POINTS]
    assert_same_returns(read(recording, {"clocks": {POINTS: -0.1}}), truth, seconds=2e-6)


def test_merged_bags_whose_stamps_agree_are_read(recording, truth, read):
    recording.messages = [(t, kind, at + 10**13 * (t == "/tf"), fields) for t, kind, at, fields in recording.messages]
    assert_same_captures(read(recording), truth)


def test_a_clock_that_stands_or_jumps_is_named(recording, truth, read):
    shift_clock(recording, FRONT, 1e6, first=3)
    with pytest.raises(LogError, match=rf"clock of {FRONT} jumps by \+1,000,000.10 s at 0.\d\d s"):
        read(recording)
    for image in recording.on(FRONT):
        image["header"] = header(0, "front_optical")
    with pytest.raises(LogError, match="repeat, so they date nothing") as caught:
        read(recording)
    log = read(recording, str(caught.value).split("`")[1])
    assert log.images[0].time - log.images[4].time == pytest.approx(truth.images[0].time - truth.images[4].time + 0.07)


def test_the_rig_file_takes_the_keys_of_drive_json(recording, read, tmp_path):
    Image.fromarray(np.arange(28 * 48).reshape(28, 48) < 1000).save(tmp_path / "bonnet.png")
    (tmp_path / "car.yaml").write_text(
        f"cameras:\n  {FRONT[1:]}: {{name: 007, mask: bonnet.png, readout_time: 3e-2}}\n"
        f"  /camera/front_left/image_raw: {{mask: false}}\n"
        f"lidars:\n  {POINTS}:\n    max_range: 80\n    clockwise: true\n"
    )
    read(recording)
    with pytest.warns(UserWarning, match="No message gives the shutter of front_left, so"):
        log = Bag(read.path, rig=tmp_path / "car.yaml").read()
    assert (log.cameras[0].name, log.cameras[0].readout_time, log.lidars[0].max_range) == ("007", 0.03, 80)
    assert log.images[0].mask.sum() == 1000


@pytest.mark.parametrize(
    ("rig", "message"),
    [
        ({"camera": {}}, "camera is not a known key. Did you mean cameras"),
        ({"cameras": {FRONT: {"readout": 0.1}}}, f"for {FRONT}, readout is not a known key. Did you mean readout_time"),
        ({"cameras": {FRONT: {"rectifed": True}}}, "rectifed is not a known key. Did you mean rectified"),
        ({"cameras": {"/camera/front/image": {}}}, f"Did you mean {FRONT}"),
        ({"cameras": {POINTS: {}}}, "under `cameras`, but it holds"),
        ({"lidars": {POINTS: {"sweeps": []}}}, "which a bag settles"),
        ({"lidars": {POINTS: {"ego_from_sensor": {"position": [0, 0, 1]}}}}, "give position with quaternion"),
        ({"clocks": {POINTS: "0,5"}}, 'clocks./lidar/top/points is "0,5"'),
        ({"vehicle_frame": "car"}, "does not join its frame, 'top', to 'car'"),
        ({"version": 2}, "rig format version 2"),
        ([1], "the whole file should be a mapping"),
    ],
)
def test_a_fault_in_the_rig_file_is_named(recording, read, rig, message):
    with pytest.raises(LogError, match=message) as caught:
        read(recording, yaml.safe_dump(rig))
    assert "rig.yaml" in str(caught.value)


def test_the_manuals_rig_file_is_read(recording, read):
    example = (Path(__file__).parents[3] / "docs/bags.md").read_text("utf8").split("```yaml")[1].split("```")[0]
    camera = read(recording, example).cameras[0]
    np.testing.assert_allclose(camera.ego_from_sensor, pose(1.5, 0, 1.6) @ LEVEL_FROM_OPTICAL, atol=1e-12)


def test_a_bag_without_poses_gets_them_from_its_lidar(truth, read):
    log = read(Recording(truth, poses=None))
    ours, theirs = (inv(each.ego.at(each.sweeps[0].time)) @ each.ego.at(each.sweeps[-1].time) for each in (log, truth))
    assert ours == pytest.approx(theirs, abs=0.05)
    assert log.lidar_values["top"][-1].shown == "lidar odometry, levelled by the ground"


@pytest.mark.parametrize("named", [False, True])
def test_a_lidars_frame_that_stands_for_the_vehicle_is_turned_forward_unless_it_is_named(truth, read, named):
    sideways = pose(yaw=-np.pi / 2)
    lidar = replace(truth.lidars[0], ego_from_sensor=np.eye(4))
    sweeps = tuple(replace(sweep, sensor=lidar, load=partial(turned_sweep, sweep, np.pi / 2)) for sweep in truth.sweeps)
    ego = truth.ego.offset_by(truth.lidars[0].ego_from_sensor @ sideways)
    recording = Recording(replace(truth, ego=ego, cameras=(), images=(), lidars=(lidar,), sweeps=sweeps), poses=None)
    recording.drop("/tf_static")
    log = read(recording, {"vehicle_frame": recording.frame(lidar)} if named else None)
    step = (inv(log.ego.at(log.span[0])) @ log.ego.at(log.span[1]))[:2, 3]
    assert step / np.linalg.norm(step) == pytest.approx([0, 1] if named else [1, 0], abs=0.05)
    assert log.lidars[0].ego_from_sensor == pytest.approx(np.eye(4) if named else sideways, abs=0.05)
    assert log.sweeps[0].sensor is log.lidars[0] and (log.ros_names.ego_frame == "base_link") != named


def turned_sweep(capture, angle):
    sweep = capture.load()
    return replace(sweep, azimuths=sweep.azimuths + np.float32(angle))


def test_a_bags_log_can_be_handed_to_another_process(truth, read):
    log = pickle.loads(cloudpickle.dumps(read(Recording(truth), suffix=".mcap")))
    assert_same_returns(log, truth)
