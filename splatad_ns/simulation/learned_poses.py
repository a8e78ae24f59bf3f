"""The recorded vehicle, sensors and actors with the corrections that training found, on the host."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from jaxtyping import Float64

from splatad_ns.drive.log import Track
from splatad_ns.errors import SimulationError
from splatad_ns.geometry import Pose, Trajectory, to_child
from splatad_ns.geometry.motion import Motion, on_host
from splatad_ns.scene.originals import Original
from splatad_ns.scene.recording import TRACK_MARGIN, Recording
from splatad_ns.scene.rig import Viewpoint
from splatad_ns.scene.scene import Scene
from splatad_ns.sensors import Camera, Lidar
from splatad_ns.simulation.paths import STEP, pose


class DrivePoses:
    """What one scene and a drive in segments both know without their Gaussians."""

    recording: Recording
    ego: Trajectory
    sensors: dict[str, Camera | Lidar]
    """With their corrected extrinsics, and at the size of training."""
    delays: dict[str, float]
    """By camera: the seconds from an image's stamp to its exposure."""
    tracks: dict[str, Track]
    """By track id, with those that move first."""
    ego_from_road: Pose
    """From the road under the vehicle's origin, which datasets put at different heights."""

    def path(self, times: Float64[np.ndarray, " T"]) -> Trajectory:
        """The vehicle's poses at any times."""
        return Trajectory(times, self.ego.at(times))

    @cached_property
    def cameras(self) -> dict[str, Camera]:
        """At the size at which they recorded, if the scene knows it. Those among `sensors` have that of training."""
        recorded = [original.camera for original in self.recording.originals] or self.recording.cameras
        return {each.name: replace(each, ego_from_sensor=self.sensors[each.name].ego_from_sensor) for each in recorded}

    def most_like(self, sensor: Camera | Lidar) -> Camera | Lidar:
        """The recorded sensor of the same kind that faces most nearly the same way."""
        is_camera = isinstance(sensor, Camera)
        recorded = [each for each in (self.sensors | self.cameras).values() if isinstance(each, Camera) == is_camera]
        if not recorded:
            kind = "camera" if is_camera else "lidar"
            raise SimulationError(f"This scene was trained without a {kind}, so it cannot simulate one.")
        return max(recorded, key=lambda each: each.ego_from_sensor[:3, 2] @ sensor.ego_from_sensor[:3, 2])

    def original_of(self, camera: Camera) -> Original | None:
        """That of the recorded camera which has this one's name and mounting."""
        for original in self.recording.originals:
            recorded = self.sensors[original.camera.name]
            if camera.name == recorded.name and np.allclose(camera.ego_from_sensor, recorded.ego_from_sensor):
                return original
        return None

    def on_road(self, times: float | np.ndarray) -> Float64[np.ndarray, "*T 4 4"]:
        """The vehicle's poses, lowered to the road."""
        return self.ego.at(times) @ self.ego_from_road

    def corrected(self, sensor: str, world_from_sensor: Pose) -> Pose:
        """The vehicle's learned pose, for a pose that the uncorrected trajectory and extrinsics give a sensor."""
        extrinsics = next(each.ego_from_sensor for each in self.recording.sensors if each.name == sensor)
        ego = world_from_sensor @ np.linalg.inv(extrinsics)
        times, recorded = self._uncorrected_path
        nearest = np.linalg.norm(recorded[:, :3, 3] - ego[:3, 3], axis=1).argmin()
        return ego @ np.linalg.solve(recorded[nearest], self.ego.at(times[nearest]))

    @cached_property
    def _uncorrected_path(self) -> tuple[Float64[np.ndarray, " T"], Float64[np.ndarray, "T 4 4"]]:
        start, end = self.recording.span
        times = np.linspace(start, end, int((end - start) / STEP) + 2)
        return times, self.recording.ego.at(times)


class LearnedPoses(DrivePoses):
    """Samples the scene's own `Rig` and `Actors`, each part when it is first asked for."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.recording = scene, scene.recording

    def path(self, times: Float64[np.ndarray, " T"]) -> Trajectory:
        """They follow the log's poses for as far as it has any."""
        return self.scene.rig.trajectory(times)

    @cached_property
    def ego(self) -> Trajectory:  # type: ignore[override]
        start, end = self.scene.recording.span
        return self.scene.rig.trajectory(np.arange(start - TRACK_MARGIN, end + TRACK_MARGIN, STEP))

    @cached_property
    def sensors(self) -> dict[str, Camera | Lidar]:  # type: ignore[override]
        rig, recorded = self.scene.rig, enumerate(self.scene.recording.sensors)
        return {sensor.name: replace(sensor, ego_from_sensor=rig.extrinsics(index)) for index, sensor in recorded}

    @cached_property
    def delays(self) -> dict[str, float]:  # type: ignore[override]
        names = [camera.name for camera in self.scene.recording.cameras]
        return dict(zip(names, self.scene.rig.delays.tolist(), strict=True))

    @cached_property
    def tracks(self) -> dict[str, Track]:  # type: ignore[override]
        recording, actors = self.scene.recording, self.scene.actors
        moving = [replace(track, trajectory=actors.trajectory(index)) for index, track in enumerate(recording.actors)]
        return {track.id: track for track in (*moving, *recording.parked)}

    @cached_property
    def ego_from_road(self) -> Pose:  # type: ignore[override]
        gaussians = self.scene.gaussians
        solid = on_host(gaussians.params["means"][(gaussians.body_ids == 0) & (gaussians.params["opacities"] > -2)])
        x, y, z = to_child(self.ego.at(self.scene.recording.span[0]), solid.numpy()).T
        lane = z[(np.abs(x) < 12) & (np.abs(y) < 1.2) & (z > -3) & (z < 0.3)]
        return pose(z=float(np.median(lane)) if len(lane) else 0)

    def viewpoint(
        self, sensor: Camera | Lidar, like: str, time: float, ego: Pose, velocities: np.ndarray, delayed: bool
    ) -> Viewpoint:
        """Where a sensor is on a vehicle with that pose, and those linear and angular velocities in the world. It has
        the appearance of the recorded sensor `like`, and if `delayed` that camera's delay."""
        world_from_sensor, index = ego @ sensor.ego_from_sensor, self.scene.rig.sensors[like]
        linear = velocities[:3] + np.cross(velocities[3:], (world_from_sensor - ego)[:3, 3])
        motion = Motion.of(world_from_sensor, np.append(linear, velocities[3:]), self.scene.device)
        return Viewpoint(motion, time, index, self.scene.rig.delays[index].detach() if delayed else None)
