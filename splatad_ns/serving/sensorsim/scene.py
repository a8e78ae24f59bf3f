"""One scene as sensorsim offers it: what it lists, and the `Simulator` calls that a render request stands for."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Float32

from splatad_ns.errors import InputError
from splatad_ns.geometry import Pose, rigid
from splatad_ns.sensors import Camera, Lidar
from splatad_ns.serving.hosting import LOG, NotFoundError, OverLimitError, UnfitSceneError, UnsupportedError, about
from splatad_ns.serving.images import Rgb
from splatad_ns.serving.sensorsim import lenses
from splatad_ns.serving.sensorsim.messages import LidarType, Message, proto
from splatad_ns.serving.sensorsim.poses import Moves, pose_messages, seen_from_end, trajectory_message
from splatad_ns.serving.world import AROUND, TICK, World, check_keys, is_parked, passing
from splatad_ns.simulation import Scenario, Simulator
from splatad_ns.simulation.channels import channels
from splatad_ns.simulation.paths import STEP
from splatad_ns.simulation.sensors import check_sensor

SCENARIO_KEYS = ("lighting", "terrain", "actors", "cameras", "lidars")
MAX_PIXELS, MAX_OBJECTS = 4096 * 3072, 1000
LONGEST_FRAME, SHORTEST_FRAME = 1.0, 1e-3
"""Seconds. Over a shorter frame, the rounding of its two poses would pass for speed."""
MAX_SPEED, MAX_SPIN = 200.0, 15.0
"""Metres and radians a second. What is faster has jumped, and would be smeared across the frame."""
HIDDEN = 50.0
"""Metres under the vehicle's path from which an object is taken out. AlpaSim hides one by sending it underground."""


