import shutil
from functools import cache
from typing import NamedTuple

import pytest
from layouts import argoverse2, kitti, nuscenes, pandaset

WRITERS = {
    "pandaset": pandaset.write,
    "nuscenes": nuscenes.write,
    "argoverse2": argoverse2.write,
    "kitti-raw": kitti.write_raw,
    "kitti-tracking": kitti.write_tracking,
}


class Written(NamedTuple):
    root: object
    truth: object


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    """The built-in drive in a dataset's own layout. Tests only read it."""

    @cache
    def write(layout):
        root = tmp_path_factory.mktemp(layout)
        return Written(root, WRITERS[layout](root))

    return write


@pytest.fixture
def copy_of(written, tmp_path):
    return lambda layout: shutil.copytree(written(layout).root, tmp_path / "données [1] 東京" / layout)
