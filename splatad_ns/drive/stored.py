"""Where a capture is kept: in a file of its own, or as a message in a bag."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from splatad_ns.drive.files import image_size, reading
from splatad_ns.drive.log import LogError
from splatad_ns.formats.point_clouds import Columns, read_cloud


class Stored(Protocol):
    """As text, it names its place for an error."""

    def image_size(self, cure: str) -> tuple[int, int]:
        """The width and the height. Raises a `LogError` that ends with `cure` if the image is not whole."""
        ...

    def open_image(self) -> Image.Image:
        """The image, which need not be decoded yet."""
        ...

    def read_cloud(self, columns: Sequence[str] | None) -> Columns:
        """A cloud's columns by lower-case name. `columns` names those of a format that does not."""
        ...


@dataclass(frozen=True)
class StoredFile:
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def image_size(self, cure: str) -> tuple[int, int]:
        """See `Stored`."""
        return image_size(self.path, cure)

    def open_image(self) -> Image.Image:
        """See `Stored`."""
        return Image.open(self.path)

    def read_cloud(self, columns: Sequence[str] | None) -> Columns:
        """See `Stored`."""
        return read_cloud(self.path, columns, LogError)


def pixels_of(stored: Stored) -> UInt8[np.ndarray, "H W 3"]:
    """A stored image as 8-bit RGB, whatever its own mode."""
    with reading(stored), stored.open_image() as image:
        return np.array(image.convert("RGB"))
