"""Sensors that the vehicle did not have."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from splatad_ns.errors import SimulationError
from splatad_ns.formats.validation import explain
from splatad_ns.geometry import Pose
from splatad_ns.sensors import Camera, DistortedLens, Lidar, Pinhole, Sweep
from splatad_ns.sensors.camera import LEVEL_FROM_OPTICAL
from splatad_ns.sensors.distortion import EQUIDISTANT, WIDEST
from splatad_ns.sensors.lidar import LONGEST_SWEEP, MAX_RAYS
from splatad_ns.sensors.lidar_models import LIDAR_MODELS
from splatad_ns.simulation.arguments import finite, look_up


class RayList(Lidar):
    """A lidar that fires any rays and does not spin, such as a solid-state unit. It has one ring."""

    @staticmethod
    def of(
        name: str,
        ego_from_sensor: Pose,
        azimuths: ArrayLike,
        elevations: ArrayLike,
        times: ArrayLike = 0.0,
        period: float = 0.1,
    ) -> "RayList":
        """Makes one from angles in radians, and times in seconds from the middle of the scan."""
        count = np.size(azimuths)
        if not 1 <= count <= MAX_RAYS:
            raise SimulationError(f"{name} fires {count:,} rays in a sweep. Give it from 1 to {MAX_RAYS:,}.")
        azimuths = finite(f"The azimuths of {name}", azimuths, count)
        elevations = finite(f"The elevations of {name}", elevations, count)
        times = finite(f"The times of {name}", np.full(count, times) if np.ndim(times) == 0 else times, count)
        if np.abs(elevations).max() > math.pi / 2 or np.abs(times).max() > LONGEST_SWEEP:
            raise SimulationError(
                f"The rays of {name} must have elevations within ±90° and times within ±{LONGEST_SWEEP:g} s."
            )
        rays = Sweep.unanswered(azimuths, elevations, np.zeros(count), times, np.zeros(count))
        return RayList(name, ego_from_sensor, (0.0,), (0.0,), math.tau, period, listed=rays)


def check_sensor(sensor: Camera | Lidar) -> None:
    """Raises `SimulationError` for a camera or a lidar that cannot be rendered."""
    try:
        sensor.check()
    except ValueError as error:
        cause = explain(error) if isinstance(error, ValidationError) else f"{error}."
        raise SimulationError(f"The sensor {sensor.name} cannot be rendered: {cause}") from error


def pinhole(name: str, mount: Pose, width: int, height: int, field_of_view: float) -> Camera:
    """A camera that looks along its mount's x axis, and spans `field_of_view` radians from left to right."""
    if not 0 < field_of_view < math.pi:
        raise SimulationError(f"The field of view of {name} is {field_of_view:g}. Give radians between 0 and π.")
    return Camera.of(name, mount @ LEVEL_FROM_OPTICAL, Pinhole.spanning(width, height, field_of_view))


def fisheye(name: str, mount: Pose, width: int, height: int, field_of_view: float) -> Camera:
    """Likewise, with an equidistant lens, which may span up to 340°."""
    if not 0 < field_of_view <= 2 * WIDEST:
        raise SimulationError(f"The field of view of {name} is {field_of_view:g}. Give radians up to {2 * WIDEST:.2f}.")
    lens = DistortedLens.spanning(width, height, field_of_view, EQUIDISTANT)
    return Camera.of(name, mount @ LEVEL_FROM_OPTICAL, lens)


def lidar_model(model: str, ego_from_sensor: Pose, name: str | None = None) -> Lidar:
    """A well-known lidar, such as `pandar64`, at this place on the vehicle."""
    lidar = look_up(LIDAR_MODELS, model.lower(), "lidar model")
    return replace(lidar, name=name or model, ego_from_sensor=ego_from_sensor)
