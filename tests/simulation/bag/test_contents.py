"""A bag holds what `Simulator` gives, as an independent reader decodes it."""

import cv2
import numpy as np
import pytest
import yaml
from ros_bag import matrix, pixels, places, points, stamp, xyz
from rosbags.highlevel import AnyReader

from splatad_ns.drive.log import Origin
from splatad_ns.formats.ros_types import TYPES
from splatad_ns.geometry import rigid, to_child, to_parent
from splatad_ns.simulation import Scenario, SimulationError
from splatad_ns.simulation.channels import channels

ORIGIN = Origin(1_700_000_000_123_456_789, (512_345.678, 5_412_345.678, 321.0))
WORLD_FROM_SCENE = rigid(translation=ORIGIN.position)
SCENARIO = {"start": 0.2, "end": 0.4, "ego": {"shift": [{"left": 0.5}]}, "actors": [{"id": "turning", "remove": True}]}
CAMERA, CLOUD = "/sensing/camera/front", "/sensing/lidar/top/pointcloud_raw_ex"


def seconds(message):
    return (stamp(message) - ORIGIN.time_ns) / 1e9


@pytest.fixture(scope="module")
def edited(street_with):
    return Scenario.of(SCENARIO).apply(street_with(origin=ORIGIN))


@pytest.fixture(scope="module")
def times(edited):
    """Of each sensor's second capture."""
    return {channel.sensor.name: channel.times[1] for channel in channels(Scenario.of(SCENARIO), edited)}


@pytest.fixture(scope="module")
def bag(bag_of, street_with):
    return bag_of(street_with(origin=ORIGIN), labels=True, **SCENARIO)


def test_images_and_depths_are_the_simulators(bag, edited, times):
    photo = edited.render_camera("front", times["front"])
    image, depth, info = (bag[f"{CAMERA}/{name}"][1] for name in ("image_raw", "depth", "camera_info"))
    assert (image.encoding, depth.encoding) == ("rgb8", "32FC1") and len(bag[f"{CAMERA}/image_raw"]) == 3
    np.testing.assert_array_equal(pixels(image), photo.rgb)
    np.testing.assert_array_equal(pixels(depth, "<f4")[..., 0], np.where(photo.depth > 0, photo.depth, np.nan))
    assert (photo.depth == 0).any() and seconds(image) == pytest.approx(photo.time, abs=1e-6)
    assert len({(stamp(each), each.header.frame_id) for each in (image, depth, info)}) == 1


def test_clouds_have_autowares_layout_and_the_simulators_returns_in_firing_order(bag, edited, times):
    cloud, sweep = bag[CLOUD][1], edited.render_lidar("top", times["top"])
    assert [(field.name, field.offset, field.datatype) for field in cloud.fields] == [
        *(("x", 0, 7), ("y", 4, 7), ("z", 8, 7), ("intensity", 12, 2), ("return_type", 13, 2), ("channel", 14, 4)),
        *(("azimuth", 16, 7), ("elevation", 20, 7), ("distance", 24, 7), ("time_stamp", 28, 6)),
    ]
    read, returns = points(cloud), sweep.take(sweep.returned)
    returns = returns.take(np.lexsort([returns.rings, returns.times]))
    assert cloud.point_step == 32 and 1000 < len(read) < len(sweep.ranges)
    np.testing.assert_allclose(places(cloud), returns.points(), atol=1e-5)
    np.testing.assert_array_equal(read["channel"], returns.rings)
    np.testing.assert_allclose(read["intensity"], 255 * returns.intensities, atol=0.501)
    assert seconds(cloud) == pytest.approx(times["top"] - edited.lidars["top"].period / 2, abs=1e-6)
    np.testing.assert_allclose(seconds(cloud) + read["time_stamp"] / 1e9, times["top"] + returns.times, atol=1e-6)
    flat = read["distance"] * np.cos(read["elevation"])
    polar = flat * np.cos(read["azimuth"]), flat * np.sin(read["azimuth"]), read["distance"] * np.sin(read["elevation"])
    np.testing.assert_allclose(np.column_stack(polar), places(cloud), atol=1e-3)


def test_poses_are_in_the_logs_own_world_to_a_millimetre(bag, edited):
    for topic, sensor in ((f"{CAMERA}/image_raw", edited.cameras["front"]), (CLOUD, edited.lidars["top"])):
        for message in bag[topic]:
            true = WORLD_FROM_SCENE @ edited.ego.at(seconds(message)) @ sensor.ego_from_sensor
            np.testing.assert_allclose(bag.world_from(message.header.frame_id, stamp(message)), true, 0, 1e-3)
    (move,) = bag["/tf"][0].transforms
    assert (move.header.frame_id, move.child_frame_id) == ("map", "base_link")
    assert {each.header.frame_id for each in bag["/tf_static"][0].transforms} == {"base_link"}


