"""How the ego vehicle and the actors move. No two of them meet, at any speed and over any time."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float64

from splatad_ns.drive.builtin import layout, models
from splatad_ns.drive.builtin.layout import BLOCK_LENGTH, REACH
from splatad_ns.drive.builtin.models import Actor, Part, boxed_actor
from splatad_ns.drive.builtin.poses import level_pose, pitched
from splatad_ns.geometry import Poses, Trajectory

Leg = tuple[float, float]
"""A stretch of a route: its length, and its curvature to the left in radians per metre."""

_MARGIN = 0.2
"""Seconds for which motion is recorded before the first frame and after the last."""
_TOWN_SPEED, _OVERTAKING_SPEED, _WALKING_SPEED = 6.0, 4.0, 1.4
_TURN_RADIUS = 6.5
_TURN_START = _TURN_RADIUS + layout.SIDE_STREET / 2
"""Metres before the middle of a junction at which a right turn starts."""
_RIGHT_TURN: Leg = (_TURN_RADIUS * math.pi / 2, -1 / _TURN_RADIUS)
_ONWARDS: Leg = (math.inf, 0.0)


def ego_trajectory(speed: float, duration: float) -> Trajectory:
    """The vehicle's path: it weaves within its lane, on the ground, with its body rocking a little."""
    times = _times(-_MARGIN, duration + _MARGIN, rate=50)
    amplitude, wavelength = 0.35, max(30.0, 3.5 * speed)
    phase = math.tau * speed * times / wavelength + 0.6
    yaw = np.arctan(amplitude * math.tau / wavelength * np.cos(phase))
    poses = level_pose(_start(speed) + speed * times, layout.EGO_LANE + amplitude * np.sin(phase), 0.0, yaw)
    return Trajectory(times, poses @ pitched(0.003 * np.sin(2.3 * phase)))


def traffic(seed: int, speed: float, duration: float) -> tuple[Actor, ...]:
    """The actors that come within sight of an ego vehicle that drives at `speed`."""
    groups = (_turning, _overtaking, _oncoming, _walking)
    return tuple(
        actor
        for stream, group in enumerate(groups)
        for actor in group(np.random.default_rng([seed, 0, 1 + stream]), speed, duration)
    )


def _start(speed: float) -> float:
    """The ego vehicle's first x: at any speed it nears the junction at x = 0 as the car ahead turns off."""
    return -15.0 - 1.5 * speed


def _turning(rng: np.random.Generator, speed: float, duration: float) -> Iterator[Actor]:
    times = _times(-_MARGIN, min(duration + _MARGIN, 1.2 * REACH / _TOWN_SPEED))
    start = level_pose(-_TURN_START - 2, layout.EGO_LANE, 0)
    poses = start @ _follow([(2.0, 0.0), _RIGHT_TURN, _ONWARDS], 1.4 + _TOWN_SPEED * times)
    yield _car(rng, "turning", 2, Trajectory(times, poses))


def _overtaking(rng: np.random.Generator, speed: float, duration: float) -> Iterator[Actor]:
    headway = 12.0
    for number in range(int(duration / headway) + 1):
        abreast = number * headway - 0.6
        times = _times_in_sight(abreast, _OVERTAKING_SPEED, duration)
        x = _start(speed) + speed * times + _OVERTAKING_SPEED * (times - abreast)
        yield _car(rng, f"overtaking-{number}", 3 * number, Trajectory(times, level_pose(x, layout.FAST_LANE, 0)))


def _oncoming(rng: np.random.Generator, speed: float, duration: float) -> Iterator[Actor]:
    closing = speed + _TOWN_SPEED
    for number, gap in enumerate(np.arange(10 + 0.7 * closing, closing * duration + REACH / 2, 36.0)):
        abreast, x = gap / closing, _start(speed) + gap
        # It turns off where it can do so shortly before it would meet the ego vehicle.
        meeting = x - _TOWN_SPEED * abreast
        junction = math.ceil(meeting / BLOCK_LENGTH) * BLOCK_LENGTH
        approach = x - junction - _TURN_START
        route = [(approach, 0.0), _RIGHT_TURN, _ONWARDS] if approach > 0 and junction - meeting < 25 else [_ONWARDS]
        times = _times_in_sight(abreast, closing, duration)
        poses = level_pose(x, layout.ONCOMING_LANE, 0, math.pi) @ _follow(route, _TOWN_SPEED * times)
        yield _car(rng, f"oncoming-{number}", 1 + 2 * number, Trajectory(times, poses))


def _walking(rng: np.random.Generator, speed: float, duration: float) -> Iterator[Actor]:
    """One person to a block, pacing up and down the right-hand pavement."""
    radius = 0.4
    lap = [(50.0, 0.0), (math.pi * radius, 1 / radius)] * 2
    last = _start(speed) + speed * duration + REACH / 2
    for number, x in enumerate(np.arange(-8.5, last, BLOCK_LENGTH)):
        pace = max(speed, 1e-3)
        times = _times_in_sight((x - _start(speed)) / pace, pace, duration, slack=60.0)
        walked = (1 + _WALKING_SPEED * times) % sum(length for length, _ in lap)
        poses = level_pose(x, radius - layout.FOOTPATH, layout.KERB_HEIGHT, math.pi) @ _follow(lap, walked)
        parts = models.walker(models.PAINTS[rng.integers(len(models.PAINTS))])
        yield boxed_actor(f"walker-{number}", "pedestrian", parts, Trajectory(times, poses))


def _car(rng: np.random.Generator, name: str, paint: int, path: Trajectory) -> Actor:
    return boxed_actor(name, "car", (Part(models.car(rng, models.PAINTS[paint % len(models.PAINTS)])),), path)


def _times(start: float, end: float, rate: int = 20) -> Float64[np.ndarray, " T"]:
    return np.arange(math.floor(start * rate), math.ceil(end * rate) + 1) / rate


def _times_in_sight(abreast: float, closing: float, duration: float, slack: float = 10.0) -> Float64[np.ndarray, " T"]:
    """When something that passes the ego vehicle at time `abreast` is within `slack` metres of a ray's reach."""
    span = (REACH + slack) / closing
    return _times(max(abreast - span, -_MARGIN), min(abreast + span, duration + _MARGIN))


def _follow(route: Sequence[Leg], distances: Float64[np.ndarray, " T"]) -> Poses:
    """Poses along a route that leaves the origin along x. Its first leg also extends backwards."""
    poses, start = np.eye(4), 0.0
    for number, (length, curvature) in enumerate(route):
        along = np.clip(distances - start, 0 if number else -math.inf, length)
        yaw = curvature * along
        x, y = (np.sin(yaw) / curvature, (1 - np.cos(yaw)) / curvature) if curvature else (along, yaw)
        poses, start = poses @ level_pose(x, y, 0, yaw), start + length
    return poses
