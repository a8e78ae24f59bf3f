"""Sensors that the vehicle did not have, and the rays that any lidar fires."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from splatad_ns.drive.lidar_models import LIDAR_MODELS
from splatad_ns.drive.limits import MAX_PIXELS, MAX_POINTS
from splatad_ns.drive.sensors import Camera, Lidar
from splatad_ns.drive.sweep import Sweep
from splatad_ns.simulation.errors import SimulationError, finite, look_up, rigid_poses
from splatad_ns.simulation.paths import Matrix

LEVEL_FROM_OPTICAL = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
"""From a camera's axes to those of a mount with x forward, y left and z up."""
LONGEST_SCAN = 1.0
"""Seconds."""


@dataclass(frozen=True, eq=False)
class RayList(Lidar):
    """A lidar that fires any rays and does not spin, such as a solid-state unit. It has one ring."""

    rays: Sweep = field(kw_only=True)

    @staticmethod
    def of(
        name: str,
        ego_from_sensor: Matrix,
        azimuths: ArrayLike,
        elevations: ArrayLike,
        times: ArrayLike = 0.0,
        period: float = 0.1,
    ) -> "RayList":
        """Angles are in radians, and times in seconds from the middle of the scan."""
        count = np.size(azimuths)
        _check_ray_count(name, count)
        given = {
            "azimuths": azimuths,
            "elevations": elevations,
            "times": np.full(count, times) if np.ndim(times) == 0 else times,
        }
        around, up, when = (finite(f"The {kind} of {name}", values, count) for kind, values in given.items())
        if np.abs(up).max() > math.pi / 2 or np.abs(when).max() > LONGEST_SCAN:
            raise SimulationError(
                f"The rays of {name} must have elevations within ±90° and times within ±{LONGEST_SCAN:g} s."
            )
        rays = _unanswered(around, up, np.zeros(count), when, np.zeros(count))
        return RayList(name, ego_from_sensor, (0.0,), (0.0,), math.tau, period, rays=rays)

    @property
    def spin_rate(self) -> float:
        return 0.0


def pinhole(name: str, mount: Matrix, width: int, height: int, field_of_view: float) -> Camera:
    """A camera that looks along its mount's x axis, and spans `field_of_view` radians from left to right."""
    if not 0 < field_of_view < math.pi:
        raise SimulationError(f"The field of view of {name} is {field_of_view:g}. Give radians between 0 and π.")
    focal = width / 2 / math.tan(field_of_view / 2)
    return Camera(name, mount @ LEVEL_FROM_OPTICAL, width, height, focal, focal, width / 2, height / 2)


def lidar_model(model: str, ego_from_sensor: Matrix, name: str | None = None) -> Lidar:
    return replace(
        look_up(LIDAR_MODELS, model.lower(), "lidar model"), name=name or model, ego_from_sensor=ego_from_sensor
    )


def check_camera(camera: Camera) -> None:
    rigid_poses(f"The mounting of {camera.name}", camera.ego_from_sensor)
    lens = finite(f"The lens of {camera.name}", (camera.fx, camera.fy, camera.cx, camera.cy, camera.readout_time), 5)
    if min(camera.width, camera.height, *lens[:2]) <= 0 or camera.width * camera.height > MAX_PIXELS:
        raise SimulationError(
            f"{camera.name} is {camera.width}×{camera.height} with the focal length {camera.fx:g}. "
            f"All must be positive, and the limit is {MAX_PIXELS:,} pixels."
        )


def check_lidar(lidar: Lidar) -> None:
    rigid_poses(f"The mounting of {lidar.name}", lidar.ego_from_sensor)
    finite(f"The elevations of {lidar.name}", lidar.elevations, len(lidar.elevations))
    finite(f"The heights of {lidar.name}", lidar.heights, len(lidar.elevations))
    if not (0 < lidar.azimuth_step <= math.tau and 0 < lidar.period <= LONGEST_SCAN):
        raise SimulationError(
            f"{lidar.name} needs an azimuth step of up to a turn, and a period of up to {LONGEST_SCAN:g} s."
        )
    _check_ray_count(lidar.name, len(lidar.elevations) * round(math.tau / lidar.azimuth_step))


def fired_rays(lidar: Lidar) -> Sweep:
    """By ring, then by time. All rings fire together, and face the vehicle's heading half way through the turn."""
    if isinstance(lidar, RayList):
        return lidar.rays
    columns = round(math.tau / lidar.azimuth_step)
    rings, firings = np.divmod(np.arange(len(lidar.elevations) * columns), columns)
    times = ((firings + 0.5) / columns - 0.5) * lidar.period
    heading = math.atan2(lidar.ego_from_sensor[0, 1], lidar.ego_from_sensor[0, 0])
    azimuths = (heading + lidar.spin_rate * times + math.pi) % math.tau - math.pi
    return _unanswered(azimuths, np.array(lidar.elevations)[rings], np.array(lidar.heights)[rings], times, rings)


def _unanswered(
    azimuths: np.ndarray, elevations: np.ndarray, heights: np.ndarray, times: np.ndarray, rings: np.ndarray
) -> Sweep:
    a, e, h, t, nothing = np.stack([azimuths, elevations, heights, times, 0 * times], dtype=np.float32)
    return Sweep(a, e, h, t, rings.astype(np.int16), nothing, nothing)


def _check_ray_count(name: str, count: int) -> None:
    if not 1 <= count <= MAX_POINTS:
        raise SimulationError(f"{name} fires {count:,} rays in a sweep. Give it from 1 to {MAX_POINTS:,}.")
