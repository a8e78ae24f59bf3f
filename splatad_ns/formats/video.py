"""Writes H.264 video a frame at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from jaxtyping import UInt8

BT709, LIMITED_RANGE = 1, 1
"""FFmpeg's codes. Players take a video without tags for BT.709 or for BT.601, by its size."""


@contextmanager
def video(path: Path, width: int, height: int, rate: float) -> Iterator[Callable[[UInt8[np.ndarray, "H W 3"]], None]]:
    """Opens an MP4, and gives the function that adds a frame. An odd side repeats its last line for the codec."""
    with path.open("wb") as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1000), {"crf": "18"})
        stream.width, stream.height, stream.pix_fmt = width + width % 2, height + height % 2, "yuv420p"
        codec = stream.codec_context
        codec.colorspace, codec.color_primaries, codec.color_trc, codec.color_range = BT709, BT709, BT709, LIMITED_RANGE

        def add(pixels: UInt8[np.ndarray, "H W 3"]) -> None:
            even = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
            frame = av.VideoFrame.from_ndarray(even, "rgb24")
            container.mux(stream.encode(frame.reformat(format="yuv420p", dst_colorspace="ITU709")))

        try:
            yield add
        finally:
            container.mux(stream.encode())
