"""`Simulator`: any sensor at any time and pose, among actors that can be edited."""

import copy
import functools
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from jaxtyping import Float, Float32, UInt8
from numpy.typing import ArrayLike
from torch import Tensor

from splatad_ns.drive.log import Origin, Track
from splatad_ns.drive.sensors import Camera, Lidar
from splatad_ns.drive.sweep import Sweep
from splatad_ns.drive.tracks import extend
from splatad_ns.drive.trajectory import Trajectory
from splatad_ns.errors import InputError
from splatad_ns.kernels.devices import choose_device
from splatad_ns.lighting import settings
from splatad_ns.lighting.gbuffer import GBuffer
from splatad_ns.lighting.lights import EGO, Light
from splatad_ns.lighting.scenery import Scenery
from splatad_ns.lighting.settings import Lighting
from splatad_ns.lighting.shading import shade
from splatad_ns.lighting.shadows import Caster
from splatad_ns.scene.file import SCENE_FILE, load_scene
from splatad_ns.scene.gaussians import Gaussians
from splatad_ns.scene.rays import LidarRays
from splatad_ns.scene.recording import TRACK_MARGIN
from splatad_ns.scene.rig import Viewpoint
from splatad_ns.scene.scene import RenderedImage, Scene, Staging
from splatad_ns.simulation import paths, relighting
from splatad_ns.simulation.cast import Cast
from splatad_ns.simulation.corrected import Corrected
from splatad_ns.simulation.errors import SimulationError, finite, look_up, rigid_poses
from splatad_ns.simulation.fixtures import Street, lights_at
from splatad_ns.simulation.sensors import check_camera, check_lidar, fired_rays
from splatad_ns.simulation.surveying import road_of, survey_of
from splatad_ns.simulation.transfer import translate
from splatad_ns.terrain.file import load_terrain
from splatad_ns.terrain.joining import settings as terrain_settings
from splatad_ns.terrain.joining.settings import TerrainSettings
from splatad_ns.terrain.joining.surroundings import Surroundings

TIME_SLACK = 0.05
"""Seconds before the first capture and after the last that still count as in the log."""


@dataclass(frozen=True, eq=False)
class Photo:
    rgb: UInt8[np.ndarray, "H W 3"]
    depth: Float32[np.ndarray, "H W"]
    """Metres along the optical axis; 0 in the sky and where there is nothing."""
    alpha: Float32[np.ndarray, "H W"]
    normals: Float32[np.ndarray, "H W 3"] | None = None
    """With lighting only. In the world's frame; 0 in the sky."""
    time: float = math.nan
    """When its middle line shows the world: the time for the vehicle's pose and the actors' boxes."""