def test_every_capture_has_the_boxes_of_its_stamp(bag, edited):
    boxes = {stamp(message): message for message in bag["/splatad/boxes"]}
    for capture in (*bag[f"{CAMERA}/image_raw"], *bag[CLOUD]):
        message, time = boxes[stamp(capture)], seconds(capture)
        present = [name for name, track in edited.actors.items() if track.trajectory.covers(time)]
        assert [each.id for each in message.detections] == present and "turning" not in present and present
        assert message.header.frame_id == "map"
        for each in message.detections:
            track = edited.actor(each.id)
            assert each.results[0].hypothesis.class_id == track.label and tuple(xyz(each.bbox.size)) == track.size
            np.testing.assert_allclose(matrix(each.bbox.center), WORLD_FROM_SCENE @ track.trajectory.at(time), 0, 1e-6)
    clearing, *markers = bag["/splatad/markers"][2].markers
    shown = boxes[stamp(clearing)].detections
    assert clearing.action == 3 and [each.id for each in markers] == [edited.instances[each.id] for each in shown]
    for marker, box in zip(markers, shown, strict=True):
        assert (matrix(marker.pose) == matrix(box.bbox.center)).all() and (
            xyz(marker.scale) == xyz(box.bbox.size)
        ).all()


def test_an_actor_has_a_box_only_while_it_exists(bag_of, street):
    path = [{"time": 0.35, "position": [9, 0, 1]}, {"time": 0.45, "position": [10, 0, 1]}]
    removed = [{"id": name, "remove": True} for name in street.actors if name != "turning"]
    bag = bag_of(street, cameras=[], actors=[*removed, {"id": "turning", "poses": path}])
    counts = {stamp(message) / 1e9 - 10: len(message.detections) for message in bag["/splatad/boxes"]}
    assert [time for time, count in counts.items() if count] == pytest.approx([0.35, 0.4], abs=1e-6) and len(counts) > 4


def test_points_land_on_the_depth_image_by_the_bag_alone(bag):
    cloud, depth, info = bag[CLOUD][1], bag[f"{CAMERA}/depth"][1], bag[f"{CAMERA}/camera_info"][1]
    fired = stamp(cloud) + points(cloud)["time_stamp"].astype(np.int64)
    in_world = to_parent(bag.world_from(cloud.header.frame_id, fired), places(cloud))
    seen = to_child(bag.world_from(depth.header.frame_id, stamp(depth)), in_world)
    seen = seen[seen[:, 2] > 1]
    at = cv2.projectPoints(seen, np.zeros(3), np.zeros(3), np.reshape(info.k, (3, 3)), np.array(info.d))[0][:, 0]
    inside = ((at > 0) & (at < (info.width - 1, info.height - 1))).all(axis=1)
    columns, rows = np.rint(at[inside]).astype(int).T
    assert inside.sum() > 500
    assert np.nanmedian(np.abs(pixels(depth, "<f4")[rows, columns, 0] / seen[inside, 2] - 1)) < 0.05


def test_labels_are_the_simulators(bag, edited, times):
    labels, own = edited.label_camera("front", times["front"]), "/splatad/labels/front"
    np.testing.assert_array_equal(pixels(bag[f"{own}/instances"][1], "<u2")[..., 0], labels.instances)
    np.testing.assert_allclose(pixels(bag[f"{own}/coverage"][1], "<f4")[..., 0], labels.coverage)
    np.testing.assert_allclose(pixels(bag[f"{own}/flow"][1], "<f4"), labels.flow, atol=1e-3)
    numbers = {each.class_name: each.class_id for each in bag["/splatad/instance_names"][0].class_map}
    detections = bag[f"{own}/boxes"][1].detections
    assert (
        [each.id for each in detections] == [box.actor for box in labels.boxes] and detections and numbers["sky"] == 1
    )
    for each in detections:
        rows, columns = np.nonzero(labels.instances == numbers[each.id])
        centre = each.bbox.center.position
        assert (centre.x, each.bbox.size_x) == ((columns.min() + columns.max()) / 2, np.ptp(columns) + 1)
        assert (centre.y, each.bbox.size_y) == ((rows.min() + rows.max()) / 2, np.ptp(rows) + 1)

    rays, sweep = edited.label_lidar("top", times["top"]), edited.render_lidar("top", times["top"])
    order = np.lexsort([sweep.rings, sweep.times])
    read = pixels(bag["/splatad/labels/top/instances"][1], "<u2").ravel()
    np.testing.assert_array_equal(read, rays.instances[order[sweep.returned[order]]])