class ServedScene:
    """The protocol's `local` frame is the simulator's, and its `rig` is the vehicle's, lowered to the road."""

    def __init__(self, simulator: Simulator, scenario: Scenario) -> None:
        check_keys(scenario, "sensorsim", SCENARIO_KEYS)
        if any(camera.rate for camera in scenario.entry.cameras or ()):
            raise InputError(f"{scenario.path or 'The scenario'}: the client decides a camera's rate. Leave that out.")
        self.world = World(simulator := scenario.apply(simulator))
        rig = channels(scenario, simulator)
        self.cameras = {each.sensor.name: each.sensor for each in rig if isinstance(each.sensor, Camera)}
        self.lidars = {each.sensor.name: each.sensor for each in rig if isinstance(each.sensor, Lidar)}
        self._likes = {each.sensor.name: each.like for each in rig}
        self._specs = {name: lenses.spec_of(camera) for name, camera in self.cameras.items()}
        for camera in self.cameras.values():
            if (pixels := lenses.misfit(camera)) > 0.1:
                LOG.warning("Sensorsim lacks the lens of %s. The listed one is up to %.1f px off.", camera.name, pixels)
        start, end = simulator.span
        self._times = np.linspace(start, end, int((end - start) / STEP) + 2)
        self._path = simulator.ego.at(self._times)
        self._parked = frozenset(name for name, track in simulator.actors.items() if is_parked(track))
        self._scenery = self._parked - {edit.id for edit in scenario.entry.actors}
        self._with_cut_out = functools.lru_cache(4)(self._cut_out)

    def available_cameras(self) -> Message:
        """Each camera's lens and mounting. Despite its name, `rig_to_camera` is rig_from_camera."""
        rig_from_ego, reply = np.linalg.inv(self.world.simulator.ego_from_road), proto.AvailableCamerasReturn()
        for name, camera in self.cameras.items():
            (mounting,) = pose_messages((rig_from_ego @ camera.ego_from_sensor)[None])
            reply.available_cameras.add(intrinsics=self._specs[name], rig_to_camera=mounting, logical_id=name)
        return reply

    def available_trajectories(self) -> Message:
        """The rig's recorded path."""
        poses = self._path @ self.world.simulator.ego_from_road
        trajectory = trajectory_message(self.world.microseconds(self._times), poses)
        return proto.AvailableTrajectoriesReturn(available_trajectories=[{"trajectory": trajectory}])

    def dynamic_objects(self) -> Message:
        """The actors that move or that the scenario names, with their paths."""
        reply = proto.AvailableDynamicObjectsReturn()
        for name, track in self.world.simulator.actors.items():
            if name not in self._scenery:
                path, size = track.trajectory, dict(zip(("size_x", "size_y", "size_z"), track.size, strict=True))
                trajectory = trajectory_message(self.world.microseconds(path.times), path.world_from_body)
                reply.dynamic_objects.add(id=name, semantic_class=track.label, trajectory=trajectory, object_size=size)
        return reply

    def camera(self, request: Message) -> Camera:
        """The camera that a request describes. One that is not listed has the mounting of the front camera."""
        spec = request.camera_intrinsics
        if not self.world.simulator.cameras:
            raise UnfitSceneError(f"{self.world.simulator.name} was trained without a camera.")
        if (listed := self.cameras.get(spec.logical_id)) is None and not lenses.has_lens(spec):
            raise NotFoundError(
                f"There is no camera '{spec.logical_id}'. Give its lens, or one of: {', '.join(self.cameras)}."
            )
        with about("camera_intrinsics"):
            as_listed = listed and (not lenses.has_lens(spec) or lenses.same_lens(spec, self._specs[listed.name]))
            lens = listed.lens if listed and as_listed else lenses.lens_of(spec)
            lens = lenses.covering(lens, request.resolution_w, request.resolution_h)
        if lens.width * lens.height > MAX_PIXELS:
            raise OverLimitError(f"The image is {lens.width}×{lens.height}, and the limit is {MAX_PIXELS:,} pixels.")
        camera = listed.with_lens(lens) if listed else Camera.of(spec.logical_id, self._front.ego_from_sensor, lens)
        check_sensor(camera := lenses.with_shutter(camera, spec, _duration(request)))
        return camera

    def lidar(self, request: Message) -> Lidar:
        """The lidar that a request names. The protocol has no beam tables, and an unset type reads as PANDAR128."""
        if not self.lidars:
            raise UnfitSceneError(f"{self.world.simulator.name} has no lidar.")
        names = ", ".join(self.lidars)
        if not request.lidar_id and len(self.lidars) > 1:
            raise InputError(f"Give a lidar_id, or keep one lidar in the server's --scenario. There are: {names}.")
        if (lidar := self.lidars.get(request.lidar_id or next(iter(self.lidars)))) is None:
            raise NotFoundError(f"There is no lidar '{request.lidar_id}'. The known ones are: {names}.")
        if request.lidar_config.lidar_type not in (LidarType.PANDAR128, LidarType.AT128 if lidar.listed else None):
            raise UnsupportedError(
                "There is no beam table for this lidar_type. Leave it unset for the scene's lidar, or give an AT128's "
                "rays in the server's --scenario."
            )
        return lidar

    def image(self, request: Message, camera: Camera) -> Rgb:
        """Renders a request with what `camera` made of it."""
        move, seconds = Moves.of("sensor_pose", [request.sensor_pose]), max(_duration(request), SHORTEST_FRAME)
        like = self._likes[camera.name] if camera.name in self.cameras else self._front.name
        if camera.name not in self.cameras:  # without a name, its look does not depend on which way it faces
            camera = replace(camera, name="", ego_from_sensor=self._guessed_mounting(move.at(0.5)[0]))
        simulator, time = self._staged(request, seconds)
        vehicle = _vehicle(move, seconds, camera.ego_from_sensor, moving=camera.readout_time > 0)
        return simulator.render_camera(camera, time, **vehicle, like=like).rgb

    def returns(self, request: Message, lidar: Lidar) -> tuple[Float32[np.ndarray, "R 3"], Float32[np.ndarray, " R"]]:
        """The points in the lidar's frame at the sweep's end, and their intensities. However long the frame is said
        to be, the request's start and end poses are those of one sweep."""
        move = Moves.of("sensor_pose", [request.sensor_pose])
        simulator, time = self._staged(request, lidar.period)
        vehicle = _vehicle(move, lidar.period, lidar.ego_from_sensor, moving=True)
        sweep = simulator.render_lidar(lidar, time, **vehicle, like=self._likes[lidar.name])
        sweep = sweep.take(np.flatnonzero(sweep.returned))
        return seen_from_end(sweep.points(), sweep.times / lidar.period + 0.5, move), sweep.intensities

    def _staged(self, request: Message, seconds: float) -> tuple[Simulator, float]:
        """The simulator in which the request's objects make their moves in so many seconds, and the time to render."""
        names = [each.track_id for each in request.dynamic_objects]
        if len(names) > MAX_OBJECTS:
            raise OverLimitError(f"There are {len(names):,} dynamic_objects, and the limit is {MAX_OBJECTS:,}.")
        if len(set(names)) < len(names):
            raise InputError(f"dynamic_objects has the track_id '{max(names, key=names.count)}' more than once.")
        middle = self.world.seconds(request.frame_start_us) + _duration(request) / 2
        simulator, time = self._with_cut_out(self._parked.intersection(names)).at(middle)
        if not names:
            return simulator, time
        moves = Moves.of("Each of dynamic_objects", [each.pose_pair for each in request.dynamic_objects])
        shares = np.where(_jumps(moves, seconds)[:, None], 1, 0.5 + AROUND / seconds)  # a jump shows its end
        paths = np.stack([moves.at(each) for each in shares.T], axis=1)
        hidden = moves.at(1)[:, 2, 3] < self._path[:, 2, 3].min() - HIDDEN
        for name, poses, is_hidden in zip(names, paths, hidden, strict=True):
            path = passing(simulator.actor(name), time, poses)
            simulator = simulator.remove_actor(name) if is_hidden else simulator.place_actor(name, path)
        return simulator, time

    def _cut_out(self, parked: frozenset[str]) -> World:
        """A parked object's first edit copies the scene, which is too slow to do again for each request."""
        simulator = self.world.simulator
        for name in sorted(parked):
            simulator = simulator.move_actor(name)
        return World(simulator) if parked else self.world

    @functools.cached_property
    def _front(self) -> Camera:
        """The widest of the recorded cameras that face most nearly forward."""
        cameras = self.world.simulator.cameras.values()
        return max(cameras, key=lambda each: (round(each.ego_from_sensor[0, 2], 1), each.lens.field_of_view))

    def _guessed_mounting(self, world_from_camera: Pose) -> Pose:
        """For the vehicle's own lights, it is taken to face as it did at the nearest place on its path."""
        nearest = np.linalg.norm(self._path[:, :3, 3] - world_from_camera[:3, 3], axis=1).argmin()
        mounting = rigid(translation=self._front.ego_from_sensor[:3, 3])
        mounting[:3, :3] = self._path[nearest, :3, :3].T @ world_from_camera[:3, :3]
        return mounting


