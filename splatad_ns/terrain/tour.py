"""Cameras that stand in a terrain, or travel through it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Float64
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from splatad_ns.errors import TerrainError
from splatad_ns.kernels.packets import KIND, POSITION, Template
from splatad_ns.lighting.frustum import Frustum, axes_along, on_device, vector
from splatad_ns.lighting.lights import direction_of
from splatad_ns.sensors import Pinhole
from splatad_ns.terrain.placed import Placed

EYE = 1.7
"""Metres above the ground."""
STRIDE, STEADYING = 0.25, 2.0
"""Metres between the samples of a route, and over which its height is smoothed."""
MOST_SAMPLES = 100_000
SAME_PLACE = 1e-3
"""Metres within which a place repeats the one before."""
PLACES, BEARINGS = 200, 240
"""That are tried for the default walk."""
ROOM, LONGEST_WALK = 3.0, 60.0
"""Metres: the clearance around its start beyond which more is no better, and its length."""


@dataclass(frozen=True)
class Lens:
    """The size and the field of view of a level camera, which `at` puts in a place."""

    width: int = 1280
    height: int = 720
    fov_deg: float = 75.0
    """From left to right."""

    def at(self, position: ArrayLike, yaw_deg: float, pitch_deg: float = 0.0) -> Frustum:
        """The view from a position. Yaw turns left from east, and pitch lowers the view."""
        lens = Pinhole.spanning(self.width, self.height, math.radians(self.fov_deg))
        return Frustum(lens, vector(position), axes_along(direction_of(yaw_deg, -float(np.clip(pitch_deg, -89, 89)))))


@dataclass(frozen=True, eq=False)
class Route:
    """A smooth line at a constant height above the ground."""

    distances: Float64[np.ndarray, " N"]
    positions: Float64[np.ndarray, "N 3"]
    yaws_deg: Float64[np.ndarray, " N"]

    @staticmethod
    def through(placed: Placed, places: Float[np.ndarray, "M 2"], eye: float = EYE) -> "Route":
        """A spline through places, given by x and y, at `eye` metres above the ground."""
        places = places[np.append(True, np.linalg.norm(np.diff(places, axis=0), axis=1) > SAME_PLACE)]
        line, headings = places, np.array([[0.0, 1.0]])
        if len(places) > 1:
            spline = CubicSpline(knots := _travelled(places), places, bc_type="natural")
            along = np.linspace(0, knots[-1], min(int(knots[-1] / STRIDE) + 2, MOST_SAMPLES))
            line, headings = spline(along), spline(along, 1)
        ground, distances = placed.ground_at(line), _travelled(line)
        if not (known := np.isfinite(ground)).any():
            (west, south, _), (east, north, _) = placed.terrain.bounds.tolist()
            raise TerrainError(
                f"There is no ground at ({places[0, 0]:g}, {places[0, 1]:g}). Give metres east and north of the "
                f"terrain's middle: it spans x from {west:.0f} to {east:.0f}, and y from {south:.0f} to {north:.0f}."
            )
        filled = np.interp(distances, distances[known], ground[known])
        ground = gaussian_filter1d(filled, STEADYING / STRIDE, mode="nearest")
        yaws = np.degrees(np.unwrap(np.arctan2(headings[:, 1], headings[:, 0])))
        return Route(distances, np.column_stack([line, ground + eye]), yaws)

    def cameras(self, lens: Lens, step: float, yaw_deg: float | None, pitch_deg: float) -> Iterator[Frustum]:
        """A view every `step` metres along the route. Without a yaw they look ahead."""
        for distance in step * np.arange(self.count(step)):
            position = [float(np.interp(distance, self.distances, x)) for x in self.positions.T]
            ahead = float(np.interp(distance, self.distances, self.yaws_deg))
            yield lens.at(position, ahead if yaw_deg is None else yaw_deg, pitch_deg)

    def count(self, step: float) -> int:
        """The number of views that `cameras` gives at this step."""
        return int(self.distances[-1] / step + 1e-6) + 1


def open_walk(placed: Placed) -> Float64[np.ndarray, "2 2"]:
    """The ends of a long, clear line of sight at eye level, on a road if there is one. `placed` is not moved."""
    records = placed.terrain.drawn
    land, roads = records[:, KIND] <= Template.WATER, records[:, KIND] == Template.ROAD
    places = records[roads if roads.sum() > PLACES else land, POSITION]
    eyes = places[:: len(places) // PLACES + 1] + on_device((0, 0, EYE), placed.device)
    bearings = torch.arange(BEARINGS, device=placed.device) * (math.tau / BEARINGS)
    level = torch.stack([bearings.cos(), bearings.sin(), 0 * bearings])[:, None].expand(-1, len(eyes), -1)
    origins, (low, high) = eyes.T[..., None], placed.terrain.bounds[:, :2, None, None]
    free = placed.trace(origins, level, girth=0.3, surfaces=False).distances
    to_edge = ((high.where(level[:2] > 0, low) - origins[:2]).abs() / level[:2].abs()).amin(dim=0)
    free = free.where(free > 0, to_edge)
    upwards = on_device((0, 0, 1), placed.device)[:, None, None].expand_as(origins)
    outdoors = placed.trace(origins, upwards, surfaces=False).distances == 0
    lane = torch.stack([free.roll(turn, 1) for turn in range(-4, 5)]).amin(dim=0)
    room = free.amin(dim=1, keepdim=True).clamp(max=ROOM)
    place, bearing = divmod(int((lane.clamp(max=2 * LONGEST_WALK) * room * outdoors + 1e-3 * free).argmax()), BEARINGS)
    length = float((0.7 * free[place, bearing]).clamp(STRIDE, LONGEST_WALK))
    return torch.stack([eyes[place], eyes[place] + length * level[:, place, bearing]])[:, :2].double().cpu().numpy()


def _travelled(line: Float[np.ndarray, "N 2"]) -> Float64[np.ndarray, " N"]:
    return np.append(0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum())
