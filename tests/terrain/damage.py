"""Ways in which a file is damaged, and what a reader may do about it."""

import math
import struct
from contextlib import contextmanager

from hypothesis import strategies as st

from splatad_ns.errors import InputError

JUNK_FLOATS = st.sampled_from([math.nan, math.inf, -math.inf, 0.0, -1.0, 1e-300, 1e12, 1e300])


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
def unless_refused(name):
    """The block passes, or ends in an `InputError` that has this name in it."""
    try:
        yield
    except InputError as error:
        assert name in str(error)
