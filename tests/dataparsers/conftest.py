import shutil
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from layouts import argoverse2, kitti, nuscenes, pandaset, waymo

from splatad_ns.dataparsers.pickled_table import read_table

WRITERS = {
    "pandaset": pandaset.write,
    "nuscenes": nuscenes.write,
    "argoverse2": argoverse2.write,
    "kitti-raw": kitti.write_raw,
    "kitti-tracking": kitti.write_tracking,
    "waymo": waymo.write,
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


@pytest.fixture(scope="session")
def small(written, tmp_path_factory):
    """A copy with one camera and one subsampled sweep, which is quick to read again and again."""

    @cache
    def shrink(layout):
        root = shutil.copytree(written(layout).root, tmp_path_factory.mktemp("small") / layout)
        if layout == "waymo":
            waymo.keep(root, {"key.camera_name": 1, "key.laser_name": 1})
            return root
        for path in [*root.rglob("*.jpg"), *root.rglob("image_03/*/*.png")]:
            if path.parent.name not in ("front_camera", "CAM_BACK", "ring_front_center"):
                path.unlink()
        sweep, *others = sorted([*root.rglob("*.bin"), *root.rglob("lidar/*.gz"), *root.rglob("lidar/*.feather")])
        for path in others:
            path.unlink()
        if layout == "pandaset":
            pandaset.save_table(sweep, {name: column[::100] for name, column in read_table(sweep).items()})
        elif layout == "argoverse2":
            pd.read_feather(sweep)[::101].reset_index(drop=True).to_feather(sweep)
        elif "kitti" in layout:
            np.fromfile(sweep, "<f4").reshape(-1, 4)[::100].tofile(sweep)
        return root

    return shrink
