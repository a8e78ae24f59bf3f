"""A written sweep, as other programs read it."""

import math
from dataclasses import replace

import numpy as np
import pypcd4
import pytest
from hall import make_lidar
from scipy.spatial.transform import Rotation

from splatad_ns.drive.drive_json.writer import write_capture
from splatad_ns.drive.log import SweepCapture
from splatad_ns.geometry import rigid
from splatad_ns.sensors import Sweep


def write(folder, clouds, turn_deg=(0, 0, 0), azimuth=0.0):
    """One level return at 10 m, from a lidar that is 1 m ahead of the vehicle's origin and 2 m above it."""
    lidar = replace(make_lidar(), ego_from_sensor=rigid(Rotation.from_euler("xyz", turn_deg, degrees=True), (1, 0, 2)))
    zero = np.zeros(1, np.float32)
    sweep = Sweep(zero + azimuth, zero, zero, zero, np.int16([3]), zero + 10, zero + 0.5)
    return folder / write_capture(SweepCapture(lidar, 0, 0.0, lambda: sweep), folder, clouds)["file"]


@pytest.mark.parametrize(
    ("turn_deg", "azimuth", "expected"),
    [((0, 0, 0), 0, (10, 0, 0)), ((0, 0, -90), math.pi / 2, (10, 0, 0)), ((180, 0, 0), math.pi / 2, (0, -10, 0))],
    ids=["as in KITTI", "y forward, as in nuScenes", "upside down"],
)
def test_a_bin_has_kittis_axes_and_a_pose(tmp_path, turn_deg, azimuth, expected):
    path = write(tmp_path, "bin", turn_deg, azimuth).with_suffix(".bin")
    *point, intensity = np.fromfile(path, "<f4")
    assert (*point, intensity) == pytest.approx((*expected, 0.5), abs=1e-5)
    placed = np.loadtxt(path.with_name("ego_from_bin.txt")) @ (*point, 1)
    assert placed[:3] == pytest.approx(np.add(expected, (1, 0, 2)), abs=1e-5)


def test_a_pcd_has_the_types_of_the_velodyne_driver(tmp_path):
    cloud = pypcd4.PointCloud.from_path(write(tmp_path, "pcd")).pc_data
    assert {name: cloud.dtype[name].name for name in cloud.dtype.names} == {
        **dict.fromkeys(("x", "y", "z", "time", "intensity"), "float32"),
        "ring": "uint16",
    }
    assert cloud["ring"].tolist() == [3]
