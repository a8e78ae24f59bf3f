"""`PointCloud2` and Livox's `CustomMsg` as named columns."""

import numpy as np

from splatad_ns.dataparsers.bag.storage import NANOSECONDS, Message, stamp_of
from splatad_ns.drive.drive_json.points import TIME_NAMES
from splatad_ns.formats.point_clouds import Columns
from splatad_ns.sensors.lidar import LONGEST_SWEEP

CLOUD = "sensor_msgs/msg/PointCloud2"
LIVOX = tuple(f"{package}/msg/CustomMsg" for package in ("livox_ros_driver", "livox_ros_driver2", "livox_interfaces"))
DATATYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"), 1))
LIVOX_COLUMNS = ("x", "y", "z", "reflectivity", "offset_time")
TICKS = (1, 10**3, 10**6, 10**9)
"""To a second, in the units that point times have."""


def count_of(message: Message) -> int:
    """How many points or slots a cloud has. Raises `ValueError` if its data are too few for them."""
    return len(message.points) if message.__msgtype__ in LIVOX else _table(message).size


def columns_of(message: Message, ticks: int | None = None) -> Columns:
    """A cloud's columns by lower-case name. With `ticks`, as `ticks_of` gives them, its times become seconds after its
    stamp."""
    if message.__msgtype__ in LIVOX:
        columns = {name: np.array([getattr(point, name) for point in message.points]) for name in LIVOX_COLUMNS}
        # With a host's stamp, the time base is on the lidar's own clock, and means the same moment.
        lead = message.timebase - stamp_of(message)
        columns["offset_time"] = columns["offset_time"] + (lead if abs(lead) < NANOSECONDS else 0)
        return columns
    table = _table(message)
    columns = {name: table[name].ravel() for name in table.dtype.names or ()}
    if {"time_sec", "time_nsec"} <= columns.keys():  # Luminar's
        columns["time"] = columns.pop("time_sec").astype(np.int64) * NANOSECONDS + columns.pop("time_nsec")
    if ticks and (name := _time_name(columns)):
        whole, rest = divmod(stamp_of(message) * ticks, NANOSECONDS)
        times = columns[name].astype(np.float64 if columns[name].dtype.kind == "f" else np.int64)
        columns[name] = (times - whole - rest / NANOSECONDS) / ticks
    return columns


def ticks_of(message: Message) -> int | None:
    """How many units of a cloud's point times make a second, if they are on the clock of its stamp. `None` if they
    count from the stamp, or are on another clock."""
    columns = columns_of(message)
    if message.__msgtype__ in LIVOX or not (name := _time_name(columns)):
        return None
    # A slot without a return may have any time.
    if not len(times := columns[name][np.isfinite(columns["x"] + columns[name]) & (columns["x"] != 0)]):
        return None
    usual, stamp = float(np.median(times)), stamp_of(message) / NANOSECONDS
    return next((ticks for ticks in TICKS if abs(usual / ticks - stamp) < min(LONGEST_SWEEP, usual / ticks)), None)


def _time_name(columns: Columns) -> str | None:
    return next((name for name in TIME_NAMES if name in columns), None)


def _table(message: Message) -> np.ndarray:
    """Fields may be unaligned, and points and rows padded."""
    order = ">" if message.is_bigendian else "<"
    fields = {field.name.lower(): field for field in message.fields if field.datatype in DATATYPES and field.count <= 1}
    if not {"x", "y", "z"} <= fields.keys():
        raise ValueError("it has no fields x, y and z")
    dtype = np.dtype(
        {
            "names": list(fields),
            "formats": [order + DATATYPES[field.datatype] for field in fields.values()],
            "offsets": [field.offset for field in fields.values()],
            "itemsize": message.point_step,
        }
    )
    row_step = max(message.row_step, message.width * message.point_step)  # some drivers leave it at 0
    if message.height > 1 and row_step * message.height > len(message.data):  # and some give the whole cloud's size
        row_step = message.width * message.point_step
    return np.ndarray((message.height, message.width), dtype, message.data, strides=(row_step, message.point_step))
