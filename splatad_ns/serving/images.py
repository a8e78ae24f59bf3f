"""The encodings of a served image."""

import base64
import io

import cv2
import numpy as np
import torch
from jaxtyping import UInt8
from PIL import Image

QUALITY = 95
"""Of a JPEG, unless the client names one."""

Rgb = UInt8[np.ndarray, "H W 3"]


def png(rgb: Rgb) -> bytes:
    """OpenCV's encoder takes half the time of Pillow's."""
    return cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes()


def jpeg(rgb: Rgb, quality: int = QUALITY) -> bytes:
    """With a quality from 1 to 100."""
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def jpeg2000(rgb: Rgb) -> bytes:
    """A lossless JP2 file."""
    Image.fromarray(rgb).save(file := io.BytesIO(), "JPEG2000")
    return file.getvalue()


def planar(rgb: Rgb) -> bytes:
    """3×H×W bytes, without a header."""
    return b"".join(cv2.split(rgb))  # type: ignore[arg-type]


def saved_tensor(rgb: Rgb) -> bytes:
    """Base64 of what `torch.save` writes."""
    torch.save(torch.from_numpy(rgb), file := io.BytesIO())
    return base64.b64encode(file.getbuffer())
