"""Manoeuvres of test protocols, placed by gap and speed along the vehicle's route, and that route at another speed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Float64
from pydantic import ValidationError
from scipy.spatial.transform import Rotation

from splatad_ns.drive.log import Track
from splatad_ns.errors import SimulationError
from splatad_ns.formats.validation import explain
from splatad_ns.geometry import Pose, Poses, Trajectory, rigid, to_parent
from splatad_ns.scene.recording import TRACK_MARGIN
from splatad_ns.simulation import manoeuvre_schema
from splatad_ns.simulation.manoeuvre_schema import GRIP, KPH, SPEEDS, Cross, CutIn, Lead, Manoeuvre, WithSpeed
from splatad_ns.simulation.paths import STEP
from splatad_ns.simulation.reference_line import ReferenceLine, direction
from splatad_ns.simulation.road import Road
from splatad_ns.simulation.simulator import Simulator
from splatad_ns.simulation.vehicle import WHEELBASE_SHARE, Vehicle

LANE_CHANGE = 3.0
"""Seconds that a cut-in takes by default."""
TURNING_RADIUS = 4.0
"""The least metres, at a car's rear axle."""
STANDING = 0.1
"""Metres a second below which a speed is taken for the noise of poses."""
MOST_CLEARANCE, MOST_TILT = 0.5, math.radians(10)
"""By which a box may miss the road as it was recorded. One that misses it by more was not on that road."""

E = TypeVar("E", bound=WithSpeed)
Series = Float64[np.ndarray, " T"]


def cut_in(simulator: Simulator, actor: str | int, vehicle: Vehicle | None = None, **keys: Any) -> Simulator:
    """Has an actor change from the next lane into the vehicle's. The keys are those of a scenario's `cut_in`."""
    return perform(simulator, actor, _checked(CutIn, keys), vehicle)


def lead(simulator: Simulator, actor: str | int, vehicle: Vehicle | None = None, **keys: Any) -> Simulator:
    """Has an actor drive or stand ahead of the vehicle, and brake. The keys are those of a scenario's `lead`."""
    return perform(simulator, actor, _checked(Lead, keys), vehicle)


def cross(simulator: Simulator, actor: str | int, vehicle: Vehicle | None = None, **keys: Any) -> Simulator:
    """Has an actor cross the vehicle's route at a right angle. The keys are those of a scenario's `cross`."""
    return perform(simulator, actor, _checked(Cross, keys), vehicle)


def drive_at(
    simulator: Simulator,
    vehicle: Vehicle | None = None,
    *,
    speed_mps: float | None = None,
    speed_kph: float | None = None,
) -> Simulator:
    """Has the vehicle drive its route at a constant speed, from where it is at the log's start."""
    speed = _checked(WithSpeed, {"speed_mps": speed_mps, "speed_kph": speed_kph}).in_mps(*SPEEDS)
    if speed is None:
        raise SimulationError("Give speed_mps or speed_kph.")
    vehicle = vehicle or Vehicle.of(simulator)
    line, road, times = ReferenceLine.of(simulator, vehicle), Road.of(simulator), _times(simulator)
    stations = line.station_at(simulator.span[0]) + speed * (times - simulator.span[0])

    def ground(stations: Series) -> Poses:
        return road.poses(line.at(stations), line.heading(stations))

    # On its own path the vehicle has the poses that it had there. Beyond it, it sits on the road as it last did.
    onward = np.maximum.accumulate(line.driven)
    nearest = stations.clip(onward[0], onward[-1])
    reached, firsts = np.unique(onward, return_index=True)
    own = simulator.ego.at(np.interp(nearest, reached, line.times[firsts]))
    return simulator.with_ego(Trajectory(times, ground(stations) @ np.linalg.inv(ground(nearest)) @ own))