def _duration(request: Message) -> float:
    if not 0 <= (seconds := (request.frame_end_us - request.frame_start_us) * TICK) <= LONGEST_FRAME:
        raise InputError(f"frame_end_us must be from 0 to {LONGEST_FRAME:g} s after frame_start_us.")
    return seconds


def _jumps(moves: Moves, seconds: float) -> Bool[np.ndarray, " N"]:
    speeds, spins = np.linalg.norm([moves.shifts, moves.turns], axis=2) / seconds
    return (speeds > MAX_SPEED) | (spins > MAX_SPIN)


def _vehicle(sensor: Moves, seconds: float, ego_from_sensor: Pose, moving: bool) -> dict[str, Any]:
    """The pose and the velocities, as `Simulator` takes them, of the vehicle on which a sensor makes this move."""
    middle = sensor.at(0.5)[0]
    pose = middle @ np.linalg.inv(ego_from_sensor)
    if not moving:
        return {"pose": pose}
    if _jumps(sensor, seconds).any():
        raise InputError(f"sensor_pose may change by at most {MAX_SPEED:g} m/s and {MAX_SPIN:g} rad/s during a frame.")
    angular = sensor.turns[0] / seconds
    linear = sensor.shifts[0] / seconds + np.cross(angular, (pose - middle)[:3, 3])
    return {"pose": pose, "velocity": linear @ pose[:3, :3], "angular_velocity": angular @ pose[:3, :3]}