class Simulator:
    """A render changes nothing, and an edit returns a new simulator that shares the scene.

    Times and positions are the log's own, less `origin`. A track id may be given as a number.
    """

    def __init__(self, scene: Scene) -> None:
        self.scene, self._corrected, self._cast = scene, Corrected(scene), Cast.of(scene)
        self._ego: Trajectory | None = None
        self._lighting: Lighting | None = None
        self._surroundings: Surroundings | None = None
        self._survey = functools.cache(lambda: survey_of(Simulator(scene)))  # shared with the edits
        self._sceneries = WeakKeyDictionary[Gaussians, Scenery]()  # shared with the edits, and so are its shadow maps

    @staticmethod
    def load(path: Path | str, device: torch.device | str | None = None) -> "Simulator":
        """From a run's folder, its config.yml, which is not read, or a scene file. By default on a card, if any."""
        scene = load_scene(scene_file(path), choose_device(str(device) if device else None))
        scene.gaussians.prepare_culling()
        return Simulator(scene)

    @property
    def span(self) -> tuple[float, float]:
        return self.scene.recording.span

    @property
    def origin(self) -> Origin:
        return self.scene.recording.origin

    @property
    def ego(self) -> Trajectory:
        return self._ego or self._corrected.ego

    @property
    def cameras(self) -> dict[str, Camera]:
        return {name: each for name, each in self._corrected.sensors.items() if isinstance(each, Camera)}

    @property
    def lidars(self) -> dict[str, Lidar]:
        return {name: each for name, each in self._corrected.sensors.items() if isinstance(each, Lidar)}

    @property
    def actors(self) -> Mapping[str, Track]:
        """By track id, moving and parked, as they are after the edits."""
        cast = self._cast
        edited = {name: cast.edited[body] for name, body in cast.bodies.items() if body in cast.edited}
        return MappingProxyType({name: track for name, track in (self._corrected.tracks | edited).items() if track})

    @property
    def lighting(self) -> Lighting | None:
        return self._lighting

    @property
    def surroundings(self) -> Surroundings | None:
        """The terrain, as it has been fitted around the scene."""
        return self._surroundings

    def actor(self, actor: str | int) -> Track:
        return look_up(self.actors, actor, "actor with the track id")

    def camera_delay(self, camera: str | Camera, like: str | None = None) -> float:
        """Seconds by which training found a camera's images to be taken after their stamps. A camera has the delay
        of the recorded one that `like` names, or else of the one with its name; any other has none."""
        name = look_up(self.cameras, camera, "camera").name if isinstance(camera, str) else camera.name
        delays = self._corrected.delays
        return delays.get(name, 0.0) if like is None else look_up(delays, like, "camera")

    @torch.no_grad()
    def render_camera(
        self,
        camera: str | Camera,
        time: float,
        pose: ArrayLike | None = None,
        velocity: ArrayLike | None = None,
        angular_velocity: ArrayLike | None = None,
        like: str | None = None,
    ) -> Photo:
        """`time` is the stamp of the image's middle line. On `ego`, the image is taken `camera_delay` later.

        Args:
            camera: A recorded camera's name, or any camera.
            time: Seconds.
            pose: The vehicle's, 4×4, at which the image is taken without delay. By default, that on `ego`.
            velocity: The vehicle's, in its own frame. By default that on `ego`, or 0 if `pose` is given.
            angular_velocity: Likewise.
            like: The recorded sensor whose appearance it has. By default, the one of that name or else the one that
                faces most nearly the same way.
        """
        camera = look_up(self.cameras, camera, "camera") if isinstance(camera, str) else camera
        check_camera(camera)
        viewpoint = self.viewpoint(camera, time, pose, velocity, angular_velocity, like)
        staging = self.staging(time)
        if (delay := viewpoint.delay) is not None:  # as the scene would, but so that terrain and lights move on too
            staging = replace(staging, bodies=staging.bodies.after(delay))
            viewpoint = replace(viewpoint, motion=viewpoint.motion.after(delay), delay=None)
            time += self.camera_delay(camera, like)
        whole = staging
        if around := self._surroundings:
            staging = replace(staging, cloud=around.without_air(staging.cloud, viewpoint.motion.position))
        image, layer = self.scene.render_camera(camera, viewpoint, staging=staging), None
        rgb, depth, alpha, normals = image.rgb, image.depth, image.alpha, None
        if around:
            recorded = self._lighting.recorded if self._lighting else 1.0
            layer = around.layer(camera, viewpoint.motion, time, depth, alpha, self._movers(), recorded)
            rgb, depth, alpha = layer.over(rgb, depth, alpha)
        if self._lighting:
            gbuffer = self.gbuffer(image, camera, viewpoint, whole)
            gbuffer = layer.into(gbuffer) if layer else gbuffer
            rgb, normals = self.relight(gbuffer, time, whole, pose), gbuffer.normal_image().cpu().numpy()
        pixels, depths, alphas = (x.cpu().numpy() for x in ((255 * rgb).round().byte(), depth, alpha))
        return Photo(pixels, depths, alphas, normals, float(time))

    @torch.no_grad()
    def render_lidar(
        self,
        lidar: str | Lidar,
        time: float,
        pose: ArrayLike | None = None,
        velocity: ArrayLike | None = None,
        angular_velocity: ArrayLike | None = None,
        like: str | None = None,
    ) -> Sweep:
        """`time` is the middle of the sweep. The other arguments are those of `render_camera`."""
        lidar = look_up(self.lidars, lidar, "lidar") if isinstance(lidar, str) else lidar
        check_lidar(lidar)
        viewpoint = self.viewpoint(lidar, time, pose, velocity, angular_velocity, like)
        fired, rays = _rays_of(lidar, self.scene.device)
        if lidar is not self.lidars.get(lidar.name) or viewpoint.sensor != self.scene.rig.sensors[lidar.name]:
            rays = replace(rays, lidar=replace(lidar, name=""))  # the learned blind spots are the recorded lidar's
        sweep = self.scene.render_lidar(rays, viewpoint, staging=self.staging(time))
        found = sweep.ranges, sweep.intensities, sweep.returned
        if self._surroundings:
            found = self._surroundings.sweep(lidar, viewpoint.motion, time, fired, found, self._movers())
        ranges, intensities = torch.stack(found[:2]).where(found[2], 0).cpu().numpy()
        return replace(copy.deepcopy(fired), ranges=ranges, intensities=intensities)

    def with_lighting(self, lighting: Lighting | str | Mapping[str, Any] | None) -> "Simulator":
        """A `Lighting`, a preset's name, or what a scenario would hold under `lighting`. `None` turns it off."""
        try:
            checked = None if lighting is None else settings.checked(lighting)
        except InputError as error:
            raise SimulationError(str(error)) from error
        for light in checked.given_lights if checked else ():
            if light.fixed_to not in (None, EGO):
                self.actor(light.fixed_to or "")
        return self._with(_lighting=checked)

    @torch.no_grad()
    def with_terrain(self, terrain: TerrainSettings | Path | str | Mapping[str, Any] | None) -> "Simulator":
        """A terrain file, or what a scenario would hold under `terrain`. `None` takes it away. The first call renders
        much of the log once more, to learn what it saw."""
        if terrain is None:
            return self._with(_surroundings=None)
        try:
            given = terrain_settings.checked(str(terrain) if isinstance(terrain, Path) else terrain)
            loaded, road = load_terrain(given.file, self.scene.device), road_of(self._corrected)
            return self._with(_surroundings=Surroundings.of(loaded, given, self._survey, self.origin, road))
        except InputError as error:
            raise SimulationError(str(error)) from error

    def lights(self, time: float, pose: ArrayLike | None = None) -> list[Light]:
        """All that shine at this time, in the world's frame. `pose` is the vehicle's."""
        if not self._lighting:
            return []
        recorded, (start, end) = self._corrected, self.span
        reach = TIME_SLACK + max(map(abs, recorded.delays.values()), default=0)  # an image may be taken that late
        time = float(time) if start - reach <= time <= end + reach else self.check_time(time)
        road_height = (np.linalg.inv(recorded.ego.at(self.span[0])) @ recorded.start_on_road)[2, 3]
        nose = max(sensor.ego_from_sensor[0, 3] for sensor in recorded.sensors.values())
        ego = self.ego.at(time) if pose is None else rigid_poses("pose", pose)
        return lights_at(self._lighting, time, Street(recorded.ego, self.span, road_height, nose), ego, self.actors)

    def with_ego(self, trajectory: Trajectory) -> "Simulator":
        return self._with(_ego=paths.checked(trajectory))

    def shift_ego(self, forward: float = 0, left: float = 0, up: float = 0, yaw: float = 0) -> "Simulator":
        """By metres and radians, in the vehicle's own frame at every time."""
        return self.with_ego(paths.shifted(self.ego, paths.pose(forward, left, up, yaw)))

    def remove_actor(self, actor: str | int) -> "Simulator":
        return self._with(_cast=self._cast.edit(self.actor(actor), None))

    def place_actor(self, actor: str | int, trajectory: Trajectory) -> "Simulator":
        """Its box's centre follows `trajectory`, and exists for as long. One pose parks it for good."""
        track, path = self.actor(actor), paths.checked(trajectory)
        if len(path.times) == 1:
            path = Trajectory(np.add(self.span, (-TRACK_MARGIN, TRACK_MARGIN)), path.world_from_body.repeat(2, axis=0))
        return self._with(_cast=self._cast.edit(track, replace(track, trajectory=path)))

    def move_actor(
        self, actor: str | int, forward: float = 0, left: float = 0, up: float = 0, yaw: float = 0
    ) -> "Simulator":
        """By metres and radians, in its own frame at every time."""
        return self.place_actor(actor, paths.shifted(self.actor(actor).trajectory, paths.pose(forward, left, up, yaw)))

    def retime_actor(self, actor: str | int, delay: float = 0, speed: float = 1) -> "Simulator":
        """It takes the same path `delay` seconds later and `speed` times as fast, counted from the log's start. One
        that was there at an end of the log still is: its path is continued."""
        (start, end), track = self.span, self.actor(actor)
        if finite("speed", speed) < 0 or not math.isfinite(delay):
            raise SimulationError("An actor's delay must be finite, and its speed must not be negative.")
        first, last = track.trajectory.times[[0, -1]]
        if speed == 0:
            return self.place_actor(actor, Trajectory(np.zeros(1), track.trajectory.at([np.clip(start, first, last)])))
        longer = extend(track, TRACK_MARGIN + speed * (abs(delay) + end - start)).trajectory
        kept = slice(0 if first <= start else 1, None if end <= last else -1)
        times = start + delay + (longer.times[kept] - start) / speed
        return self.place_actor(actor, Trajectory(times, longer.world_from_body[kept]))

    def clone_actor(self, actor: str | int, new_id: str | int, source: "Simulator | None" = None) -> "Simulator":
        """The copy starts on the original's path. One from another scene, `source`, starts with the path that it had
        relative to the road under that scene's vehicle; fitting it to this scene's decoders takes some seconds."""
        if str(new_id) in self.actors or not str(new_id):
            raise SimulationError(f"The track id '{new_id}' is taken or empty. Give the copy another.")
        source = source or self
        track = replace(original := source.actor(actor), id=str(new_id))
        shape = source._cast.shape_of(original)
        if source.scene is not self.scene:
            shape, path = translate(shape, track.size, source.scene, self.scene), track.trajectory
            here_from_there = self._corrected.start_on_road @ np.linalg.inv(source._corrected.start_on_road)
            moved = Trajectory(path.times + self.span[0] - source.span[0], here_from_there @ path.world_from_body)
            track = replace(track, trajectory=moved)
        return self._with(_cast=self._cast.add(track, shape, original.id if source.scene is self.scene else None))

    def staging(self, time: float) -> Staging:
        """For `Scene`'s own render methods, which give tensors."""
        return self._cast.staging(self.check_time(time))

    def viewpoint(
        self,
        sensor: Camera | Lidar,
        time: float,
        pose: ArrayLike | None = None,
        velocity: ArrayLike | None = None,
        angular_velocity: ArrayLike | None = None,
        like: str | None = None,
    ) -> Viewpoint:
        """For `Scene`'s own render methods. The arguments are those of `render_camera`."""
        time = self.check_time(time)
        if pose is None:
            ego, linear, angular = paths.state_at(self.ego, time)
        else:
            ego, linear, angular = rigid_poses("pose", pose), np.zeros(3), np.zeros(3)
        if velocity is not None:
            linear = ego[:3, :3] @ finite("velocity", velocity, 3)
        if angular_velocity is not None:
            angular = ego[:3, :3] @ finite("angular_velocity", angular_velocity, 3)
        world_from_sensor = ego @ sensor.ego_from_sensor
        linear = linear + np.cross(angular, (world_from_sensor - ego)[:3, 3])
        motion = paths.as_motion(world_from_sensor, linear, angular, self.scene.device)
        index = self.scene.rig.sensors[self.recorded_like(sensor, like).name]
        is_delayed = pose is None and isinstance(sensor, Camera) and self.camera_delay(sensor, like)
        return Viewpoint(motion, time, index, self.scene.rig.delays[index].detach() if is_delayed else None)

    @torch.no_grad()
    def gbuffer(self, image: RenderedImage, camera: Camera, viewpoint: Viewpoint, staging: Staging) -> GBuffer:
        """Of the image that `Scene.render_camera` gave for these arguments."""
        lighting = self._lighting or Lighting()
        return relighting.gbuffer_of(self.scene, self._scenery(staging), image, camera, viewpoint, staging, lighting)

    @torch.no_grad()
    def casters(self, staging: Staging) -> Sequence[Caster]:
        own = relighting.casters_of(self._scenery(staging), staging)
        return [*own, self._surroundings.caster] if self._surroundings else own

    @torch.no_grad()
    def relight(
        self, gbuffer: GBuffer, time: float, staging: Staging, pose: ArrayLike | None = None
    ) -> Float[Tensor, "H W 3"]:
        if not self._lighting:
            return gbuffer.colour
        return shade(gbuffer, self._lighting, self.lights(time, pose), self.casters(staging))

    def recorded_like(self, sensor: Camera | Lidar, like: str | None = None) -> Camera | Lidar:
        """The recorded sensor whose appearance a sensor takes."""
        kind = "camera" if isinstance(sensor, Camera) else "lidar"
        recorded: Mapping[str, Camera | Lidar] = self.cameras if kind == "camera" else self.lidars
        if not recorded:
            raise SimulationError(f"This scene was trained without a {kind}, so it cannot simulate one.")
        if like is not None or sensor.name in recorded:
            return look_up(recorded, sensor.name if like is None else like, kind)
        return max(recorded.values(), key=lambda each: each.ego_from_sensor[:3, 2] @ sensor.ego_from_sensor[:3, 2])

    def check_time(self, time: float) -> float:
        start, end = self.span
        if not start - TIME_SLACK <= time <= end + TIME_SLACK:
            raise SimulationError(
                f"The time {time:g} s is outside the log, which runs from {start:.2f} s to {end:.2f} s."
            )
        return float(time)

    def _movers(self) -> list[Track]:
        """The actors that are not simply part of the static world."""
        still = {track.id for track in self.scene.recording.parked}
        return [
            track
            for name, track in self.actors.items()
            if name not in still or track is not self._corrected.tracks[name]
        ]

    def _scenery(self, staging: Staging) -> Scenery:
        if (gaussians := self._cast.gaussians) not in self._sceneries:
            self._sceneries[gaussians] = relighting.scenery_of(self.scene, staging.cloud)
        return self._sceneries[gaussians]

    def _with(self, **changes: Any) -> "Simulator":
        edited = copy.copy(self)
        vars(edited).update(changes)
        return edited


def scene_file(path: Path | str) -> Path:
    """Of a run's folder or its config.yml. Any other file is taken to be one."""
    path = Path(os.path.expanduser(path))
    if not path.exists():
        raise SimulationError(f"{path} is missing. Give a run's folder, its config.yml or a scene file.")
    file = path / SCENE_FILE if path.is_dir() else path.with_name(SCENE_FILE) if path.suffix == ".yml" else path
    if not file.is_file():
        raise SimulationError(f"{file.parent} has no {SCENE_FILE}. Give the folder that ns-train named when it ended.")
    return file


@functools.lru_cache(8)
def _rays_of(lidar: Lidar, device: torch.device) -> tuple[Sweep, LidarRays]:
    """Tiling the rays takes a tenth of a render, and is the same at every pose."""
    fired = fired_rays(lidar)
    return fired, LidarRays.of(lidar, fired, device)