def perform(
    simulator: Simulator,
    actor: str | int,
    manoeuvre: Manoeuvre,
    vehicle: Vehicle | None = None,
    ground_from_box: Pose | None = None,
) -> Simulator:
    """Puts an actor on a manoeuvre's path for the whole log. `ground_from_box` is its `stance`, by default in this
    scene. An error starts with the key that is at fault."""
    track, vehicle = simulator.actor(actor), vehicle or Vehicle.of(simulator)
    try:
        time = simulator.span[0] if manoeuvre.time is None else simulator.check_time(manoeuvre.time)
    except SimulationError as error:
        raise SimulationError(f"time: {error}") from error
    road = Road.of(simulator)
    setting = _Setting(simulator.ego, vehicle, road, ReferenceLine.of(simulator, vehicle), time, _times(simulator))
    if isinstance(manoeuvre, Cross):
        centres, yaws = _across(manoeuvre, track, setting)
    else:
        assert isinstance(manoeuvre, Lead)
        centres, yaws = _along(manoeuvre, track, setting)
    if track.deformable:  # people stand upright on a slope
        ground = rigid(Rotation.from_rotvec(yaws[:, None] * (0, 0, 1)))
        ground[:, :2, 3], ground[:, 2, 3] = centres, road.heights(centres)
    else:
        ground = road.poses(centres, yaws, *_wheels(track))
    ground_from_box = stance(simulator, track) if ground_from_box is None else ground_from_box
    return simulator.place_actor(track.id, Trajectory(setting.times, ground @ ground_from_box))


def stance(simulator: Simulator, track: Track) -> Pose:
    """`ground_from_box`: how a track's box stands on the road. Labels are often a little above it, or level on a hill,
    and the actor's Gaussians were learned in that box. Its wheels touch the road only if the box keeps this pose."""
    road, plain = Road.of(simulator), rigid(translation=(0, 0, track.size[2] / 2))
    if (recorded := _as_recorded(simulator, track)) is None:
        return plain
    first, last = recorded.times[[0, -1]].clip(*simulator.span)
    boxes = recorded.at(np.linspace(first, last, 50))
    if not len(boxes := boxes[road.seen(boxes[:, :2, 3])]):
        return plain
    ground = road.poses(boxes[:, :2, 3], np.arctan2(boxes[:, 1, 0], boxes[:, 0, 0]), *_wheels(track))
    found = np.linalg.inv(ground) @ boxes
    height = float(np.median(found[:, 2, 3]))
    tilt = np.median(Rotation.from_matrix(found[:, :3, :3]).as_rotvec(), axis=0) * (1, 1, 0)
    if abs(height - plain[2, 3]) > MOST_CLEARANCE or np.linalg.norm(tilt) > MOST_TILT:
        return plain
    return rigid(None if track.deformable else Rotation.from_rotvec(tilt), (0, 0, height))


@dataclass(frozen=True, eq=False)
class _Setting:
    """The vehicle at the time at which a manoeuvre's gap holds, and the times of the actor's poses."""

    ego: Trajectory
    vehicle: Vehicle
    road: Road
    line: ReferenceLine
    time: float
    times: Series

    @cached_property
    def speed(self) -> float:
        before, after = self.line.station_at(self.time + np.array([-0.05, 0.05]))
        return float(after - before) / 0.1

    @cached_property
    def bumper(self) -> float:
        """The station of the road under the middle of the front bumper."""
        ego = self.ego.at(self.time)
        down = self.road.heights(ego[:2, 3]) - ego[2, 3]
        place = to_parent(ego, np.array([self.vehicle.front, self.vehicle.centre_line, down]))
        return self.line.station_of(place[:2], float(self.line.station_at(self.time)))

    def gap(self, manoeuvre: Manoeuvre, speed: float) -> float:
        """In metres, to an actor with this speed along the route."""
        if manoeuvre.gap is not None:
            return manoeuvre.gap
        if manoeuvre.headway is not None:
            if self.speed < STANDING:
                raise SimulationError(f"headway: The vehicle does not move ahead at {self.time:g} s. Give gap.")
            return manoeuvre.headway * self.speed
        if self.speed - speed < STANDING:
            raise SimulationError(
                f"ttc: The vehicle, at {_worded(self.speed)}, does not close in on an actor at {_worded(speed)}. "
                "Give gap, or other speeds."
            )
        return (manoeuvre.ttc or 0) * (self.speed - speed)


