"""The ways in which a file gets damaged, and what a reader must then do: give a usable log, or name the file."""

import gzip
import io
import json
import math
import re
import warnings
from contextlib import contextmanager

import numpy as np
import pandas as pd
from hypothesis import note
from hypothesis import strategies as st

from layouts.pandaset import pickled
from splatad_ns.dataparsers.pickled_table import read_table
from splatad_ns.drive.check.plausibility import quick_findings
from splatad_ns.drive.tracks import moving_tracks
from splatad_ns.errors import InputError
from splatad_ns.sensors.lidar import MAX_RAYS

NUMBERS = [math.nan, math.inf, -math.inf, 0, -1, 1e-12, 0.5, 9, 4e9, 3e38, -1e308, 2**62]
VALUES = [*NUMBERS, 10**400, None, True, "", "junk", "long" * 99, [], [[]], [0], {}]
WORDS = [str(value).encode() for value in (*NUMBERS, 10**400, "", "junk", "1,5", "é", "\0", "\n")]
BYTES = [b"", b"\0", b"\xff", b"r", bytes(64), b"\xff" * 64, *(np.float32(x).tobytes() for x in (math.nan, 3e38, -1e9))]


def place(draw, count):
    return draw(st.integers(0, max(count - 1, 0)))


def altered(draw, items, junk):
    """The list with one item dropped, repeated, swapped or replaced, or with its end cut off."""
    items, here = list(items), place(draw, len(items))
    match draw(st.sampled_from(["replace", "replace", "replace", "drop", "repeat", "swap", "cut"])) if items else None:
        case "replace":
            items[here] = draw(st.sampled_from(junk))
        case "drop":
            del items[here]
        case "repeat":
            items.insert(here, items[here])
        case "swap":
            there = place(draw, len(items))
            items[here], items[there] = items[there], items[here]
        case "cut":
            del items[here:]
    return items


def in_bytes(draw, content):
    """Headers are small, and get half of the blows."""
    here = place(draw, min(len(content), draw(st.sampled_from([200, math.inf]))))
    here -= here % draw(st.sampled_from([4, 1]))
    junk = draw(st.sampled_from(BYTES))
    return content[:here] + (junk and junk + content[here + len(junk) :])


def in_text(draw, content):
    lines = content.splitlines(keepends=True)
    if draw(st.integers(0, 3)) == 3:
        return b"".join(altered(draw, lines, [b"\n", b"junk\n"]))
    here = place(draw, min(len(lines), 14))
    parts = re.split(rb"([\w.+]+)", lines[here])
    words = altered(draw, parts[1::2], WORDS) + [b""] * len(parts)
    lines[here] = b"".join(gap + word for gap, word in zip(parts[::2], words, strict=False))
    return b"".join(lines)


def in_json(draw, value):
    if not (isinstance(value, list | dict) and value):
        return draw(st.sampled_from(VALUES))
    keys = list(value) if isinstance(value, dict) else range(len(value))
    key, deeper = draw(st.sampled_from(keys)), draw(st.integers(0, 4)) < 4
    if deeper:
        value[key] = in_json(draw, value[key])
    elif isinstance(value, list):
        value = altered(draw, value, VALUES)
    else:
        del value[key]
    return value


def _is_alike(junk, column):
    """Whether a file could hold both in one column."""
    return isinstance(column.iloc[0], str) if isinstance(junk, str) else pd.api.types.is_numeric_dtype(column)


def in_table(draw, table):
    name, junk = draw(st.sampled_from(list(table))), draw(st.sampled_from([*NUMBERS, None, "junk"]))
    match draw(st.sampled_from(["cell", "cell", "cell", "column", "no column", "rows"])):
        case "cell" if junk is None or _is_alike(junk, table[name]):
            column = table[name].tolist()
            column[place(draw, len(column))] = junk
            return table.assign(**{name: column})
        case "no column":
            return table.drop(columns=name)
        case "rows":
            return table.iloc[altered(draw, range(len(table)), [0])].reset_index(drop=True)
    return table.assign(**{name: junk})


