"""`DriveEnv`: Gymnasium's interface to a closed loop."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import torch
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from numpy.typing import ArrayLike

from splatad_ns.driving.bicycle import controls_of
from splatad_ns.driving.course import Course, World
from splatad_ns.driving.cover import Cover
from splatad_ns.driving.episode import FAILURES, TICK, Episode
from splatad_ns.driving.observations import Observation, Observer, chosen_channels
from splatad_ns.driving.picture import picture
from splatad_ns.driving.start import Start, ranges_of
from splatad_ns.errors import SimulationError
from splatad_ns.simulation import Camera, Scenario, Simulator
from splatad_ns.simulation.arguments import finite
from splatad_ns.simulation.simulator import Sensors

PENALTY = 100.0
"""For a collision, or for leaving what the log covers. A metre along the route earns 1."""
LONGEST_INTERVAL = 1.0
"""Seconds."""
_IMPORTED_BY = os.getpid()

AnyScenario = Scenario | Path | str | Mapping[str, Any] | None


class DriveEnv(gymnasium.Env):
    """An agent drives the vehicle through a trained scene, among actors that do not react to it.

    Args:
        run: A simulator with any edits, or what `Simulator.load` opens.
        scenario: A `Scenario`, its file, or what its file would hold. Its `ego` gives the start and the route.
        cameras: Names or cameras. By default the scenario's, or else all that were recorded.
        lidars: Likewise.
        downscale: Each camera has so many times fewer pixels along each side.
        interval: Seconds in a step.
        start: The options of `reset` for every episode, but for the scenario.
        coverage_loss: The episode ends where a sensor's coverage is lower by this than on the recorded path.
        device: Where a run is loaded. By default on a GPU, if there is one.
        render_mode: `rgb_array`, if `render` is to give pictures.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(
        self,
        run: Simulator | Path | str,
        scenario: AnyScenario = None,
        cameras: Sensors | None = None,
        lidars: Sensors | None = None,
        downscale: int = 1,
        interval: float = 0.1,
        start: Mapping[str, Any] | None = None,
        coverage_loss: float = 0.25,
        device: torch.device | str | None = None,
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise SimulationError(f"There is no render mode '{render_mode}'. Give rgb_array, or none.")
        self.render_mode, self.interval = render_mode, _within("interval", interval, TICK, LONGEST_INTERVAL)
        self.metadata = DriveEnv.metadata | {"render_fps": 1 / self.interval}
        coverage_loss = _within("coverage_loss", coverage_loss, 0, 1)
        if os.getpid() != _IMPORTED_BY:
            torch.set_num_threads(1)  # in a forked worker, OpenMP would wait for its parent's threads for ever

        self._scenario, self._given = _scenario_of(scenario), _simulator_of(run, device)
        self.vehicle = self._scenario.vehicle(self._given)
        world = World.of(self._given, self.vehicle)
        self._course, self._start = Course.of(world, self._given, self._scenario), _options_of("start", start)
        ranges_of(self._start, self._course.span, self.interval)
        channels = chosen_channels(self._scenario, self._given, cameras, lidars, downscale)
        self._cover = Cover(world.obstacles.empty, world.chassis, channels, coverage_loss)
        self._observer = Observer(channels, world.chassis.chassis_from_ego)
        self._latest: tuple[Episode, Observation] | None = None

        self.cameras = {each.sensor.name: each.sensor for each in channels if isinstance(each.sensor, Camera)}
        self.range_images, self.chassis_from_ego = self._observer.range_images, world.chassis.chassis_from_ego
        self.action_space, self.observation_space = spaces.Box(-1, 1, (2,)), spaces.Dict(dict(self._observer.boxes))

    @property
    def simulator(self) -> Simulator:
        """With the episode's scenario applied, for the actors' boxes and for labels."""
        return (self._latest[0].course if self._latest else self._course).simulator

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Starts an episode. `options` may hold a `scenario` for it, and the `time`, `speed`, `left` and `yaw` of its
        start. Each of those four is a number, or a least and a greatest between which one is drawn."""
        super().reset(seed=seed)
        options, course = self._start | _options_of("options", options), self._course
        if "scenario" in options:
            course = Course.of(course.world, self._given, self._fitting(options.pop("scenario")))
        start = Start.drawn(ranges_of(options, course.span, self.interval), self.np_random)
        episode = Episode(course, self._cover, start)
        return self._observed(episode), episode.info()

    def step(self, action: ArrayLike) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Holds an action for `interval` seconds, or until a collision."""
        if not self._latest or self._latest[0].end:
            raise ResetNeeded("No episode is running. Call reset first.")
        episode = self._latest[0]
        before = episode.along
        episode.advance(*controls_of(action), self.interval)
        failed = episode.end in FAILURES
        reward = episode.along - before - PENALTY * failed
        return self._observed(episode), reward, failed, bool(episode.end) and not failed, episode.info()

    def render(self) -> Any:
        """The first camera's image, and beside it the returns, the boxes and the route from above."""
        if self.render_mode is None:
            gymnasium.logger.warn("render() gives nothing unless the environment is made with render_mode='rgb_array'.")
            return None
        if not self._latest:
            raise ResetNeeded("There is nothing to render yet. Call reset first.")
        return picture(self._latest[0], self._observer, self._latest[1])

    def _observed(self, episode: Episode) -> Observation:
        observation = self._observer.observe(episode)
        self._latest = episode, observation
        return observation

    def _fitting(self, given: AnyScenario) -> Scenario:
        """An episode's own scenario, with the environment's vehicle."""
        scenario, own = _scenario_of(given), self._scenario.entry
        entry = scenario.entry
        has_other_body = entry.ego.vehicle.model_fields_set and entry.ego.vehicle != own.ego.vehicle
        if has_other_body or entry.cameras not in (None, own.cameras) or entry.lidars not in (None, own.lidars):
            raise SimulationError(
                "An episode cannot change the sensors or the vehicle's body. Give that scenario to gymnasium.make."
            )
        ego = entry.ego.model_copy(update={"vehicle": own.ego.vehicle})
        return replace(scenario, entry=entry.model_copy(update={"ego": ego}))


def _simulator_of(run: object, device: torch.device | str | None) -> Simulator:
    if isinstance(run, str | Path):
        return Simulator.load(run, device)
    if not isinstance(run, Simulator):
        raise SimulationError(f"run is a {type(run).__name__}. Give a run's folder, a scene file or a Simulator.")
    if device is not None:
        raise SimulationError("A Simulator has its device already. Give device to Simulator.load.")
    return run


def _scenario_of(given: AnyScenario) -> Scenario:
    if isinstance(given, str | Path):
        return Scenario.load(os.path.expanduser(given))
    return given if isinstance(given, Scenario) else Scenario.of({} if given is None else given)


def _options_of(name: str, options: object) -> dict[str, Any]:
    if not isinstance(options, Mapping | None):
        raise SimulationError(f"{name} must be a dictionary, such as {{'speed': 5}}.")
    return dict(options or {})


def _within(name: str, value: float, least: float, most: float) -> float:
    if not least <= (number := float(finite(name, value))) <= most:
        raise SimulationError(f"{name} is {number:g}. Give it from {least:g} to {most:g}.")
    return number
