import copyreg
import gzip
import io
import math
import pickle

import numpy as np
import pandas as pd
from hall import pose
from pandas.core.internals.managers import BlockManager
from stage import FACING_FORWARD

from layouts import street
from splatad_ns.dataparsers.pandar64 import ELEVATIONS, FRONT_CAMERA_FROM_LIDAR
from splatad_ns.drive.log import Origin
from splatad_ns.drive.motion import compensate
from splatad_ns.sensors import Camera, Lidar

EPOCH = 1557539924
FRAMES, LISTED = 2, np.arange(4) * 0.1
YAWS = {"front": 0, "front_left": 45, "front_right": -45, "left": 90, "right": -90, "back": 180}
Y_FORWARD = pose(yaw=-math.pi / 2)
OLD_MODULES = {"DataFrame": "frame", "Index": "indexes.base", "RangeIndex": "indexes.range"}
CROPS = {"back_camera": 13}


class OldPickler(pickle.Pickler):
    """Writes a table as the pandas of 2020 did."""

    def reducer_override(self, value):
        if isinstance(value, BlockManager):
            items = [value.axes[0][block.mgr_locs.indexer] for block in value.blocks]
            return copyreg.__newobj__, (BlockManager,), (value.axes, [b.values for b in value.blocks], items, {})
        if isinstance(value, pd.DataFrame):
            return copyreg.__newobj__, (pd.DataFrame,), {"_data": value._mgr, "_typ": "dataframe", "_metadata": []}
        return NotImplemented


def pickled(columns):
    with pd.option_context("future.infer_string", False):
        OldPickler(buffer := io.BytesIO(), protocol=3).dump(pd.DataFrame(columns))
    content = buffer.getvalue()
    for name, module in OLD_MODULES.items():
        content = content.replace(f"cpandas\n{name}\n".encode(), f"cpandas.core.{module}\n{name}\n".encode())
    return content


def save_table(path, columns):
    street.placed(path).write_bytes(gzip.compress(pickled(columns), 1))


def placement(matrix):
    position, heading = zip("xyz", matrix[:3, 3], strict=True), zip("wxyz", street.wxyz(matrix), strict=True)
    return {"position": dict(position), "heading": dict(heading)}


def save_poses(folder, times, mount):
    street.save_json(folder / "poses.json", list(map(placement, street.EGO.at(times) @ mount)))
    street.save_json(folder / "timestamps.json", (EPOCH + times).tolist())


def write(root):
    folder, images = root / "007", []
    for side, yaw in YAWS.items():
        camera = street.camera(f"{side}_camera", yaw, (96, 54), readout_time=0.03)
        if side == "front":
            camera = Camera(**vars(camera) | {"ego_from_sensor": pose((0.855, 0, 1.816)) @ FACING_FORWARD})
        stamps, own = LISTED - yaw / 3600, folder / "camera" / camera.name
        save_poses(own, stamps, camera.ego_from_sensor)
        street.save_json(own / "intrinsics.json", {"fx": 50, "fy": 51, "cx": camera.cx - 0.5, "cy": camera.cy - 0.5})
        for image in street.images(camera, stamps[:FRAMES] - 0.01):
            street.save_image(own / f"{image.frame:02d}.jpg", image)
            images.append(image)

    mount = images[0].sensor.ego_from_sensor @ FRONT_CAMERA_FROM_LIDAR
    lidar = Lidar("pandar64", mount, tuple(ELEVATIONS), (0.0,) * 64, math.radians(0.2), 0.1)
    sweeps = street.sweeps(lidar, LISTED[:FRAMES], mid_azimuth=-math.pi / 2)
    save_poses(folder / "lidar", LISTED + 0.0498, Y_FORWARD)
    for capture in sweeps:
        sweep = capture.load()
        sweep = sweep.take(np.random.default_rng(0).permutation(np.flatnonzero(sweep.returned)))
        x, y, z = compensate(sweep, lidar, street.EGO, capture.time).T
        points = {
            "x": x,
            "y": y,
            "z": z,
            "i": sweep.intensities * 255.0,
            "t": EPOCH + capture.time + sweep.times.astype(float),
        }
        # The PandarGT's points follow.
        points = {name: np.append(values, values[:50]).astype(float) for name, values in points.items()}
        save_table(folder / "lidar" / f"{capture.frame:02d}.pkl.gz", points | {"d": np.repeat([0, 1], [len(x), 50])})
        rows = [_cuboid(track, capture, sensor) for track in street.TRACKS for sensor in (0, 1)]
        save_table(folder / "annotations" / "cuboids" / f"{capture.frame:02d}.pkl.gz", rows)
    return street.log(images, sweeps, Origin(EPOCH * 10**9))


def _cuboid(track, capture, sensor):
    box = track.trajectory.at(street.time_met(track, capture)) @ Y_FORWARD
    length, width, height = track.size
    return {
        "uuid": track.id + "-sibling" * sensor,
        "label": "Pedestrian with Object" if track.deformable else "Car",
        "yaw": math.atan2(box[1, 0], box[0, 0]),
        "stationary": False,
        **{f"position.{axis}": value for axis, value in zip("xyz", box[:3, 3], strict=True)},
        **{f"dimensions.{axis}": value for axis, value in zip("xyz", (width, length, height), strict=True)},
        "cuboids.sensor_id": sensor,
    }
