"""Topics and frames: those of the bag that a scene came from, and the default ones."""

import re
import warnings
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import strategies as st
from properties import for_all
from ros_bag import matrix, pixels, places, stamp, xyz

from splatad_ns.drive.ros_names import RosNames, RosSensor
from splatad_ns.geometry import to_parent
from splatad_ns.simulation.bag.layout import layout_of

TOPIC = re.compile(r"(?!.*__)(/[A-Za-z_][A-Za-z0-9_]*)+")
FRONT = RosSensor("/cam/f/image_color/compressed", "f_optical", "/cam/f/camera_info", "png")
LEFT = RosSensor("cam/l/image_raw", "/l_link", None, None, "bayer_grbg8", optical=False)
NAMES = RosNames("odom", "base", {"front": FRONT, "front_left": LEFT, "top": RosSensor("/points", "velo")}, "/ins/odom")


def with_sensors(**sensors):
    return replace(NAMES, sensors=NAMES.sensors | sensors)


@pytest.fixture(scope="module")
def bag(bag_of, street_with):
    cameras = ["front", "front_left", {"name": "wide", "like": "front", "width": 40}]
    return bag_of(street_with(ros_names=NAMES), cameras=cameras)


def test_a_scene_from_a_bag_keeps_its_topics_frames_and_kinds_of_message(bag, street):
    found = {
        topic: (bag.kinds[topic].rpartition("/")[2], messages[0].header.frame_id)
        for topic, messages in bag.topics.items()
        if not topic.startswith(("/tf", "/clock", "/splatad")) and not topic.endswith("depth")
    }
    assert found == {
        "/cam/f/image_color/compressed": ("CompressedImage", "f_optical"),
        "/cam/f/camera_info": ("CameraInfo", "f_optical"),
        "/cam/l/image_raw": ("Image", "l_link"),
        "/cam/l/camera_info": ("CameraInfo", "l_link"),
        "/points": ("PointCloud2", "velo"),
        "/ins/odom": ("Odometry", "odom"),
        "/sensing/camera/wide/image_raw": ("Image", "wide_optical_link"),
        "/sensing/camera/wide/camera_info": ("CameraInfo", "wide_optical_link"),
    }
    (image,), (mosaic,) = bag[FRONT.topic], bag["/cam/l/image_raw"]
    decoded = cv2.imdecode(np.frombuffer(image.data, np.uint8), cv2.IMREAD_UNCHANGED)
    np.testing.assert_array_equal(decoded[..., ::-1], street.render_camera("front", 0.4).rgb)
    assert image.format == "rgb8; png compressed bgr8" and mosaic.encoding == "bayer_grbg8"
    reds = street.render_camera("front_left", 0.4).rgb[::2, 1::2, 0]
    np.testing.assert_array_equal(pixels(mosaic)[::2, 1::2, 0], reds)
    assert "is written as" not in bag.notes and "given the frame" not in bag.notes


def test_a_camera_whose_frame_was_not_optical_looks_along_x(bag, street):
    link, optical = bag.mountings()["l_link"], street.cameras["front_left"].ego_from_sensor
    np.testing.assert_allclose(link, optical[:, [2, 0, 1, 3]] * (1, -1, -1, 1), atol=1e-6)
    np.testing.assert_allclose(bag.mountings()["f_optical"], street.cameras["front"].ego_from_sensor, atol=1e-6)


def test_odometry_has_the_pose_of_tf_and_a_twist_in_the_vehicles_frame(bag_of, street_with):
    path = [{"time": 0, "position": [0, 0, 0], "yaw_deg": 80}, {"time": 1, "position": [0, 4, 0], "yaw_deg": 100}]
    bag = bag_of(street_with(ros_names=NAMES), cameras=[], ego={"poses": path})
    index = [stamp(each) for each in bag["/ins/odom"]].index(10_500_000_000)
    odometry, (move,) = bag["/ins/odom"][index], bag["/tf"][index].transforms
    assert (odometry.child_frame_id, move.child_frame_id, move.header.frame_id) == ("base", "base", "odom")
    np.testing.assert_array_equal(matrix(odometry.pose.pose), matrix(move.transform))
    np.testing.assert_allclose(xyz(odometry.twist.twist.linear), [4, 0, 0], atol=1e-6)
    np.testing.assert_allclose(xyz(odometry.twist.twist.angular), [0, 0, np.radians(20)], atol=1e-6)


def test_a_cloud_that_was_in_the_vehicles_frame_still_is(bag_of, bag, street_with, street):
    moved = bag_of(street_with(ros_names=with_sensors(top=RosSensor("/points", "base"))), cameras=[])
    (cloud,), mounting = moved["/points"], street.lidars["top"].ego_from_sensor
    assert cloud.header.frame_id == "base" and "/tf_static" not in moved.topics
    np.testing.assert_allclose(places(cloud), to_parent(mounting, places(bag["/points"][0])), atol=1e-4)


def test_cameras_that_shared_a_frame_and_a_camera_info_each_get_their_own(street_with, street):
    names = with_sensors(front_left=replace(FRONT, topic="/cam/f/2nd__image", encoding="nv12"))
    with pytest.warns(UserWarning) as caught:
        layout = layout_of(street_with(ros_names=names), list(street.cameras.values()))
    front, left = layout.outlets.values()
    assert (front.topic, front.frame, front.info_topic) == (FRONT.topic, FRONT.frame, FRONT.info_topic)
    assert (left.topic, left.info_topic) == ("/cam/f/sensor_2nd_image", "/cam/f/camera_info_2")
    assert (left.frame, left.encoding, len(caught)) == ("front_left_optical_link", "rgb8", 4)
    np.testing.assert_array_equal(layout.mountings[left.frame], street.cameras["front_left"].ego_from_sensor)


def test_a_recorded_sensor_keeps_its_default_names_whatever_else_is_rendered(street):
    other = replace(street.cameras["front"], name="front-left")
    outlets = layout_of(street, [other, street.cameras["front_left"]]).outlets
    assert outlets["front_left"].topic == "/sensing/camera/front_left/image_raw"
    assert outlets["front-left"].topic == layout_of(street, [other]).outlets["front-left"].topic


ODD_NAMES = st.sampled_from(["base", "a b", "a_b", "a_b_2", "a_optical", "a", "0", "../x", "é", "_", "x" * 300, "top"])


@for_all(st.lists(st.tuples(ODD_NAMES | st.text(min_size=1), st.booleans()), max_size=8, unique_by=lambda e: e[0]))
def test_any_sensors_get_names_that_ros_allows_and_that_differ(street, named):
    kinds = street.lidars["top"], street.cameras["front"]
    with warnings.catch_warnings(action="error"):
        layout = layout_of(street, [replace(kinds[is_camera], name=name) for name, is_camera in named])
    outlets = layout.outlets.values()
    topics = [
        topic for each in outlets for topic in (each.topic, each.info_topic, each.depth_topic, each.labels) if topic
    ]
    frames = [layout.world_frame, layout.ego_frame, *(each.frame for each in outlets)]
    assert len(outlets) == len(named) and len(set(topics)) == len(topics) and len(set(frames)) == len(frames)
    assert all(TOPIC.fullmatch(name) and len(name) < 230 for name in (*topics, *(f"/{frame}" for frame in frames)))
