"""What an agent observes, and the space in which that lies."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from gymnasium import spaces

from splatad_ns.driving.bicycle import MAX_SPEED, MAX_STEERING
from splatad_ns.driving.episode import Episode
from splatad_ns.driving.range_image import RangeImage
from splatad_ns.errors import SimulationError
from splatad_ns.geometry import Pose, to_child
from splatad_ns.sensors import Camera, Lidar
from splatad_ns.simulation import Scenario, Simulator
from splatad_ns.simulation.arguments import look_up
from splatad_ns.simulation.channels import Channel, channels
from splatad_ns.simulation.sensors import check_sensor
from splatad_ns.simulation.simulator import Sensors

Observation = dict[str, np.ndarray]

AHEAD = 2.0 * np.arange(40)
"""Metres along the route, from the rear axle, of the points that are observed."""
FARTHEST = 1000.0
"""Metres. It bounds the route, and the ranges of a lidar that has no limit."""


class Observer:
    """The keys are flat, since most trainers take no nested dictionaries."""

    def __init__(self, chosen: Sequence[Channel], chassis_from_ego: Pose) -> None:
        self.channels, self.chassis_from_ego = chosen, chassis_from_ego
        self.range_images: dict[str, RangeImage] = {}
        self.boxes: dict[str, spaces.Box] = {
            "speed": spaces.Box(0, MAX_SPEED, (1,)),
            "steering": spaces.Box(-MAX_STEERING, MAX_STEERING, (1,)),
            "route": spaces.Box(-FARTHEST, FARTHEST, (len(AHEAD), 3)),
        }
        for sensor in (channel.sensor for channel in chosen):
            if isinstance(sensor, Camera):
                self.boxes[f"rgb_{sensor.name}"] = spaces.Box(0, 255, (sensor.height, sensor.width, 3), np.uint8)
            else:
                image = self.range_images[sensor.name] = RangeImage.of(sensor, chassis_from_ego)
                self.boxes[f"range_{sensor.name}"] = spaces.Box(0, min(sensor.max_range, FARTHEST), image.rays.shape)
                self.boxes[f"intensity_{sensor.name}"] = spaces.Box(0, 1, image.rays.shape)

    def observe(self, episode: Episode) -> Observation:
        """Renders the sensors of the moving vehicle, and adds its state."""
        simulator, ahead = episode.course.simulator, episode.course.route.poses.at(episode.along + AHEAD)[:, :3, 3]
        observed = {
            "speed": np.array([episode.state.speed]),
            "steering": np.array([episode.state.steering]),
            "route": to_child(episode.world_from_chassis, ahead),
        }
        motion = episode.time, episode.world_from_ego, *episode.velocities()
        for channel in self.channels:
            if isinstance(sensor := channel.sensor, Camera):
                observed[f"rgb_{sensor.name}"] = simulator.render_camera(sensor, *motion, like=channel.like).rgb
            else:
                sweep = simulator.render_lidar(sensor, *motion, like=channel.like)
                rays = self.range_images[sensor.name].rays
                observed[f"range_{sensor.name}"] = sweep.ranges[rays]
                observed[f"intensity_{sensor.name}"] = sweep.intensities[rays]
        return {key: observed[key].astype(box.dtype).clip(box.low, box.high) for key, box in self.boxes.items()}


def chosen_channels(
    scenario: Scenario, simulator: Simulator, cameras: Sensors | None, lidars: Sensors | None, downscale: int
) -> list[Channel]:
    """The sensors to observe. Of a kind that is not given, they are those that `splatad render` would render."""
    if not isinstance(downscale, int | np.integer) or downscale < 1:
        raise SimulationError(f"downscale is {downscale!r}. Give a whole number from 1 up.")
    if any(camera.rate for camera in scenario.entry.cameras or ()):
        raise SimulationError("Every camera is observed at every step. Leave out its rate, and set interval.")
    start, _ = scenario.span(simulator)
    at_once = replace(scenario, entry=scenario.entry.model_copy(update={"start": start, "end": start}))
    known = channels(at_once, simulator)
    chosen = [_downscaled(each, downscale) for each in _of_kind(Camera, cameras, known, simulator)]
    return chosen + _of_kind(Lidar, lidars, known, simulator)


def _of_kind(
    kind: type[Camera] | type[Lidar], given: Sensors | None, known: Sequence[Channel], simulator: Simulator
) -> list[Channel]:
    word, chosen = kind.__name__.lower(), dict[str, Channel]()
    by_name = {channel.sensor.name: channel for channel in known if isinstance(channel.sensor, kind)}
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    for each in by_name if given is None else given if is_many else [given]:
        if isinstance(each, Camera | Lidar) and isinstance(each, kind):
            check_sensor(each)
            channel = Channel(each, simulator.recorded_like(each).name, 0.0, np.empty(0))
        else:
            channel = look_up(by_name, getattr(each, "name", each), word)
        if channel.sensor.name in chosen:
            raise SimulationError(f"Two {word}s are named '{channel.sensor.name}'. Give each a name of its own.")
        chosen[channel.sensor.name] = channel
    return list(chosen.values())


def _downscaled(channel: Channel, factor: int) -> Channel:
    if not isinstance(camera := channel.sensor, Camera) or factor == 1:
        return channel
    if factor > (most := min(camera.width, camera.height) // 2):
        raise SimulationError(f"downscale is {factor}, and {camera.name} allows at most {most}.")
    return replace(channel, sensor=camera.downscaled(factor))