def _as_recorded(simulator: Simulator, track: Track) -> Trajectory | None:
    """An actor's path before any edit, or that of the one that it is a copy of: the nearest with the same box."""
    place = track.trajectory.world_from_body[0, :3, 3]

    def unlikeness(other: Track) -> tuple[bool, float]:
        return other.id != track.id, float(np.linalg.norm(other.trajectory.world_from_body[0, :3, 3] - place))

    recorded = simulator.stage.learned.tracks.values()
    alike = [each for each in recorded if (each.label, each.size) == (track.label, track.size)]
    return min(alike, key=unlikeness).trajectory if alike else None


def _along(manoeuvre: Lead, track: Track, setting: _Setting) -> tuple[Float64[np.ndarray, "T 2"], Series]:
    """The centre and the yaw of an actor that leads or cuts in. Its rear axle follows the path, as a car's does."""
    line, speed = setting.line, _speed(manoeuvre, setting)
    elapsed = np.append(setting.times - setting.time, 0)  # the last row is the moment at which the gap holds
    lefts, slopes, changing = np.full_like(elapsed, manoeuvre.left), np.zeros_like(elapsed), 0.0
    if isinstance(manoeuvre, CutIn):
        start = manoeuvre.lane_width * (1 if manoeuvre.side == "left" else -1)
        if (start - manoeuvre.left) / start <= 0:
            raise SimulationError(f"left: At {manoeuvre.left:g} m the actor never comes nearer than lane_width.")
        changing = _duration(manoeuvre, abs(start - manoeuvre.left), speed)
        phase, half = np.pi * (elapsed / changing).clip(0, 1), (start - manoeuvre.left) / 2
        lefts, slopes = lefts + half * (1 + np.cos(phase)), -half * np.pi / changing * np.sin(phase) / speed
    travelled = speed * elapsed - _lost_by_braking(manoeuvre, speed, elapsed - changing)

    axle = WHEELBASE_SHARE * track.size[0] / 2
    bumper = setting.bumper + setting.gap(manoeuvre, speed)

    def miss(station: float) -> float:
        rear = line.at(station, lefts[-1]) - (track.size[0] / 2 - axle) * direction(line.heading(station))
        return bumper - line.station_of(rear, bumper)

    first = _settled(lambda station: station + miss(station), bumper)
    order = np.argsort(elapsed, kind="stable")

    def with_bends(stations: Series) -> Series:
        """Inside a bend a lane is shorter than the line, so the same speed passes more stations."""
        turned = np.diff(line.heading(stations[order]), prepend=line.heading(stations[order[0]]))
        gained = np.empty_like(stations)
        gained[order] = (lefts[order] * turned).cumsum()
        return first + travelled + gained - gained[-1]

    stations = _settled(with_bends, first + travelled)
    curvatures = (line.heading(stations + 1) - line.heading(stations - 1)) / 2
    if (tight := curvatures * lefts > 0.8).any():
        key = "lane_width" if isinstance(manoeuvre, CutIn) and elapsed[tight.argmax()] < changing else "left"
        raise SimulationError(
            f"{key}: The route bends with a radius of {1 / abs(curvatures[tight.argmax()]):.1f} m, so no lane lies "
            f"{abs(lefts[tight.argmax()]):.1f} m inside it. Give less, or take the other side."
        )
    yaws = line.heading(stations) + np.arctan(slopes)
    return (line.at(stations, lefts) + axle * direction(yaws))[:-1], yaws[:-1]


