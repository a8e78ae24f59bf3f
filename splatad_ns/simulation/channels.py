"""The sensors that a scenario asks for, and when each one captures."""

import difflib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Float64

from splatad_ns.drive.drive_json.document import matrices
from splatad_ns.drive.limits import MAX_FRAMES
from splatad_ns.drive.ray_file import read_rays
from splatad_ns.errors import SimulationError
from splatad_ns.sensors import Camera, Lidar, Sweep
from splatad_ns.sensors.camera import LEVEL_FROM_OPTICAL
from splatad_ns.simulation import paths
from splatad_ns.simulation.arguments import look_up
from splatad_ns.simulation.scenario import Scenario
from splatad_ns.simulation.scenario_schema import CameraEntry, LidarEntry, SensorEntry
from splatad_ns.simulation.sensors import RayList, check_sensor, lidar_model
from splatad_ns.simulation.simulator import Simulator

USUAL_PERIOD = 0.1
JITTER = 0.02
"""Seconds by which a recorded capture may stray from an even rate."""
SIDES = ("left", "right", "rear", "back")
SIMILARITY = 0.8
"""Of two names, from which one is taken for a misspelling of the other."""


@dataclass(frozen=True, eq=False)
class Channel:
    sensor: Camera | Lidar
    like: str
    """The recorded sensor whose appearance and delay it has."""
    period: float
    times: Float64[np.ndarray, " frames"]
    """Its stamps. A camera's delay comes on top."""


def channels(scenario: Scenario, simulator: Simulator, downscale: int = 1) -> list[Channel]:
    """The sensors to render, with their times. A kind that the scenario does not mention is rendered as recorded. Each
    camera then has `downscale` times fewer pixels along each side."""
    cameras, lidars, found = scenario.entry.cameras, scenario.entry.lidars, []
    kinds: dict[str, Sequence[SensorEntry]] = {
        "cameras": [CameraEntry(name=name) for name in simulator.cameras] if cameras is None else cameras,
        "lidars": [LidarEntry(name=name) for name in simulator.lidars] if lidars is None else lidars,
    }
    with scenario.reporting_at("start and end"):
        span = scenario.span(simulator)
    for kind, entries in kinds.items():
        for index, entry in enumerate(entries):
            with scenario.reporting_at(f"{kind}[{index}]"):
                found.append(_channel(entry, scenario, simulator, *span))
    with scenario.reporting_at("start and end"):
        if not any(len(channel.times) for channel in found):
            raise SimulationError("No sensor captures anything in the time given. Give a sensor, or more time.")
    return [_downscaled(channel, downscale) for channel in found if len(channel.times)]


def base_name(entry: SensorEntry, recorded: Sequence[str], kind: str) -> str:
    """The name of the recorded sensor that an entry starts from: that under `like`, or its own. A new sensor starts
    from the first, unless its name says that another is meant. One that changes nothing is no new sensor, and
    its name is returned for the caller to refuse."""
    if entry.like or entry.name in recorded or entry.model_fields_set <= {"name", "rate"}:
        return entry.like or entry.name
    if not _may_be_first(entry, recorded):
        raise SimulationError(
            f"There is no {kind} '{entry.name}'. The known ones are: {', '.join(recorded)}. Give one of those names, "
            f"or add like: with the one that a new {kind} starts from."
        )
    return recorded[0]


def _channel(entry: SensorEntry, scenario: Scenario, simulator: Simulator, start: float, end: float) -> Channel:
    kind, recorded = ("camera", simulator.cameras) if isinstance(entry, CameraEntry) else ("lidar", simulator.lidars)
    if not recorded:
        raise SimulationError(f"This scene was trained without a {kind}, so it cannot simulate one.")
    others = simulator.lidars if kind == "camera" else simulator.cameras
    left_as_recorded = (scenario.entry.lidars if kind == "camera" else scenario.entry.cameras) is None
    if left_as_recorded and entry.name in others:
        raise SimulationError(f"'{entry.name}' is a recorded sensor of the other kind. Give this {kind} another name.")
    base: Any = look_up(recorded, base_name(entry, list(recorded), kind), kind)
    first, period = _recorded_clock(simulator, base)
    sensor: Camera | Lidar
    if isinstance(entry, CameraEntry):
        sensor, period = _camera(entry, base), 1 / entry.rate if entry.rate else period
        # An image that was cropped for training had its middle line at another time.
        first += base.readout_sign * (base.readout_time - simulator.trained_cameras[base.name].readout_time) / 2
    else:
        assert isinstance(entry, LidarEntry)
        sensor = _lidar(entry, base, scenario)
        # A log may keep only some of a lidar's revolutions.
        period = sensor.period if entry.period or entry.model or entry.rays else period
    frames = range(math.ceil((start - JITTER - first) / period), math.floor((end + JITTER - first) / period) + 1)
    if len(frames) > MAX_FRAMES:
        raise SimulationError(f"{entry.name} would have {len(frames):,} frames, and the limit is {MAX_FRAMES:,}.")
    times = first + period * np.array(frames)
    reach = min(JITTER, period / 2)
    times = np.array([start]) if start == end else times[(times >= start - reach) & (times <= end + reach)]
    return Channel(sensor, simulator.recorded_like(sensor, entry.like).name, period, times)


