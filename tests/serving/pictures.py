import io

import numpy as np
from PIL import Image

EPOCH = 1_600_000_000 * 10**6
"""The `crossing` fixture's origin, in microseconds."""


def stamps(*seconds):
    return [EPOCH + round(1e6 * each) for each in seconds]


def opened(data):
    return np.array(Image.open(io.BytesIO(data)))


def same(one, other):
    """But for the rounding of poses to float32."""
    return one.shape == other.shape and np.abs(one.astype(int) - other).max() <= 2
