"""Develops an image as a real rig's camera would: with flare, vignetting, a drifting exposure, and clipping."""

import math
import zlib

import numpy as np
from jaxtyping import Float, UInt8

from splatad_ns.drive.builtin.probe import cast_rays
from splatad_ns.drive.builtin.rig import colour_gain
from splatad_ns.drive.builtin.world import World
from splatad_ns.geometry import Trajectory
from splatad_ns.sensors import Camera

_EXPOSURE_STOPS, _EXPOSURE_PERIOD = 0.5, 3.0
_BALANCE_STOPS, _BALANCE_PERIOD = np.array([0.15, 0.0, -0.15]), 4.7
"""How far each swings either way, and the seconds that a full swing takes."""
_VEIL, _VEIL_WIDTH = np.array([0.5, 0.42, 0.3]), math.radians(12)
_GHOST, _GHOST_RADIUS = np.array([0.3, 0.04, 0.2]), math.radians(4)
"""Linear RGB at the middle of each, and its size."""
_AUREOLE = np.radians([(0, y, z) for y in (-1, 0, 1) for z in (-1, 0, 1)])
"""Offsets from the direction of a sun that lies near the x axis. With several, the flare fades as it is hidden."""


def develop_harshly(
    light: Float[np.ndarray, "H W 3"], world: World, camera: Camera, ego: Trajectory, time: float
) -> UInt8[np.ndarray, "H W 3"]:
    """The image that `camera` makes at `time` of the linear `light` that reaches it."""
    pose = ego.at(time) @ camera.ego_from_sensor
    rays = camera.lens.rays()
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    unhidden = np.isinf(cast_rays(world, pose[:3, 3], world.sun + _AUREOLE, time)).mean()
    flared = light + unhidden * _flare(rays, world.sun @ pose[:3, :3])
    vignetting = np.maximum(rays[..., 2:] ** 2, 0.6)
    exposed = np.minimum(flared * vignetting * _gain(camera, time), 1)
    return np.rint(255 * exposed ** (1 / 2.2)).astype(np.uint8, "C")


def _gain(camera: Camera, time: float) -> Float[np.ndarray, " 3"]:
    """Exposure and white balance. They do not meter the image, so that an edit changes only the pixels it touches."""
    phase = zlib.crc32(camera.name.encode()) / 2**32
    stops = _EXPOSURE_STOPS * math.sin(math.tau * (time / _EXPOSURE_PERIOD + phase))
    tint = _BALANCE_STOPS * math.sin(math.tau * (time / _BALANCE_PERIOD + phase))
    return np.array(colour_gain(camera)) ** 4 * 2 ** (stops + tint)


def _flare(rays: Float[np.ndarray, "H W 3"], sun: Float[np.ndarray, " 3"]) -> Float[np.ndarray, "H W 3"]:
    """A veil around the sun, and a ghost opposite it through the image's centre. Directions are the camera's."""
    from_sun = np.arccos(np.clip(rays @ sun, -1, 1))[..., None]
    from_ghost = np.arccos(np.clip(rays @ (sun * [-1, -1, 1]), -1, 1))[..., None]
    veil = _VEIL / (1 + (from_sun / _VEIL_WIDTH) ** 2)
    ghost = _GHOST * np.exp(-((from_ghost / _GHOST_RADIUS) ** 4))
    return max(sun[2], 0) * (veil + ghost)
