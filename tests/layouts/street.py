"""The built-in drive, as the rig of some dataset records it."""

import json
import math
from dataclasses import replace

import numpy as np
from hall import pose
from PIL import Image
from scipy.spatial.transform import Rotation
from stage import FACING_FORWARD

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.builtin import cast_camera, cast_lidar
from splatad_ns.drive.log import DriveLog, ImageCapture, SweepCapture
from splatad_ns.geometry import to_child
from splatad_ns.sensors import Camera

DRIVE = Demo(frames=3).drive()
EGO = DRIVE.ego
TRACKS = tuple(
    actor.track
    for actor in DRIVE.world.actors
    if actor.track.trajectory.times[0] < 0 and 8 < (actor.track.trajectory.at(0) - EGO.at(0))[0, 3] < 70
)


def camera(name, degrees, size=(64, 36), readout_time=0.0):
    yaw = math.radians(degrees)
    mount = pose((1 + 0.5 * math.cos(yaw), 0.5 * math.sin(yaw), 1.6), yaw, pitch=0.01) @ FACING_FORWARD
    return Camera(name, mount, *size, 50.0, 51.0, size[0] / 2 + 1.25, size[1] / 2 - 0.75, readout_time)


def images(camera, times):
    pixels = [cast_camera(DRIVE.world, camera, EGO, time).image for time in times]
    return [ImageCapture(camera, n, time, lambda n=n: pixels[n]) for n, time in enumerate(times)]


def sweeps(lidar, times, mid_azimuth=0.0):
    """Intensities are whole 255ths, as datasets store them."""
    turned = replace(lidar, ego_from_sensor=lidar.ego_from_sensor @ pose(yaw=mid_azimuth))
    cast = [cast_lidar(DRIVE.world, turned, EGO, time) for time in times]
    cast = [replace(s, azimuths=s.azimuths + mid_azimuth, intensities=np.rint(s.intensities * 255) / 255) for s in cast]
    return [SweepCapture(lidar, n, time, lambda n=n: cast[n]) for n, time in enumerate(times)]


def log(images, sweeps, origin):
    cameras, lidars = (tuple(dict.fromkeys(capture.sensor for capture in part)) for part in (images, sweeps))
    return DriveLog("truth", EGO, cameras, lidars, tuple(images), tuple(sweeps), TRACKS, origin)


def time_met(track, capture, ego=EGO):
    """The time of the ray that points most nearly at the object."""
    sweep = capture.load()
    sweep = sweep.take(sweep.rings == sweep.rings[0])
    times = capture.time + sweep.times.astype(float)
    x, y, _ = to_child(ego.at(times) @ capture.sensor.ego_from_sensor, track.trajectory.at(times)[:, :3, 3]).T
    return times[np.cos(np.arctan2(y, x) - sweep.azimuths).argmax()]


def wxyz(matrix):
    return np.roll(Rotation.from_matrix(matrix[:3, :3]).as_quat(), 1).tolist()


def placed(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def save_image(path, image):
    Image.fromarray(image.load()).save(placed(path), quality=100, subsampling=0)


def save_json(path, content):
    placed(path).write_text(json.dumps(content, indent=1))
