"""Writes H.264 video a frame at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from jaxtyping import UInt8


@contextmanager
def video(path: Path, width: int, height: int, rate: float) -> Iterator[Callable[[UInt8[np.ndarray, "H W 3"]], None]]:
    """Gives the function that adds a frame. The codec needs even sides, so an odd one repeats its last line."""
    with path.open("wb") as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1000), {"crf": "18"})
        stream.width, stream.height, stream.pix_fmt = width + width % 2, height + height % 2, "yuv420p"

        def add(pixels: UInt8[np.ndarray, "H W 3"]) -> None:
            even = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(even, "rgb24")))

        try:
            yield add
        finally:
            container.mux(stream.encode())
