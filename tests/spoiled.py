"""Strategies that damage a valid file, and what a reader may then do."""

import copy
import functools
import math
import operator
import struct
from contextlib import contextmanager

from hypothesis import strategies as st

from splatad_ns.errors import InputError

DROPPED = object()
JUNK = [
    *(DROPPED, None, True, "", "x", "~x", "\0", "x" * 300, [], [[]], ["x"], [1], {}, {"x": 1}),
    *(0, -1, 0.5, 1e-6, 1e-320, 10**6, 10**30, 1e300, math.nan, math.inf),
]
JUNK_FLOATS = st.sampled_from([math.nan, math.inf, -math.inf, 0.0, -1.0, 1e-300, 1e12, 1e300])
SPLINTERS = [b"", b"\0", b"\xff", b"\n", b" ", b'"', b",", b"-", b"[", b"nan", b"9" * 9, b'"\\UFFFFFFFF"', b"[" * 2000]


def places(content, place=()):
    yield place
    if isinstance(content, dict | list):
        for key in content if isinstance(content, dict) else range(len(content)):
            yield from places(content[key], (*place, key))


def with_junk(content, place, junk):
    holder = [copy.deepcopy(content)]
    *path, key = 0, *place
    parent = functools.reduce(operator.getitem, path, holder)
    if junk is DROPPED:
        del parent[key]
    else:
        parent[key] = junk
    return holder[0] if holder else None


def spoiled(content):
    """Nested dicts and lists, with one value dropped or replaced."""
    return st.builds(with_junk, st.just(content), st.sampled_from(list(places(content))), st.sampled_from(JUNK))


def garbled(whole):
    """Bytes that are cut short, or of which a few are replaced."""
    place = st.sampled_from(range(len(whole)))
    changes = st.tuples(place, st.sampled_from(SPLINTERS), st.integers(0, 8))
    return place.map(lambda end: whole[:end]) | changes.map(lambda c: whole[: c[0]] + c[1] + whole[c[0] + c[2] :])


def junk_of(layout):
    """For a field with this `struct` layout."""
    if layout == "d":
        return JUNK_FLOATS
    top = 256 ** struct.calcsize(f"<{layout}")
    return st.sampled_from([0, 1, top // 2 - 1, top - 1]) | st.integers(0, top - 1)


def overwritten(content, offset, layout, value):
    changed = bytearray(content)
    struct.pack_into(f"<{layout}", changed, offset, value)
    return bytes(changed)


def with_a_wrong_field(content, fields):
    """`fields` are offsets with their layouts."""
    return st.sampled_from(fields).flatmap(lambda at: junk_of(at[1]).map(lambda junk: overwritten(content, *at, junk)))


def with_a_wrong_byte(content, start, stop):
    return with_a_wrong_field(content, [(offset, "B") for offset in range(start, stop)])


def cut(content):
    return st.integers(0, len(content) - 1).map(lambda kept: content[:kept])


@contextmanager
def unless_refused(path):
    """The block ends well, or with an `InputError` that names the file."""
    try:
        yield
    except InputError as error:
        assert str(path) in str(error)
