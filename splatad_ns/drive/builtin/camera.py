"""Casts a rolling-shutter camera."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float32, Int64, UInt8
from scipy.ndimage import convolve1d

from splatad_ns.drive.builtin.daylight import radiance, sunlit
from splatad_ns.drive.builtin.harsh_camera import develop_harshly
from splatad_ns.drive.builtin.hits import trace
from splatad_ns.drive.builtin.intersect import dot
from splatad_ns.drive.builtin.rig import colour_gain
from splatad_ns.drive.builtin.tracing import Rays, gather
from splatad_ns.drive.builtin.world import PosedWorld, World, pose_world
from splatad_ns.geometry import Trajectory
from splatad_ns.sensors import Camera

# No two of the eight share a row or a column, so near-upright and near-level edges get eight shades.
_EDGE_SAMPLES = (np.array([[0, 1, 2, 3, 4, 5, 6, 7], [3, 6, 1, 4, 7, 0, 5, 2]], np.float32) + 0.5) / 8
LENS_BLUR = (0.1, 0.8, 0.1)
_BAND = 1 << 15
"""Pixels cast at once. It bounds the memory for a large image."""


@dataclass(frozen=True, eq=False)
class View:
    """An image, and what lies under the centre of each pixel at the time of its exposure."""

    image: UInt8[np.ndarray, "H W 3"]
    depth: Float32[np.ndarray, "H W"]
    """Metres along the camera's z axis, or of range for a fisheye; infinite for the sky."""
    normals: Float32[np.ndarray, "H W 3"]
    """In the world's frame; zero for the sky."""
    actors: Int64[np.ndarray, "H W"]
    """Indices into `World.actors`; −1 for the street and the sky."""
    sunlit: Bool[np.ndarray, "H W"]


@dataclass(frozen=True, eq=False)
class _Exposure:
    camera: Camera
    posed: PosedWorld
    local_from_camera: Float32[np.ndarray, "3 4 lines"]
    """For each row or column, whichever is read out at once."""


