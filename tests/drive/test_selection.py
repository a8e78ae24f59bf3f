from dataclasses import replace

import numpy as np
import pytest
from hall import lidar_log, pose, trajectory

from splatad_ns.drive.log import ImageCapture, LogError
from splatad_ns.drive.selection import downscale, select, split
from splatad_ns.drive.sensors import Camera

PIXELS = np.random.default_rng(0).integers(0, 256, (11, 14, 3), dtype=np.uint8)


def make_log(direction="top_to_bottom"):
    front = Camera("front", np.eye(4), 14, 11, 20.0, 21.0, 7.2, 5.1, 0.03, direction)
    back = replace(front, name="back")
    images = [ImageCapture(front, n, n / 10, lambda: PIXELS) for n in range(5)]
    images.append(ImageCapture(back, 3, 0.3, lambda: PIXELS))
    log = lidar_log(trajectory(lambda _: pose(), [0]), [0.0, 0.1, 0.2])
    return replace(log, cameras=(front, back), images=tuple(images))


def frames(log):
    found = {}
    for capture in (*log.images, *log.sweeps):
        found.setdefault(capture.sensor.name, []).append(capture.frame)
    return found


def test_selection_keeps_the_named_sensors_between_both_frames():
    log = select(make_log(), ["front", "top"], first_frame=1, last_frame=3)
    assert frames(log) == {"front": [1, 2, 3], "top": [1, 2]}
    assert [camera.name for camera in log.cameras] == ["front"]


@pytest.mark.parametrize(
    ("choose", "message"),
    [
        (lambda log: select(log, ["left"]), "no sensor named left. Choose from front, back, top"),
        (lambda log: select(log, first_frame=9), "frames from 0 to 4"),
        (lambda log: downscale(log, 0), "factor from 1 to 11"),
        (lambda log: downscale(log, 12), "factor from 1 to 11"),
        (lambda log: split(log, 1), "2 or more"),
    ],
)
def test_an_impossible_choice_says_what_is_possible(choose, message):
    with pytest.raises(LogError, match=message):
        choose(make_log())


@pytest.mark.parametrize(("every", "held"), [(2, {"front": [1, 3], "top": [1]}), (4, {"front": [3]}), (0, {})])
def test_each_sensor_is_split_by_itself_and_a_lone_capture_trains(every, held):
    log = make_log()
    train, held_out = split(log, every)
    assert frames(held_out) == held
    assert frames(train) == {name: [n for n in ns if n not in held.get(name, [])] for name, ns in frames(log).items()}


def test_downscaling_averages_whole_blocks_and_keeps_the_rays():
    log = downscale(make_log(), 3)
    camera = log.cameras[0]
    assert log.images[0].sensor is camera
    assert (camera.width, camera.height) == (4, 3)
    np.testing.assert_allclose(log.images[0].load(), PIXELS[:9, :12].reshape(3, 3, 4, 3, 3).mean(axis=(1, 3)), atol=0.6)
    # The small pixel (2, 1) has the same centre as the full-size pixel (7, 4).
    assert (2.5 - camera.cx) / camera.fx == pytest.approx((7.5 - 7.2) / 20)
    assert (1.5 - camera.cy) / camera.fy == pytest.approx((4.5 - 5.1) / 21)


@pytest.mark.parametrize("direction", ["top_to_bottom", "bottom_to_top", "left_to_right", "right_to_left"])
def test_downscaling_keeps_the_time_of_every_line(direction):
    def line_times(image):
        lines = image.sensor.height if "top" in direction else image.sensor.width
        sign = 1 if direction in ("top_to_bottom", "left_to_right") else -1
        return image.time + sign * ((np.arange(lines) + 0.5) / lines - 0.5) * image.sensor.readout_time

    log = make_log(direction)
    small = line_times(downscale(log, 3).images[2])
    np.testing.assert_allclose(small, line_times(log.images[2])[1::3][: len(small)])