def test_messages_come_in_time_order_and_after_the_poses_that_they_need(bag):
    clock = [message.clock.sec * 10**9 + message.clock.nanosec for message in bag["/clock"]]
    assert bag.order == sorted(bag.order) and set(np.diff(clock)) == {10**7}
    assert clock == bag.published["/clock"] == [stamp(message.transforms[0]) for message in bag["/tf"]]
    assert bag.published["/tf_static"] == clock[:1]
    for cloud, published in zip(bag[CLOUD], bag.published[CLOUD], strict=True):
        assert 0 <= published - stamp(cloud) - int(points(cloud)["time_stamp"].max()) < 11 * 10**6
        assert published in clock and clock[0] + 2 * 10**8 <= stamp(cloud) and published + 10**8 < clock[-1]


def test_the_folder_is_a_rosbag2_that_humble_parses(bag):
    assert sorted(path.name for path in bag.folder.iterdir()) == ["coverage.csv", "drive_0.mcap", "metadata.yaml"]
    about = yaml.safe_load((bag.folder / "metadata.yaml").read_text())["rosbag2_bagfile_information"]
    assert (about["version"], about["storage_identifier"]) == (8, "mcap")
    assert about["relative_file_paths"] == ["drive_0.mcap"] and about["message_count"] == len(bag.order)
    topics = [each["topic_metadata"] for each in about["topics_with_message_count"]]
    offers = {topic["name"]: yaml.safe_load(topic["offered_qos_profiles"])[0] for topic in topics}
    assert {offer["reliability"] for offer in offers.values()} == {1}
    assert [name for name, offer in offers.items() if offer["durability"] == 1] == [
        "/tf_static",
        "/splatad/instance_names",
    ]
    for path in (bag.folder, bag.folder / "drive_0.mcap"):
        with AnyReader([path]) as reader:
            assert sum(1 for _ in reader.messages()) == len(bag.order)


def test_the_definitions_have_the_hashes_that_ros_generates_for_vision_msgs():
    assert [TYPES.hash_rihs01(f"vision_msgs/msg/{name}") for name in ("Detection3DArray", "LabelInfo")] == [
        "RIHS01_793f5eab9595ac1c0da07873cc859db42eae51f0ee76056db8562515d830e018",
        "RIHS01_3d37df4015cdf660cc851c51897f2acd957e1ca6205ba0a99aebffb9406b0783",
    ]


@pytest.mark.parametrize(("tf", "topics"), [("static", {"/tf_static"}), ("none", set())])
def test_without_poses_the_boxes_are_in_the_vehicles_frame(bag_of, street_with, street, tf, topics):
    bag = bag_of(street_with(origin=ORIGIN), tf, cameras=[])
    message = bag["/splatad/boxes"][2]
    box, time = message.detections[0], seconds(message)
    assert {"/tf", "/tf_static"} & set(bag.topics) == topics and message.header.frame_id == "base_link"
    in_scene = street.ego.at(time) @ matrix(box.bbox.center)
    np.testing.assert_allclose(in_scene, street.actor(box.id).trajectory.at(time), atol=1e-6)


def test_a_clock_that_starts_at_zero_is_moved_alike_in_every_render(bag_of, bag, street):
    for time in (0, 0.7):
        early = bag_of(street, start=time, end=time, cameras=[])
        assert stamp(early[CLOUD][0]) == round(1e9 * (10 + time - 0.05)) and "10 s after the log's" in early.notes
    assert "after the log's" not in bag.notes


def test_a_clock_past_2038_is_refused(bag_of, street_with):
    with pytest.raises(SimulationError, match="ROS 2's ends at 2,147,483,648 s"):
        bag_of(street_with(origin=Origin(2**31 * 10**9)))


def test_a_lidar_that_does_not_spin_is_stamped_at_its_first_ray(bag_of, street, tmp_path):
    (tmp_path / "down.csv").write_text("azimuth_deg,elevation_deg,time\n0,-15,0.3\n9,-15,-0.4\n0,80,-0.5\n")
    (tmp_path / "up.csv").write_text("azimuth_deg,elevation_deg\n0,80\n")
    lidars = [{"name": name, "rays": str(tmp_path / f"{name}.csv")} for name in ("down", "up")]
    bag = bag_of(street, labels=True, cameras=[], lidars=lidars)
    (cloud,), (empty,) = (bag[f"/sensing/lidar/{name}/pointcloud_raw_ex"] for name in ("down", "up"))
    assert stamp(cloud) == 9_900_000_000 and empty.width == 0
    np.testing.assert_allclose(points(cloud)["time_stamp"] / 1e9, [0.1, 0.8], atol=1e-6)
    np.testing.assert_allclose(np.degrees(points(cloud)["azimuth"]), [9, 0], atol=1e-3)
    assert bag.world_from(cloud.header.frame_id, [9_800_000_000, 10_800_000_000]).shape == (2, 4, 4)
