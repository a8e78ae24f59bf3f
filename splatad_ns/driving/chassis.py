"""Stands the vehicle on the road, wherever in it a dataset has put its frame.

The chassis frame is on the ground under the rear axle, with x the way that the wheels roll and z up.
"""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float64

from splatad_ns.driving.bicycle import MAX_STEERING, State, roll_out
from splatad_ns.driving.route import Route, spaced, yaws_of
from splatad_ns.geometry import Pose, Poses, Trajectory, mean_pose, to_child
from splatad_ns.geometry.trajectory import VELOCITY_WINDOW
from splatad_ns.simulation import Simulator, pose
from splatad_ns.simulation.paths import CREEP, STEP
from splatad_ns.simulation.road import Road
from splatad_ns.simulation.vehicle import Vehicle

LEAST_DRIVE = 2.0
"""Metres that the vehicle must have covered to show which way its wheels roll."""


@dataclass(frozen=True, eq=False)
class Chassis:
    road: Road
    vehicle: Vehicle
    ego_from_axle: Pose
    """From above the rear axle. A dataset's x axis may be some degrees off the way that the vehicle goes."""
    path: Route
    """Of the chassis in the recording."""
    times: Float64[np.ndarray, " N"]
    """At which it had the poses of `path`."""
    ride: Trajectory
    """`ground_from_ego` by the distance along `path`, with which the vehicle has its recorded poses there."""
    chassis_from_ego: Pose
    """The mean of `ride`."""

    @staticmethod
    def of(recorded: Simulator, vehicle: Vehicle) -> "Chassis":
        """Learns from the recorded drive how the vehicle sits on the road."""
        road, (start, end) = Road.of(recorded), recorded.span
        # The velocities at the log's ends depend on the poses a little beyond them.
        earlier, later = moments((start - VELOCITY_WINDOW, start))[::-1], moments((start, end + VELOCITY_WINDOW))
        earlier, later = (each[spaced(recorded.ego.at(each))] for each in (earlier, later))
        times = np.concatenate([earlier[:0:-1], later])
        egos, in_log = recorded.ego.at(times), (start <= times) & (times <= end)
        ego_from_axle = pose(vehicle.rear_axle, vehicle.centre_line)
        ego_from_axle = ego_from_axle @ pose(yaw=_heading(egos @ ego_from_axle))
        grounds = _on_road(road, vehicle, _places(egos @ ego_from_axle))
        distances, rides = Route.through(grounds).distances, np.linalg.inv(grounds) @ egos
        path, ride = Route.through(grounds[in_log]), Trajectory(distances - distances[in_log][0], rides)
        return Chassis(road, vehicle, ego_from_axle, path, times[in_log], ride, mean_pose(rides))

    def time_at(self, along: float) -> float:
        """When the recorded vehicle had come so many metres."""
        return float(np.interp(along, self.path.distances, self.times))

    def distance_at(self, time: float) -> float:
        """How many metres the recorded vehicle had come at a time."""
        return float(np.interp(time, self.times, self.path.distances))

    def state_of(self, world_from_ego: Pose, velocities: Float64[np.ndarray, " 6"]) -> State:
        """That of a vehicle with this pose, and these linear and angular velocities in the world."""
        axle = world_from_ego @ self.ego_from_axle
        speed = max(float(velocities[:3] @ axle[:3, 0]), 0.0)
        steering = math.atan(self.vehicle.wheelbase * velocities[5] / speed) if speed > CREEP else 0.0
        x, y, yaw = _places(axle).tolist()
        return State(x, y, yaw, speed, min(max(steering, -MAX_STEERING), MAX_STEERING))

    def on_road(self, places: Float64[np.ndarray, "*batch 3"]) -> Poses:
        """The poses of the road under a rear axle with each x, y and yaw."""
        return _on_road(self.road, self.vehicle, places)

    def poses(self, states: list[State]) -> Poses:
        """`world_from_ego` in each state."""
        places = np.array([state.place for state in states])
        along = np.clip([self.path.locate(place[:2])[0] for place in places], *self.ride.times[[0, -1]])
        return self.on_road(places) @ self.ride.at(along)

    def roll_out(self, state: State, acceleration: float, steering: float, seconds: np.ndarray) -> list[State]:
        """The bicycle's states on the slope where it is."""
        ahead = self.on_road(state.place)[:2, 0]
        return roll_out(state, acceleration, steering, seconds, self.vehicle.wheelbase, float(np.hypot(*ahead)))

    def velocities(self, state: State) -> tuple[Float64[np.ndarray, " 3"], Float64[np.ndarray, " 3"]]:
        """The linear and the angular velocity of the vehicle's frame, in that frame, over the time of a sweep."""
        half = VELOCITY_WINDOW / 2
        before, after = (self.roll_out(state, 0, state.steering, np.array([0, end]))[-1] for end in (-half, half))
        poses = self.poses([before, state, after])
        linear, angular = Trajectory(np.array([-half, 0, half]), poses).velocities_at(0).reshape(2, 3)
        return linear @ poses[1, :3, :3], angular @ poses[1, :3, :3]


def moments(span: tuple[float, float]) -> Float64[np.ndarray, " T"]:
    """Closely spaced times from the first of a span to the last."""
    return np.linspace(*span, math.ceil((span[1] - span[0]) / STEP) + 1)


def _places(poses: Poses) -> Float64[np.ndarray, "*batch 3"]:
    return np.stack([poses[..., 0, 3], poses[..., 1, 3], yaws_of(poses)], axis=-1)


def _on_road(road: Road, vehicle: Vehicle, places: Float64[np.ndarray, "*batch 3"]) -> Poses:
    """`Road.poses` takes the middle between the axles, and these places are the rear one's."""
    xy, yaws, half = places[..., :2], places[..., 2], vehicle.wheelbase / 2
    middles = xy + half * np.stack([np.cos(yaws), np.sin(yaws)], axis=-1)
    poses = road.poses(middles, yaws, vehicle.wheelbase) @ pose(-half)
    poses[..., :2, 3] = xy
    return poses


def _heading(axles: Poses) -> float:
    """The angle from the poses' x axis to the way that they move, forwards or backwards."""
    places = axles[:, :3, 3]
    steps = to_child(axles[1:-1], places[2:]) - to_child(axles[1:-1], places[:-2])
    forward, left, _ = (steps * np.sign(steps[:, :1])).sum(axis=0) / 2
    return math.atan2(left, forward) if forward >= LEAST_DRIVE else 0.0
