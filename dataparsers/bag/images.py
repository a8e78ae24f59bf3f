"""`Image` and `CompressedImage` as pictures."""

import io
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from splatad_ns.dataparsers.bag.storage import Message
from splatad_ns.drive.files import END_OF_JPEG

RAW, COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"

MOSAICS = {
    # OpenCV names a pattern by its second row, and ROS by its first.
    "bayer_rggb": cv2.COLOR_BayerBG2RGB_EA,
    "bayer_bggr": cv2.COLOR_BayerRG2RGB_EA,
    "bayer_gbrg": cv2.COLOR_BayerGR2RGB_EA,
    "bayer_grbg": cv2.COLOR_BayerGB2RGB_EA,
}


class Layout(NamedTuple):
    channels: int
    bytes: int
    """Of each channel."""
    to_rgb: int | None
    """OpenCV's conversion."""


LAYOUTS = {
    **{
        f"{name}{8 * size}": Layout(channels, size, conversion)
        for name, channels, conversion in (
            ("rgb", 3, None),
            ("bgr", 3, cv2.COLOR_BGR2RGB),
            ("rgba", 4, cv2.COLOR_RGBA2RGB),
            ("bgra", 4, cv2.COLOR_BGRA2RGB),
            ("mono", 1, cv2.COLOR_GRAY2RGB),
            *((name, 1, conversion) for name, conversion in MOSAICS.items()),
        )
        for size in (1, 2)
    },
    "8UC1": Layout(1, 1, cv2.COLOR_GRAY2RGB),
    "8UC3": Layout(3, 1, cv2.COLOR_BGR2RGB),
    "8UC4": Layout(4, 1, cv2.COLOR_BGRA2RGB),
    **dict.fromkeys(("yuv422", "uyvy"), Layout(2, 1, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), Layout(2, 1, cv2.COLOR_YUV2RGB_YUY2)),
}
DEPTHS = ("16UC1", "32FC1", "32FC2", "64FC1")
"""The encodings of depths, labels and flow, which are no photos."""
VIDEO = ("h264", "h.264", "h265", "h.265", "hevc", "av1")


class Kind(NamedTuple):
    """What a topic's images are."""

    encoding: str = "rgb8"
    """As ROS names it. Of a compressed image, the one that it had before."""
    compression: str | None = None

    @property
    def is_grey(self) -> bool:
        return self.encoding in ("mono8", "mono16", "8UC1")

    @property
    def is_depth(self) -> bool:
        return self.encoding in DEPTHS

    @property
    def obstacle(self) -> str | None:
        """Why they cannot be read, if they cannot."""
        if self.compression in VIDEO:
            return f"it is {self.compression} video: decode it with `image_transport republish`"
        if self.compression is None and self.encoding not in LAYOUTS:
            return f"its encoding, {self.encoding}, is none of RGB, BGR, mono, Bayer and YUV 4:2:2: convert it"
        return None


def kind_of(message: Message) -> Kind:
    """A compressed image's format is bare, as `jpeg`, or has the form `bayer_rggb8; png compressed bayer_rggb8`."""
    if message.__msgtype__ == RAW:
        return Kind(message.encoding, None)
    original, _, compression = message.format.rpartition(";")
    if "compressedDepth" in compression:
        return Kind(DEPTHS[0], "png")
    if video := next((name for name in VIDEO if name in compression.lower()), None):
        return Kind("rgb8", video)
    with Image.open(io.BytesIO(message.data)) as image:
        is_grey, compression = len(image.getbands()) == 1, "png" if image.format == "PNG" else "jpeg"
    is_kept = original in DEPTHS or (original in LAYOUTS and is_grey == (LAYOUTS[original].channels == 1))
    return Kind(original if is_kept else "mono8" if is_grey else "bgr8", compression)


def size_of(message: Message) -> tuple[int, int]:
    """The width and the height, without decoding a whole JPEG. Raises whatever damage leads to."""
    if message.__msgtype__ == RAW:
        return _samples(message).shape[1::-1]  # type: ignore[return-value]
    with Image.open(io.BytesIO(message.data)) as image:
        if image.format == "PNG":
            image.verify()
        elif message.data[-len(END_OF_JPEG) :].tobytes() != END_OF_JPEG:
            image.load()
        return image.size


def bits_of(message: Message, kind: Kind) -> int:
    """How many of its samples' bits an image uses. Cameras put 10, 12 or 14 into a field of 16."""
    if (layout := LAYOUTS.get(kind.encoding)) is None or layout.bytes == 1:
        return 8
    samples = _samples(message) if kind.compression is None else np.asarray(Image.open(io.BytesIO(message.data)))
    return 8 if samples.itemsize == 1 else next(bits for bits in (10, 12, 14, 16) if samples.max() < 2**bits)


def picture_of(message: Message, kind: Kind, bits: int) -> Image.Image:
    """The image, with 8 bits for each channel. `bits` is what `bits_of` gives for its topic."""
    if kind.compression is None:
        samples = _samples(message)
    else:
        image = Image.open(io.BytesIO(message.data))
        if len(image.getbands()) > 1 or (bits == 8 and not kind.encoding.startswith("bayer")):
            return image
        samples = np.asarray(image)
    if bits > 8:
        samples = np.minimum(samples >> (bits - 8), 255).astype(np.uint8)
    to_rgb = LAYOUTS[kind.encoding].to_rgb
    return Image.fromarray(samples if to_rgb is None else cv2.cvtColor(samples, to_rgb))


def _samples(message: Message) -> np.ndarray:
    """Rows may be padded."""
    channels, size, _ = LAYOUTS[message.encoding]
    rows = message.data.reshape(message.height, message.step)[:, : message.width * channels * size]
    return rows.view(f"{'>' if message.is_bigendian else '<'}u{size}").reshape(message.height, message.width, channels)