def damaged_content(draw, path):
    content = path.read_bytes()
    if draw(st.integers(0, 3)) == 3:
        return in_bytes(draw, content)
    match path.suffix:
        case ".json":
            return json.dumps(in_json(draw, json.loads(content))).encode()
        case ".txt" | ".xml" | ".ply" | ".pcd":
            return in_text(draw, content)
        case ".feather":
            in_table(draw, pd.read_feather(path)).to_feather(buffer := io.BytesIO())
            return buffer.getvalue()
        case ".parquet":
            table = pd.read_parquet(path)
            if lists := [name for name in table if isinstance(table[name].iloc[0], np.ndarray)]:
                name = draw(st.sampled_from(lists))
                if draw(st.booleans()):
                    table.at[0, name] = np.array(altered(draw, table.at[0, name].tolist(), NUMBERS))
                    table[name] = [np.asarray(cell, table.at[0, name].dtype) for cell in table[name]]
                    return table.to_parquet()
            return in_table(draw, table).to_parquet()
        case ".gz":
            whole = draw(st.booleans())
            table = pickled(in_table(draw, pd.DataFrame(read_table(path)))) if whole else None
            return gzip.compress(table or in_bytes(draw, gzip.decompress(content)), 1)
    return in_bytes(draw, content)


@contextmanager
def replaced(contents):
    """The files hold these bytes for a while."""
    originals = {path: path.read_bytes() for path in contents}
    try:
        for path, content in contents.items():
            path.write_bytes(content)
        yield
    finally:
        for path, content in originals.items():
            path.write_bytes(content)


def assert_usable_or_named(data, path, read, names=()):
    """Damages the file. The error may give one of `names` in place of its own, where two files disagree."""
    content = damaged_content(data.draw, path)
    note(f"{path.name} begins {content[:400]}")
    with replaced({path: content}), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            assert_usable(read())
        except InputError as error:
            assert any(name in str(error) for name in (path.name, *names)), error
            assert len(str(error).splitlines()) == 1


def assert_rigid(poses):
    assert np.isfinite(poses).all() and np.abs(poses).max() < 1e13
    np.testing.assert_allclose(np.linalg.det(poses[..., :3, :3]), 1, atol=1e-6)


def assert_usable(log):
    for trajectory in (log.ego, *(track.trajectory for track in log.tracks)):
        assert np.isfinite(trajectory.times).all() and (np.diff(trajectory.times) > 0).all()
        assert_rigid(trajectory.world_from_body)
    for track in log.tracks:
        assert isinstance(track.id, str) and isinstance(track.label, str)
        assert all(0 < side < math.inf for side in track.size)
    for sensor in log.sensors:
        times = [capture.time for capture in log.captures if capture.sensor is sensor]
        assert times and np.isfinite(times).all() and (np.diff(times) > 0).all()
        assert_rigid(sensor.ego_from_sensor)
    for image in log.images:
        camera = image.sensor
        assert np.isfinite([camera.fx, camera.fy, camera.cx, camera.cy]).all() and min(camera.fx, camera.fy) > 0
        assert image.load().shape == (camera.height, camera.width, 3)
        assert image.mask is None or image.mask.shape == (camera.height, camera.width)
    for capture in log.sweeps:
        sweep = capture.load()
        assert all(np.isfinite(column).all() for column in vars(sweep).values())
        assert len(sweep.rings) <= MAX_RAYS and (sweep.ranges < 1e6).all() and (np.abs(sweep.times) < 2).all()
        assert ((sweep.intensities >= 0) & (sweep.intensities <= 1)).all()
        assert ((sweep.rings >= 0) & (sweep.rings < len(capture.sensor.elevations))).all()
    # Every command runs these two on a log before anything else.
    quick_findings(log)
    moving_tracks(log)
