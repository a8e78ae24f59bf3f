"""Whatever happens to one of a dataset's files, the log is usable or an error names the file."""

from functools import cache

import pytest
from hypothesis import strategies as st
from layouts import argoverse2, waymo
from layouts.damage import assert_usable, assert_usable_or_named
from properties import for_all

from splatad_ns.drive.parser import recognise

pytestmark = pytest.mark.filterwarnings("ignore:.*left out")

FILES = {
    "kitti-raw": [
        "*/calib_*.txt",
        "*/*/*/timestamps*.txt",
        "*/*/oxts/data/*",
        "*/*/tracklet_labels.xml",
        "*/*/velodyne_points/data/*",
    ],
    "kitti-tracking": ["*/calib/*", "*/oxts/*", "*/label_02/*", "*/image_02/*/*"],
    "pandaset": [
        "*/lidar/*.json",
        "*/camera/front_camera/*.json",
        "*/lidar/*.gz",
        "*/annotations/cuboids/*",
        "*/camera/front_camera/*.jpg",
    ],
    "nuscenes": [
        "*/sample_data.json",
        "*/ego_pose.json",
        "*/calib*",
        "*/sample_annotation.json",
        "*/*.json",
        "*/*/*.bin",
    ],
    "argoverse2": [
        f"{argoverse2.LOG}/{name}" for name in ("city*", "calibration/*", "annotations*", "sensors/lidar/*")
    ],
    "waymo": [f"*/{table}/*" for table in waymo.COMPONENTS],
}
PARTNERS = {"pandaset": ["timestamps.json", "poses.json", "007/camera cannot"], "nuscenes": ["v1.0-mini"]}
"""These datasets' JSON files refer to each other, so the error may name another that disagrees, or the folder."""

parser_of = cache(recognise)


@pytest.mark.parametrize("layout", FILES)
def test_the_undamaged_log_is_usable(small, layout):
    assert_usable(recognise(small(layout)).read())


@pytest.mark.parametrize(("layout", "pattern"), [(layout, each) for layout in FILES for each in FILES[layout]])
@for_all(data=st.data(), examples=8)
def test_a_damaged_file_is_read_or_named(small, layout, pattern, data):
    parser = parser_of(small(layout))
    path = data.draw(st.sampled_from(sorted(parser.data.glob(pattern))))
    assert_usable_or_named(data, path, parser.read, PARTNERS[layout] if path.suffix == ".json" else ())
