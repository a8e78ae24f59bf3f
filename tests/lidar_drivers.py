"""A sweep as each ROS driver publishes it. `bags.velodyne` is one more."""

import numpy as np
from bags import CLOUD, LIVOX, cloud, header, xyz


def returns_and_start(sweep, middle):
    """The returns, the stamp of the first firing, and each return's nanoseconds after it."""
    returns, first = sweep.take(sweep.returned), float(sweep.times.min())
    return returns, middle + round(first * 1e9), np.rint((returns.times.astype(float) - first) * 1e9)


def ouster(sweep, middle, frame):
    """A slot for each ray, a row for each ring, and NaN for a drop. Its intensity counts photons."""
    start, points = middle + round(float(sweep.times.min()) * 1e9), xyz(sweep)
    points = {axis: (at, kind, np.where(sweep.returned, values, np.nan)) for axis, (at, kind, values) in points.items()}
    more = {
        "intensity": (16, "f4", 9000 * sweep.intensities / (1 + sweep.ranges)),
        "t": (20, "u4", np.rint((sweep.times.astype(float) - sweep.times.min()) * 1e9)),
        "reflectivity": (24, "u2", np.rint(sweep.intensities * 255)),
        "ring": (26, "u2", sweep.rings),
        "range": (32, "u4", sweep.ranges * 1000),
    }
    return CLOUD, cloud(start, frame, points | more, 48, height=int(sweep.rings.max()) + 1)


def hesai(sweep, middle, frame):
    """Absolute seconds, in a field that is not aligned."""
    s, start, after = returns_and_start(sweep, middle)
    more = {"intensity": (12, "f4", s.intensities * 255), "ring": (16, "u2", s.rings)}
    return CLOUD, cloud(start, frame, xyz(s) | more | {"timestamp": (18, "f8", (start + after) / 1e9)})


def robosense(sweep, middle, frame):
    """As Hesai's, but stamped by the last point."""
    kind, fields = hesai(sweep, middle, frame)
    return kind, fields | {"header": header(middle + round(float(sweep.times.max()) * 1e9), frame)}


def livox(sweep, middle, frame):
    """Absolute nanoseconds as float64, and a line that is no ring."""
    s, start, after = returns_and_start(sweep, middle)
    more = {"intensity": (12, "f4", s.intensities * 255), "tag": (16, "u1", 0), "line": (17, "u1", s.rings % 4)}
    return CLOUD, cloud(start, frame, xyz(s) | more | {"timestamp": (18, "f8", start + after)})


def livox_custom(sweep, middle, frame):
    s, start, after = returns_and_start(sweep, middle)
    rows = zip(*s.points().T.tolist(), map(int, after), map(round, (s.intensities * 255).tolist()), strict=True)
    points = [dict(zip(("x", "y", "z", "offset_time", "reflectivity"), row, strict=True)) for row in rows]
    return LIVOX, {"header": header(start, frame), "timebase": start, "point_num": len(points), "points": points}


def autoware(sweep, middle, frame):
    s, start, after = returns_and_start(sweep, middle)
    more = {"intensity": (12, "u1", np.rint(s.intensities * 255)), "return_type": (13, "u1", 3)}
    more |= {"channel": (14, "u2", s.rings), "azimuth": (16, "f4", s.azimuths), "time_stamp": (28, "u4", after)}
    return CLOUD, cloud(start, frame, xyz(s) | more)


def luminar(sweep, middle, frame):
    """Big-endian too, as none of these is."""
    s, start, after = returns_and_start(sweep, middle)
    seconds, rest = np.divmod(start + after.astype(np.int64), 10**9)
    more = {"intensity": (16, ">f4", s.intensities), "time_sec": (20, ">u4", seconds), "time_nsec": (24, ">u4", rest)}
    return CLOUD, cloud(start, frame, xyz(s, ">f4") | more | {"laser_id": (28, "u1", s.rings)})
