"""Pictures as `Image` and `CompressedImage`, in the encodings of ROS's cameras."""

import re
from typing import Any

import cv2
import numpy as np
from jaxtyping import UInt8

from splatad_ns.simulation.bag.messages import make

JPEG_QUALITY = 95
"""As image_transport has it by default."""
BY_DEPTH = re.compile(r"(rgba?|bgra?|mono|bayer_(?:rggb|bggr|gbrg|grbg))(8|16)")
ALIASES = {"8UC1": "mono8", "8UC3": "bgr8", "8UC4": "bgra8"}
"""OpenCV's types, as cv_bridge's users fill them."""
CONVERSIONS = {
    "bgr": cv2.COLOR_RGB2BGR,
    "rgba": cv2.COLOR_RGB2RGBA,
    "bgra": cv2.COLOR_RGB2BGRA,
    "mono": cv2.COLOR_RGB2GRAY,
}
YUV_422 = {
    **dict.fromkeys(("yuv422", "uyvy"), cv2.COLOR_RGB2YUV_UYVY),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), cv2.COLOR_RGB2YUV_YUY2),
}


def can_encode(encoding: str, width: int) -> bool:
    """Whether `raw_image` has this encoding. In YUV 4:2:2 each two pixels share their colour."""
    return width % 2 == 0 if encoding in YUV_422 else bool(BY_DEPTH.fullmatch(ALIASES.get(encoding, encoding)))


def raw_image(header: Any, rgb: UInt8[np.ndarray, "H W 3"], encoding: str) -> Any:
    """An `Image` of a photo."""
    if encoding in YUV_422:
        return array_image(header, cv2.cvtColor(rgb, YUV_422[encoding]), encoding)
    return array_image(header, _pixels(rgb, *_layout_and_bits(encoding)), encoding)


def compressed_image(header: Any, rgb: UInt8[np.ndarray, "H W 3"], encoding: str, compression: str) -> Any:
    """A JPEG or a PNG, which image_transport decodes to this encoding. A JPEG has 8 bits, and neither is in YUV."""
    layout, bits = ("bgr", 8) if encoding in YUV_422 else _layout_and_bits(encoding)
    bits = 8 if compression == "jpeg" else bits
    stored = "bgr" if layout.startswith(("rgb", "bgr")) else layout
    quality = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY] if compression == "jpeg" else []
    data = cv2.imencode(f".{compression}", _pixels(rgb, stored, bits), quality)[1]
    description = f"{layout}{bits}; {compression} compressed {stored}{bits}"
    return make("sensor_msgs/CompressedImage", header, description, data.ravel())


def array_image(header: Any, values: np.ndarray, encoding: str) -> Any:
    """An `Image` of values that are in this encoding already."""
    rows = np.ascontiguousarray(values).reshape(len(values), -1).view(np.uint8)
    return make(
        "sensor_msgs/Image",
        header=header,
        height=values.shape[0],
        width=values.shape[1],
        encoding=encoding,
        is_bigendian=0,
        step=rows.shape[1],
        data=rows.ravel(),
    )


def _layout_and_bits(encoding: str) -> tuple[str, int]:
    found = BY_DEPTH.fullmatch(ALIASES.get(encoding, encoding))
    assert found is not None
    return found[1], int(found[2])


def _pixels(rgb: UInt8[np.ndarray, "H W 3"], layout: str, bits: int) -> np.ndarray:
    pixels: np.ndarray
    if layout.startswith("bayer_"):
        pixels = np.empty(rgb.shape[:2], np.uint8)
        for place, colour in enumerate(layout.removeprefix("bayer_")):
            row, column = divmod(place, 2)
            pixels[row::2, column::2] = rgb[row::2, column::2, "rgb".index(colour)]
    else:
        pixels = rgb if layout == "rgb" else cv2.cvtColor(rgb, CONVERSIONS[layout])
    return pixels if bits == 8 else pixels.astype(np.uint16) * np.uint16(257)
