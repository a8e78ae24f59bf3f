from dataclasses import replace

import numpy as np
import pytest
from hall import lidar_log, pose, trajectory

from splatad_ns.drive.log import ImageCapture, LogError
from splatad_ns.drive.selection import downscale, select, split, split_as_released
from splatad_ns.sensors import Camera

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


def timed_log(sweep_times, image_times):
    """From each sensor's times by frame."""
    log = make_log()
    sweeps = tuple(replace(log.sweeps[0], frame=frame, time=time) for frame, time in sweep_times.items())
    images = tuple(replace(log.images[0], frame=frame, time=time) for frame, time in image_times.items())
    return replace(log, cameras=log.cameras[:1], sweeps=sweeps, images=images)


@pytest.mark.parametrize("every", [2, 3])
@pytest.mark.parametrize("lost", [{0}, {3}, {4}, {0, 1}, {2, 7}, {3, 4, 5}])
@pytest.mark.parametrize(("numbering", "delay"), [("kept", 0.01), ("kept", -0.06), ("closed", 0.01), ("in fives", 0)])
def test_lost_sweeps_change_nothing_for_the_other_captures(every, lost, numbering, delay):
    stride, kept = 5 if numbering == "in fives" else 1, [n for n in range(12) if n not in lost]
    numbers = range(len(kept)) if numbering == "closed" else [stride * n for n in kept]
    sweeps = {number: n / 10 + 0.003 * (n % 3) for number, n in zip(numbers, kept, strict=True)}
    _, held_out = split(timed_log(sweeps, {stride * n: n / 10 + delay for n in range(12)}), every)
    assert [round(image.time * 10 - delay * 10) for image in held_out.images] == list(range(every - 1, 12, every))
    assert [round(sweep.time * 10) for sweep in held_out.sweeps] == [n for n in kept if n % every == every - 1]


@pytest.mark.parametrize(
    ("sweeps", "images"),
    [
        ({n: n / 20 for n in range(14)}, dict(enumerate([0.02, 0.12, 0.17, 0.27, 0.37, 0.42, 0.57, 0.67]))),
        ({0: 0, 10: 0.5, 20: 1, 31: 1.55, 40: 2}, {0: -0.03, 6: 0.47, 13: 0.97, 19: 1.52, 24: 1.97}),
    ],
    ids=["uneven images", "keyframes alone"],
)
def test_uneven_times_or_numbers_are_no_loss(sweeps, images):
    assert frames(split(timed_log(sweeps, images))[1]) == {"top": list(sweeps)[1::2], "front": list(images)[1::2]}


def test_the_releases_split_trains_on_the_last_frame():
    train, held_out = split_as_released(timed_log(*({n: n / 10 for n in range(count)} for count in (80, 5))))
    assert frames(train) == {"top": [*range(0, 77, 2), 79], "front": [0, 2, 4]}
    assert frames(held_out) == {"top": [*range(1, 78, 2), 78], "front": [1, 3]}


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