def _across(manoeuvre: Cross, track: Track, setting: _Setting) -> tuple[Float64[np.ndarray, "T 2"], Series]:
    """The centre and the yaw of an actor that crosses."""
    station = setting.bumper + setting.gap(manoeuvre, 0) + track.size[1] / 2
    towards = -1 if manoeuvre.side == "left" else 1
    beyond_middle = (manoeuvre.overlap_percent / 100 - 0.5) * setting.vehicle.width
    lefts = towards * (beyond_middle + (manoeuvre.in_mps(*SPEEDS) or 0) * (setting.times - setting.time))
    yaw = setting.line.heading(station) + towards * np.pi / 2
    return setting.line.at(station, lefts), np.full_like(lefts, yaw)


def _speed(manoeuvre: Lead, setting: _Setting) -> float:
    key, given = manoeuvre.one_of(*SPEEDS), manoeuvre.in_mps(*SPEEDS) or 0
    if key in ("speed_mps", "speed_kph"):
        return given
    if (speed := setting.speed + given) < -STANDING:
        raise SimulationError(
            f"{key or 'speed_kph'}: The vehicle has {_worded(setting.speed)} at {setting.time:g} s, so the actor would "
            "reverse. Give it a higher speed."
        )
    return max(speed, 0)


def _duration(manoeuvre: CutIn, width: float, speed: float) -> float:
    """The seconds of a lane change that is half a cosine, if a car can drive it."""
    key, lateral = manoeuvre.one_of("duration", "lateral_speed_mps") or "duration", manoeuvre.lateral_speed_mps
    duration = math.pi * width / (2 * lateral) if lateral else manoeuvre.duration or LANE_CHANGE
    if speed < STANDING:
        key = manoeuvre.one_of(*SPEEDS) or "speed_kph"
        raise SimulationError(f"{key}: An actor that stands cannot change lanes. Give it a speed above 0.")
    least = math.pi * math.sqrt(width / 2 / min(GRIP, speed**2 / TURNING_RADIUS))
    if duration < least:
        most = math.floor(100 * math.pi * width / (2 * least)) / 100
        cure = f"at most {most:.2f}" if lateral else f"at least {math.ceil(100 * least) / 100:.2f}"
        raise SimulationError(
            f"{key}: At {_worded(speed)} no car moves {width:g} m sideways in {duration:.2f} s. Give {cure}."
        )
    return duration


def _lost_by_braking(manoeuvre: Lead, speed: float, elapsed: Series) -> Series:
    """The metres by which the actor is behind one that kept its speed, so many seconds after it began to brake."""
    keys = ("final_speed_mps", "final_speed_kph")
    if (final := manoeuvre.in_mps(*keys) or 0) > speed:
        raise SimulationError(
            f"{manoeuvre.one_of(*keys)}: The actor has only {_worded(speed)} before it brakes. Give less than that."
        )
    if not manoeuvre.deceleration:
        return np.zeros_like(elapsed)
    braking = elapsed.clip(0, (speed - final) / manoeuvre.deceleration)
    return manoeuvre.deceleration * braking * (elapsed - braking / 2)


def _settled(step: Callable[[Any], Any], value: Any) -> Any:
    """The fixed point of a contraction."""
    for _ in range(40):
        value = step(value)
    return value


def _times(simulator: Simulator) -> Series:
    start, end = simulator.span
    return np.arange(start - TRACK_MARGIN, end + TRACK_MARGIN + STEP, STEP)


def _wheels(track: Track) -> tuple[float, float]:
    """The metres between its wheels, along and across. A narrow actor leans as little as a car does."""
    return max(WHEELBASE_SHARE * track.size[0], 1.0), max(0.85 * track.size[1], 1.6)


def _worded(speed: float) -> str:
    return f"{speed:z.1f} m/s ({speed / KPH:z.0f} km/h)"


def _checked(kind: type[E], keys: dict[str, Any]) -> E:
    try:
        return kind.model_validate(keys)
    except ValidationError as error:
        raise SimulationError(explain(error, manoeuvre_schema, "keys with values")) from error