def cast_camera(world: World, camera: Camera, ego: Trajectory, time: float) -> View:
    """What `camera`, mounted on a vehicle that follows `ego`, records with its middle exposed at `time`."""
    exposure = _expose(world, camera, ego, time)
    rows = np.arange(camera.height, dtype=np.float32)
    bands = np.array_split(rows, min(-(-camera.height * camera.width // _BAND), camera.height))
    layers = zip(*(_cast_band(exposure, band) for band in bands), strict=True)
    colours, depth, normals, shapes, lit = (np.concatenate(layer, -2) for layer in layers)
    if (seen := camera.lens.seen()) is not None:
        depth, normals, shapes = np.where(seen, depth, np.inf), normals * seen, np.where(seen, shapes, -1)
    actors = np.where(shapes >= 0, exposure.posed.actors[shapes], -1)
    light = _blurred(colours)
    image = develop_harshly(light, world, camera, ego, time) if world.harsh else _develop(light, camera)
    return View(image if seen is None else image * seen[..., None], depth, np.moveaxis(normals, 0, -1), actors, lit)


def _expose(world: World, camera: Camera, ego: Trajectory, time: float) -> _Exposure:
    lines = camera.height if camera.reads_rows else camera.width
    times = time + camera.readout_sign * camera.readout_time * ((np.arange(lines) + 0.5) / lines - 0.5)
    poses = ego.at(times) @ camera.ego_from_sensor
    origin = poses[lines // 2, :3, 3].copy()
    poses[:, :3, 3] -= origin
    return _Exposure(camera, pose_world(world, origin, times), poses[:, :3].transpose(1, 2, 0).astype(np.float32, "C"))


def _cast_band(exposure: _Exposure, rows: Float32[np.ndarray, " rows"]) -> tuple[np.ndarray, ...]:
    """Radiance, depth, normal, shape and sunlight in some adjoining rows, with the pixels on the last two axes."""
    posed, height, width = exposure.posed, len(rows), exposure.camera.width
    corner_y, corner_x = np.indices((height + 1, width + 1), np.float32)
    corner_y += rows[0]
    x, y = corner_x[:-1, :-1], corner_y[:-1, :-1]
    rays, forward, cones = _rays(exposure, np.append(x + 0.5, corner_x), np.append(y + 0.5, corner_y))
    hits = trace(posed, rays)
    sunlight = sunlit(posed, hits)
    centres = hits.among_first(x.size)
    colours = radiance(posed, rays.first(x.size), centres, sunlight[: len(centres.indices)], cones[: x.size])
    colours = colours.reshape(3, height, width)
    depth = (centres.spread(centres.distances, x.size, np.inf) * forward[: x.size]).reshape(x.shape)

    def at_centres_and_corners(values: np.ndarray, missed: float) -> tuple[np.ndarray, np.ndarray]:
        inner, outer = np.split(hits.spread(values, len(cones), missed), [x.size], -1)
        return inner.reshape(*values.shape[:-1], *x.shape), outer.reshape(*values.shape[:-1], *corner_x.shape)

    # Textures are filtered, so a pixel needs more samples only where an outline, a crease or a shadow's edge crosses.
    shapes, corner_shapes = at_centres_and_corners(hits.shapes, -1)
    normals, corner_normals = at_centres_and_corners(hits.normals, 0.0)
    lit, corner_lit = at_centres_and_corners(sunlight, False)
    crossed = np.zeros(x.shape, bool)
    for row, column in np.ndindex(2, 2):
        corner = np.s_[..., row : row + height, column : column + width]
        bend = corner_normals[corner] - normals
        crossed |= (corner_shapes[corner] != shapes) | (corner_lit[corner] != lit) | (dot(bend, bend) > 0.1)
    colours[:, crossed] = _supersample(exposure, x[crossed], y[crossed])
    return colours, depth, normals, shapes, lit


def _supersample(
    exposure: _Exposure, x: Float32[np.ndarray, " N"], y: Float32[np.ndarray, " N"]
) -> Float32[np.ndarray, "3 N"]:
    """The mean radiance of the pixels whose top left corners are given."""
    across, down = _EDGE_SAMPLES[:, :, None]
    rays, _, cones = _rays(exposure, (x + across).ravel(), (y + down).ravel())
    hits = trace(exposure.posed, rays)
    colours = radiance(exposure.posed, rays, hits, sunlit(exposure.posed, hits), cones / 2)
    return colours.reshape(3, len(across), len(x)).mean(1)


def _rays(
    exposure: _Exposure, x: Float32[np.ndarray, " R"], y: Float32[np.ndarray, " R"]
) -> tuple[Rays, Float32[np.ndarray, " R"], Float32[np.ndarray, " R"]]:
    """The rays through image positions, the depth that each gains in a metre, and the radians that a pixel spans."""
    camera = exposure.camera
    lines = np.minimum((y if camera.reads_rows else x).astype(np.int64), exposure.local_from_camera.shape[-1] - 1)
    poses = gather(exposure.local_from_camera, lines)
    right, down, ahead = np.array(np.broadcast_arrays(*camera.lens.unproject(x, y)), np.float32)
    forward = 1 / np.sqrt(right * right + down * down + ahead * ahead)
    rays = Rays(poses[:, 3], (poses[:, 0] * right + poses[:, 1] * down + poses[:, 2] * ahead) * forward, lines)
    # A pinhole's pixel subtends cos² θ / f towards the image's centre and cos θ / f across that.
    focal = float(min(camera.lens.pixels_per_radian, camera.lens.rows_per_radian))
    return rays, forward, forward * np.sqrt(forward) / focal


def _blurred(colours: Float32[np.ndarray, "3 H W"]) -> Float32[np.ndarray, "H W 3"]:
    for axis in (1, 2):
        colours = convolve1d(colours, LENS_BLUR, axis, mode="nearest")
    return np.maximum(np.moveaxis(colours, 0, -1), 0)


def _develop(light: Float32[np.ndarray, "H W 3"], camera: Camera) -> UInt8[np.ndarray, "H W 3"]:
    exposed = light * np.array(colour_gain(camera), np.float32)
    # Highlights roll off, as in a camera's tone curve, and do not clip.
    return np.rint(255 * np.tanh(1.1 * exposed) ** (1 / 2.2)).astype(np.uint8, "C")