def _downscaled(channel: Channel, factor: int) -> Channel:
    if not isinstance(camera := channel.sensor, Camera) or factor == 1:
        return channel
    if not 1 <= factor <= (most := min(camera.width, camera.height) // 2):
        raise SimulationError(f"{camera.name} cannot be downscaled by {factor}. Give a factor from 1 to {most}.")
    return replace(channel, sensor=camera.downscaled(factor))


def _recorded_clock(simulator: Simulator, sensor: Camera | Lidar) -> tuple[float, float]:
    """The time of a sensor's first capture, and the mean time from frame to frame."""
    own = [capture for capture in simulator.recording.captures if capture.sensor == sensor.name]
    if len(own) < 2:
        return own[0].time if own else simulator.span[0], sensor.period if isinstance(sensor, Lidar) else USUAL_PERIOD
    return own[0].time, (own[-1].time - own[0].time) / (own[-1].frame - own[0].frame)


def _extrinsics(entry: SensorEntry, base: Camera | Lidar) -> Float64[np.ndarray, "4 4"]:
    if entry.ego_from_sensor:
        return matrices([entry.ego_from_sensor])[0]
    extrinsics, angles = base.ego_from_sensor.copy(), (entry.yaw_deg, entry.pitch_deg, entry.roll_deg)
    if angles != (None, None, None):
        level = paths.pose(*extrinsics[:3, 3], *np.radians([angle or 0 for angle in angles]))
        extrinsics = level @ LEVEL_FROM_OPTICAL if isinstance(base, Camera) else level
    if entry.position:
        extrinsics[:3, 3] = entry.position
    return extrinsics


def _camera(entry: CameraEntry, base: Camera) -> Camera:
    readout = entry.model_dump(include={"readout_time", "readout_direction"}, exclude_none=True)
    camera = base.with_lens(entry.lens(base.lens))
    camera = replace(camera, name=entry.name, ego_from_sensor=_extrinsics(entry, base), **readout)
    check_sensor(camera)
    return camera


def _lidar(entry: LidarEntry, base: Lidar, scenario: Scenario) -> Lidar:
    if entry.name == base.name and entry.model_fields_set == {"name"}:
        return base
    lidar = replace(base, name=entry.name, ego_from_sensor=_extrinsics(entry, base))
    if entry.model:
        lidar = lidar_model(entry.model, lidar.ego_from_sensor, entry.name)
    if entry.rays:
        azimuths, elevations, times = read_rays(scenario.file(entry.rays))
        lidar = RayList.of(entry.name, lidar.ego_from_sensor, azimuths, elevations, times)
    elif lidar.listed:
        lidar = _with_own_rays(entry, lidar, lidar.listed)
    changes = entry.model_dump(include={"period", "clockwise", "divergence", "max_range"}, exclude_none=True)
    if entry.elevations_deg:
        changes["elevations"] = tuple(map(math.radians, entry.elevations_deg))
        changes["heights"] = tuple(entry.heights or [0.0] * len(entry.elevations_deg))
    if entry.azimuth_step_deg:
        changes["azimuth_step"] = math.radians(entry.azimuth_step_deg)
    check_sensor(lidar := replace(lidar, **changes))
    return lidar


def _with_own_rays(entry: LidarEntry, lidar: Lidar, rays: Sweep) -> Lidar:
    """A recorded lidar that does not spin keeps its pattern, which another period makes faster or slower, unless the
    entry describes a whole spinning one."""
    if entry.elevations_deg and entry.azimuth_step_deg:
        return replace(lidar, listed=None)
    if keys := [key for key in ("elevations_deg", "azimuth_step_deg", "clockwise") if getattr(entry, key) is not None]:
        raise SimulationError(
            f"{entry.name} does not spin, so it has no {' and no '.join(keys)}. To put a spinning lidar in its place, "
            "give model, or both elevations_deg and azimuth_step_deg."
        )
    if entry.period:
        return replace(lidar, listed=replace(rays, times=rays.times * np.float32(entry.period / lidar.period)))
    return lidar


def _may_be_first(entry: SensorEntry, recorded: Sequence[str]) -> bool:
    name, first, *others = (re.sub(r"[\W_]", "", each.casefold()) for each in (entry.name, *recorded))
    if name == first:
        return True
    if name in others:
        return False
    if entry.ego_from_sensor or entry.position or (entry.yaw_deg, entry.pitch_deg, entry.roll_deg) != (None,) * 3:
        return True  # it has a place of its own
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", entry.name).casefold())
    names_another_side = any(side in words and side not in first for side in SIDES)
    is_numbered_like_another = name.rstrip("0123456789") in [other.rstrip("0123456789") for other in others]
    is_misspelt = bool(difflib.get_close_matches(name, others, 1, SIMILARITY))
    return not (names_another_side or is_numbered_like_another or is_misspelt)
