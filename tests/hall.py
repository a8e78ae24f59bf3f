"""A vehicle in a box-shaped hall, whose lidar returns are known in closed form."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from splatad_ns.drive.log import DriveLog, SweepCapture
from splatad_ns.geometry import Trajectory
from splatad_ns.sensors import Lidar, Sweep

HALL = np.array([[-14.0, -8.0, -1.0], [22.0, 9.0, 30.0]])


def pose(position=(0, 0, 0), yaw=0.0, pitch=0.0, roll=0.0):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_euler("xyz", [roll, pitch, yaw]).as_matrix(), position
    return matrix


def trajectory(pose_at, times):
    return Trajectory(np.asarray(times, dtype=float), np.stack([pose_at(time) for time in times]))


def make_lidar(rings=32, columns=600, clockwise=True):
    elevations, heights = np.radians(np.linspace(10, -22, rings)), np.linspace(0.2, 0.1, rings)
    mount = pose((0.8, -0.3, 0.8), yaw=0.3)
    return Lidar("top", mount, tuple(elevations), tuple(heights), math.tau / columns, 0.1, clockwise)


def ranges_to_walls(world_from_sensor, origins, directions, hall=HALL):
    """Each ray is given in the frame of its own pose."""
    rotations = world_from_sensor[:, :3, :3]
    origins = np.einsum("nij,nj->ni", rotations, origins) + world_from_sensor[:, :3, 3]
    directions = np.einsum("nij,nj->ni", rotations, directions)
    with np.errstate(divide="ignore"):
        return np.abs((np.where(directions > 0, hall[1], hall[0]) - origins) / directions).min(axis=1)


def distance_to_walls(points):
    return np.abs(points[:, None] - HALL).min(axis=(1, 2))


def cast(lidar, ego, time, hall=HALL, noise=0.0):
    columns = round(math.tau / lidar.azimuth_step)
    rings, column = np.divmod(np.arange(len(lidar.elevations) * columns), columns)
    times = ((column + 0.5) / columns - 0.5) * lidar.period
    azimuths = (lidar.spin_rate * times + 0.03 * (rings % 3) + math.pi) % math.tau - math.pi
    up, heights = np.array(lidar.elevations)[rings], np.array(lidar.heights)[rings]
    directions = np.stack([np.cos(up) * np.cos(azimuths), np.cos(up) * np.sin(azimuths), np.sin(up)], axis=1)
    ranges = ranges_to_walls(
        ego.at(time + times) @ lidar.ego_from_sensor, np.outer(heights, [0, 0, 1]), directions, hall
    )
    ranges += np.random.default_rng(round(time * 1000)).normal(0, noise, len(ranges))
    ranges[ranges > 60] = 0
    angles_and_times = (values.astype(np.float32) for values in (azimuths, up, heights, times))
    return Sweep(*angles_and_times, rings.astype(np.int16), ranges.astype(np.float32), np.float32(0.5) * (ranges > 0))


def lidar_log(ego, times, tracks=(), hall=HALL, noise=0.0):
    lidar = make_lidar()
    sweeps = [cast(lidar, ego, time, hall, noise) for time in times]
    captures = tuple(SweepCapture(lidar, n, times[n], lambda sweep=sweep: sweep) for n, sweep in enumerate(sweeps))
    return DriveLog("hall", ego, (), (lidar,), (), captures, tuple(tracks))
