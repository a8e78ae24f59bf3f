"""Strategies for what a drive's files hold."""

import math

import numpy as np
from hall import pose
from hypothesis import strategies as st

from splatad_ns.geometry import Trajectory


def within(reach):
    return st.floats(-reach, reach, allow_subnormal=False)


def vectors(reach):
    return st.tuples(within(reach), within(reach), within(reach)).map(np.array)


def poses(reach=50, turn=math.pi):
    return st.builds(pose, vectors(reach), within(turn), within(turn), within(turn))


@st.composite
def trajectories(draw, fewest=2, most=6):
    """From one pose to the next the body turns by well under half a turn, so the way round is not in doubt."""
    steps = draw(st.lists(st.tuples(st.floats(0.02, 0.4), poses(3, 0.5)), min_size=fewest - 1, max_size=most - 1))
    times, matrices = [draw(within(10))], [draw(poses())]
    for seconds, step in steps:
        times.append(times[-1] + seconds)
        matrices.append(matrices[-1] @ step)
    return Trajectory(np.array(times), np.stack(matrices))


angles = within(math.pi)
sizes = st.tuples(*[st.floats(0.2, 20)] * 3)
lenses = st.tuples(st.floats(10, 3000), st.floats(10, 3000), st.floats(0, 2000), st.floats(0, 2000))
"""fx, fy, cx and cy."""
map_positions = vectors(1e7)
epochs_ns = st.integers(10**18, 2 * 10**18)
seeds = st.integers(0, 2**32).map(np.random.default_rng)
