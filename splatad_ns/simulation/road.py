"""The road's surface, from a trained scene."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import torch
from jaxtyping import Bool, Float64
from numpy.typing import ArrayLike
from scipy import ndimage

from splatad_ns.drive.ground import REACH, Ground, low_points
from splatad_ns.errors import SimulationError
from splatad_ns.geometry import Poses, in_box, to_child
from splatad_ns.geometry.motion import on_host
from splatad_ns.scene.recording import Recording
from splatad_ns.scene.scene import Scene
from splatad_ns.simulation.simulator import Simulator
from splatad_ns.simulation.stage import Stage

PATH_STEP = 5.0
"""Metres between the places of the path from which distances are measured."""
AXLES, TRACK = 2.8, 1.6
"""Metres along and across a body between the wheels on which it stands."""
STIFFNESS = 3.0
"""Metres. In a direction in which the path spreads less than this, the plane under it is level."""

_FITTED: "WeakKeyDictionary[Stage, Road]" = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Road:
    """A height field in the scene's frame. It passes under parked cars and over holes. Beyond what was seen it keeps
    the drive's mean gradient. It has one height at each place, so it cannot hold a drive that passes over itself."""

    plane: Float64[np.ndarray, " 3"]
    """The a, b and c of z = a x + b y + c, which is fitted to the road under the recorded path."""
    relief: Ground | None
    """Metres above that plane. `None` if the scene shows no ground."""

    @staticmethod
    def of(simulator: Simulator) -> "Road":
        """The road of a simulator's scene, which no edit changes. It is fitted once for each scene."""
        if simulator.stage not in _FITTED:
            _FITTED[simulator.stage] = _fitted(simulator.stage)
        return _FITTED[simulator.stage]

    def heights(self, xy: ArrayLike) -> Float64[np.ndarray, "*batch"]:
        """The road's z at any x and y."""
        places = _places(xy)
        heights = places @ self.plane[:2] + self.plane[2]
        return heights + self._sampled(self.relief.heights, places, 1, "nearest") if self.relief else heights

    def seen(self, xy: ArrayLike) -> Bool[np.ndarray, "*batch"]:
        """Where the scene shows the ground nearby. Elsewhere the height is a guess."""
        places = _places(xy)
        if not self.relief:
            return np.zeros(places.shape[:-1], bool)
        return self._sampled(self.relief.known, places, 0, "grid-constant") > 0

    def poses(self, xy: ArrayLike, yaw: ArrayLike, length: float = AXLES, width: float = TRACK) -> Poses:
        """`world_from_ground` of a body that stands at each x and y and faces `yaw`, with x forward and z up. It is
        tilted by the road under four wheels that are `length` and `width` apart, around that place."""
        places, yaws = _places(xy), np.asarray(yaw, dtype=np.float64)
        if not np.isfinite(yaws).all():
            raise SimulationError("A yaw on the road must be finite.")
        ahead, left = np.stack([np.cos(yaws), np.sin(yaws)], -1), np.stack([-np.sin(yaws), np.cos(yaws)], -1)
        places, ahead, left = np.broadcast_arrays(places, ahead, left)
        along, across = np.array([1, 1, -1, -1]), np.array([1, -1, 1, -1])
        arms = along[:, None] * ahead[..., None, :] * length + across[:, None] * left[..., None, :] * width
        wheels = self.heights(places[..., None, :] + arms / 2)
        forward = _unit(ahead, wheels @ along / (2 * length))
        up = np.cross(forward, _unit(left, wheels @ across / (2 * width)))
        up /= np.linalg.norm(up, axis=-1, keepdims=True)
        poses = np.tile(np.eye(4), (*places.shape[:-1], 1, 1))
        poses[..., :3, :3] = np.stack([forward, np.cross(up, forward), up], axis=-1)
        poses[..., :2, 3], poses[..., 2, 3] = places, wheels.mean(axis=-1)
        return poses

    def _sampled(self, field: np.ndarray, places: np.ndarray, order: int, outside: str) -> np.ndarray:
        assert self.relief
        cells = ((places.reshape(-1, 2) - self.relief.corner) / self.relief.cell).T
        return ndimage.map_coordinates(field, cells, np.float64, order, outside).reshape(places.shape[:-1])


@torch.no_grad()
def _fitted(stage: Stage) -> Road:
    path = _path(stage, stage.recording)
    centre = path.mean(axis=0)
    spread = (path - centre).T @ (path - centre) / len(path)
    gradient = np.linalg.solve(spread[:2, :2] + STIFFNESS**2 * np.eye(2), spread[:2, 2])
    plane = np.append(gradient, centre[2] - centre[:2] @ gradient)

    low = []
    for scene in stage.scenes():
        points = np.concatenate([_solid(scene), _path(stage, scene.recording)])
        points[:, 2] -= points[:, :2] @ gradient + plane[2]
        low.append(low_points(points))
    return Road(plane, Ground.fitted(np.concatenate(low)))


def _path(stage: Stage, part: Recording) -> Float64[np.ndarray, "1000 3"]:
    return stage.learned.on_road(np.linspace(*part.span, 1000))[:, :3, 3]


def _solid(scene: Scene) -> Float64[np.ndarray, "N 3"]:
    """The opaque Gaussians near the path that are part of no actor."""
    recording, params = scene.recording, scene.gaussians.params
    near = recording.distances_from_path(params["means"], PATH_STEP) < REACH
    means = on_host(params["means"][near & (scene.gaussians.body_ids == 0) & (params["opacities"] > 0)]).numpy()
    for parked in recording.parked:
        means = means[~in_box(to_child(parked.trajectory.world_from_body[0], means), parked.size)]
    return means


def _places(xy: ArrayLike) -> Float64[np.ndarray, "*batch 2"]:
    places = np.asarray(xy, dtype=np.float64)
    if places.shape[-1:] != (2,) or not np.isfinite(places).all():
        raise SimulationError("A place on the road must be a finite x and y.")
    return places


def _unit(level: Float64[np.ndarray, "*batch 2"], rise: np.ndarray) -> Float64[np.ndarray, "*batch 3"]:
    vectors = np.concatenate([level, np.asarray(rise)[..., None]], axis=-1)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
