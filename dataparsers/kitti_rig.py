"""What KITTI's raw and tracking sets share: the GPS/IMU's packets, the calibration, and boxes in the lidar's frame."""

import math
from pathlib import Path

import numpy as np
from jaxtyping import Float64
from scipy.spatial.transform import Rotation

from splatad_ns.drive.files import read_text, reading
from splatad_ns.drive.inertial import follow_velocities
from splatad_ns.drive.labels import Box
from splatad_ns.drive.limits import MAX_POSITION
from splatad_ns.geometry import Pose, Trajectory, rigid
from splatad_ns.geometry.angles import azimuths_of
from splatad_ns.sensors import Camera, opencv_camera

CAMERAS = ("image_02", "image_03")
DEFORMABLE = ("Pedestrian", "Person", "Person (sitting)", "Person_sitting")
EARTH_RADIUS = 6_378_137.0
OXTS_VALUES = 30
USUAL_PERIOD = 0.1035
"""Seconds per frame."""


def numbers(text: str, count: int, what: str) -> Float64[np.ndarray, " count"]:
    """Exactly `count` finite numbers between spaces. Otherwise a `ValueError` names the text as `what`."""
    values = np.array(text.split(), dtype=np.float64)
    if len(values) != count:
        raise ValueError(f"{what} has {len(values)} values in place of {count}")
    if not np.isfinite(values).all():
        raise ValueError(f"{what} has a value that is not finite")
    if (np.abs(values) > MAX_POSITION).any():
        raise ValueError(f"{what} has a value over {MAX_POSITION:g}")
    return values


def oxts_packet(text: str, what: str) -> Float64[np.ndarray, " 30"]:
    """One line of the GPS/IMU's values. A `ValueError` names a damaged one as `what`."""
    packet = numbers(text, OXTS_VALUES, what)
    if abs(packet[0]) >= 90 or abs(packet[1]) > 360:
        raise ValueError(f"{what} begins with {packet[0]:g} and {packet[1]:g}, which are no latitude and longitude")
    return packet


def oxts_positions(packets: Float64[np.ndarray, "T 30"]) -> Float64[np.ndarray, "T 3"]:
    """The packets' positions in Mercator metres at the scale of the first latitude: x east, y north."""
    latitude, longitude = np.radians(packets[:, :2].T)
    scale = EARTH_RADIUS * math.cos(latitude[0])
    return np.stack([scale * longitude, scale * np.log(np.tan(math.pi / 4 + latitude / 2)), packets[:, 2]], axis=1)


def oxts_velocities(packets: Float64[np.ndarray, "T 30"]) -> Float64[np.ndarray, "T 3"]:
    """The packets' velocities in metres a second towards east, north and up."""
    north, east, up = packets[:, 6], packets[:, 7], packets[:, 10]
    return np.stack([east, north, up], axis=1)


def oxts_trajectory(
    packets: Float64[np.ndarray, "T 30"], times: Float64[np.ndarray, " T"], smooth: bool
) -> tuple[Trajectory, tuple[float, float, float]]:
    """The GPS/IMU's poses from its first position, and that position."""
    positions = oxts_positions(packets)
    ego = Trajectory(times, rigid(Rotation.from_euler("xyz", packets[:, 3:6]), positions - positions[0]))
    return follow_velocities(ego, oxts_velocities(packets)) if smooth else ego, tuple(positions[0].tolist())


def read_calibration(path: Path, key: str, count: int) -> Float64[np.ndarray, " count"]:
    """The `count` numbers after a key in a calibration file. The key may or may not end in a colon."""
    lines = (line.replace(":", " ", 1).split() for line in read_text(path).splitlines())
    entries = {words[0]: " ".join(words[1:]) for words in lines if words}
    with reading(path):
        return numbers(entries.get(key, ""), count, f"the entry '{key}'")


def read_rotation(path: Path, key: str, columns: int = 3) -> Rotation:
    """The rotation in the first three columns of a calibration file's matrix of three rows."""
    matrix = read_calibration(path, key, 3 * columns).reshape(3, columns)[:, :3]
    with reading(path):
        if not np.allclose(matrix @ matrix.T, np.eye(3), atol=1e-3):
            raise ValueError(f"the entry '{key}' is not a rotation")
        return Rotation.from_matrix(matrix)


def read_camera(path: Path, key: str, name: str, ego_from_rectified: Pose, size: tuple[int, int]) -> Camera:
    """The camera whose matrix `key` projects points that are in the rectified frame of camera 0."""
    projection = read_calibration(path, key, 12).reshape(3, 4)
    with reading(path):
        centre = -np.linalg.solve(projection[:, :3], projection[:, 3])
        return opencv_camera(name, ego_from_rectified @ rigid(translation=centre), size, projection[:, :3])


def placed_boxes(boxes: list[Box], ego: Trajectory, ego_from_lidar: Pose, period: float) -> list[Box]:
    """Moves boxes that were drawn around raw, skewed points from the lidar's frame at mid-sweep to the world."""
    boxes = [box for box in boxes if ego.covers(box.time, period)]
    in_lidar = np.array([box.world_from_box for box in boxes]).reshape(-1, 4, 4)
    times = [box.time for box in boxes] - azimuths_of(in_lidar[:, :3, 3]) / math.tau * period
    poses = ego.at(times) @ ego_from_lidar @ in_lidar
    return [box._replace(time=t, world_from_box=pose) for box, t, pose in zip(boxes, times, poses, strict=True)]
