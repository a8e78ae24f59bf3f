"""The things that can be shown, in one shape."""

import math
from dataclasses import replace
from time import monotonic
from typing import Protocol

import numpy as np
from jaxtyping import UInt8

from splatad_ns.lighting.frustum import Frustum
from splatad_ns.lighting.settings import Lighting
from splatad_ns.render.relight import passes_without_vehicle
from splatad_ns.sensors import Camera
from splatad_ns.simulation import SimulationError, Simulator, pinhole, pose
from splatad_ns.simulation.splat_scene import SplatScene
from splatad_ns.terrain import picture
from splatad_ns.terrain.file import Terrain
from splatad_ns.terrain.picture import History
from splatad_ns.terrain.placed import Placed
from splatad_ns.terrain.tour import Route, open_walk
from splatad_ns.viewer.page import LOOK_AHEAD, RISE

RADIUS, DISTANCE = 3.0, 12.0
"""The page's metres: a splat file's radius, whatever its unit, and the opening view's distance from its centre."""
NEAR = 0.1
"""The page's metres within which a splat file's Gaussians are not drawn."""


class Subject(Protocol):
    """What the viewer shows. A camera's `ego_from_sensor` is here its pose in the world."""

    zoom: float
    """The page's metres to one unit of the scene."""

    def opening(self) -> tuple[Camera, float]:
        """The first view, and the distance to the point about which it orbits."""

    def light(self, lighting: Lighting | None) -> None:
        """Changes the lighting, or raises `SimulationError` if this subject cannot have it."""

    def render(self, camera: Camera) -> UInt8[np.ndarray, "H W 3"]:
        """The picture that a camera sees."""


class Drive:
    zoom = 1.0

    def __init__(self, simulator: Simulator) -> None:
        if not simulator.cameras:
            raise SimulationError("This scene was trained without a camera. Open its run with ns-viewer.")
        self.simulator, self.time = simulator, simulator.recording.captures[0].time

    def opening(self) -> tuple[Camera, float]:
        """Starts a little above the first recorded camera."""
        camera, vehicle = next(iter(self.simulator.cameras.values())), self.simulator.ego.at(self.time)
        return replace(camera, ego_from_sensor=pose(z=RISE) @ vehicle @ camera.ego_from_sensor), LOOK_AHEAD

    def light(self, lighting: Lighting | None) -> None:
        """Relights the simulator, with the vehicle's headlights and the street lamps."""
        self.simulator = self.simulator.with_lighting(lighting)

    def render(self, camera: Camera) -> UInt8[np.ndarray, "H W 3"]:
        """Renders the scene at `time`, with the camera fixed to the vehicle."""
        extrinsics = np.linalg.inv(self.simulator.ego.at(self.time)) @ camera.ego_from_sensor
        return self.simulator.render_camera(replace(camera, ego_from_sensor=extrinsics), self.time).rgb


class Splats:
    def __init__(self, scene: SplatScene) -> None:
        self.scene, self.zoom = scene, RADIUS / scene.radius
        self._lighting: Lighting | None = None

    def opening(self) -> tuple[Camera, float]:
        """Starts outside the Gaussians, looking down at their centre."""
        distance, (x, y, z) = DISTANCE / self.zoom, self.scene.centre
        mount = pose(x, y, z, pitch=math.radians(15)) @ pose(-distance)
        return pinhole("", mount, 2, 2, math.radians(50)), distance

    def light(self, lighting: Lighting | None) -> None:
        """Takes any lighting that needs no vehicle."""
        passes_without_vehicle(lighting, "A splat file")
        self._lighting = lighting

    def render(self, camera: Camera) -> UInt8[np.ndarray, "H W 3"]:
        """Renders the file, without the Gaussians just before the camera."""
        view = replace(Frustum.of(camera.lens, camera.ego_from_sensor), near=NEAR / self.zoom)
        return (255 * self.scene.render(view, self._lighting)).round().byte().cpu().numpy()


class Land:
    """A terrain. The view orbits a point just ahead, so that dragging is close to turning the head."""

    zoom = 1.0

    def __init__(self, terrain: Terrain) -> None:
        self._placed, self._history, self._start = Placed(terrain), History(), monotonic()
        self._route = Route.through(self._placed, open_walk(self._placed))
        self._lighting: Lighting | None = None

    def opening(self) -> tuple[Camera, float]:
        """Starts at eye level, on a road if there is one."""
        x, y, z = self._route.positions[0]
        return pinhole("", pose(x, y, z, math.radians(self._route.yaws_deg[0])), 16, 9, math.radians(75)), LOOK_AHEAD

    def light(self, lighting: Lighting | None) -> None:
        """Takes any lighting that needs no vehicle."""
        passes_without_vehicle(lighting, "A terrain")
        self._lighting = lighting

    def render(self, camera: Camera) -> UInt8[np.ndarray, "H W 3"]:
        """Renders the terrain, whose leaves sway by the clock."""
        view = Frustum.of(camera.lens, camera.ego_from_sensor)
        colours = picture.render(self._placed, view, monotonic() - self._start, self._lighting, history=self._history)
        return (255 * colours).round().byte().cpu().numpy()


def subject_of(scene: Simulator | SplatScene | Terrain) -> Subject:
    """Wraps a simulator, a splat file or a terrain for the viewer."""
    if isinstance(scene, Simulator):
        return Drive(scene)
    return Land(scene) if isinstance(scene, Terrain) else Splats(scene)
