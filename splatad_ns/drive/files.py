"""Reads the kinds of file that datasets share, and turns every failure into a `LogError`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from splatad_ns.drive.log import LogError

CURE = "Copy or unpack it again from the dataset."


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blames `path` for any `OSError` or `ValueError` raised inside."""
    try:
        yield
    except LogError:
        raise
    except FileNotFoundError as error:
        raise LogError(f"{path} is missing. {CURE}") from error
    except (OSError, ValueError, ParseError, Image.DecompressionBombError) as error:
        raise LogError(f"{path} cannot be read: {error}. {CURE}") from error


def read_text(path: Path) -> str:
    with reading(path):
        return path.read_text(encoding="utf-8-sig")


def read_image(path: Path) -> UInt8[np.ndarray, "H W 3"]:
    with reading(path), Image.open(path) as image:
        return np.array(image.convert("RGB"))


def image_size(path: Path) -> tuple[int, int]:
    """Width and height. A PNG is checked for damage, without being decoded."""
    with reading(path), Image.open(path) as image:
        try:
            image.verify()
        except SyntaxError as error:  # Pillow's way of reporting a broken chunk
            raise ValueError(error.msg) from error
        return image.size
