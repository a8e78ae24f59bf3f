"""Sweeps as `PointCloud2`, with Autoware's point `PointXYZIRCAEDT`."""

from typing import Any

import numpy as np
from jaxtyping import Int64

from splatad_ns.geometry import Pose, to_parent
from splatad_ns.sensors import Lidar, Sweep
from splatad_ns.simulation.bag.messages import make

FIELDS = {
    "x": "<f4",
    "y": "<f4",
    "z": "<f4",
    "intensity": "u1",
    "return_type": "u1",
    "channel": "<u2",
    "azimuth": "<f4",
    "elevation": "<f4",
    "distance": "<f4",
    "time_stamp": "<u4",
}
POINT = np.dtype(list(FIELDS.items()))
DATATYPES = {"u1": 2, "<u2": 4, "<u4": 6, "<f4": 7}
"""`PointField`'s codes."""
SINGLE_STRONGEST = 1
"""Autoware's `return_type` for a lidar that gives one return to a ray. Its 0 is an invalid point."""


def sweep_span(lidar: Lidar, sweep: Sweep) -> tuple[float, float]:
    """Seconds from a sweep's middle to its start and to its end: those of the revolution, or of the listed rays."""
    ends = np.append(sweep.times, [] if lidar.listed else [-lidar.period / 2, lidar.period / 2])
    return float(ends.min()), float(ends.max())


def firing_order(sweep: Sweep) -> Int64[np.ndarray, " N"]:
    """The rays that returned, in the order of time, as a driver gives them and Autoware's deskewing needs them."""
    returned = np.flatnonzero(sweep.returned)
    return returned[np.argsort(sweep.times[returned], kind="stable")]


def point_cloud(header: Any, returns: Sweep, start: float, frame_from_lidar: Pose) -> Any:
    """`start` is the header's stamp, in seconds from the sweep's middle."""
    points = np.zeros(len(returns.ranges), POINT)
    x, y, z = to_parent(frame_from_lidar, returns.points()).T
    points["x"], points["y"], points["z"] = x, y, z
    points["intensity"] = np.rint(255 * returns.intensities.clip(0, 1))
    points["return_type"], points["channel"] = SINGLE_STRONGEST, returns.rings
    flat = np.hypot(x, y)
    points["azimuth"], points["elevation"] = np.arctan2(y, x), np.arctan2(z, flat)
    points["distance"] = np.hypot(flat, z)
    points["time_stamp"] = np.rint(1e9 * (returns.times.astype(np.float64) - start))
    offsets = np.cumsum([0, *(np.dtype(kind).itemsize for kind in FIELDS.values())]).tolist()
    fields = [
        make("sensor_msgs/PointField", name, offset, DATATYPES[kind], 1)
        for (name, kind), offset in zip(FIELDS.items(), offsets, strict=False)
    ]
    return make(
        "sensor_msgs/PointCloud2",
        header=header,
        height=1,
        width=len(points),
        fields=fields,
        is_bigendian=False,
        point_step=POINT.itemsize,
        row_step=points.nbytes,
        data=points.view(np.uint8),
        is_dense=True,
    )
