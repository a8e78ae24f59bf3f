"""Reads the kinds of file that datasets share, and turns every failure into a `LogError`."""

import json
import os
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from splatad_ns.drive.limits import check_frames, check_pixels
from splatad_ns.drive.log import LogError
from splatad_ns.sensors.camera import MAX_PIXELS

CURE = "Copy or unpack it again from the dataset."
END_OF_JPEG = b"\xff\xd9"


@contextmanager
def reading(path: object, cure: str = CURE) -> Iterator[None]:
    """Blames `path`, or any place that prints as one, for whatever its reader raises: on a damaged file,
    libraries fail in any way at all."""
    try:
        yield
    except LogError:
        raise
    except FileNotFoundError as error:
        raise LogError(f"{path} is missing. {cure}") from error
    except Image.DecompressionBombError as error:
        raise LogError(f"{path} is over the limit of {MAX_PIXELS:,} pixels. Shrink the images.") from error
    except KeyError as error:
        raise LogError(f"{path} cannot be read: it lacks {error}. {cure}") from error
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise LogError(f"{path} cannot be read: {cause}. {cure}") from error


def read_text(path: Path) -> str:
    """A UTF-8 file's text, without any byte-order mark."""
    with reading(path):
        return path.read_text(encoding="utf-8-sig")


def read_json(path: Path) -> Any:
    """A JSON file's content, in any of the encodings that JSON allows."""
    with reading(path):
        return json.loads(path.read_bytes())


def read_image(path: Path) -> UInt8[np.ndarray, "H W 3"]:
    """An image file's pixels as 8-bit RGB, whatever its own mode."""
    with reading(path), Image.open(path) as image:
        return np.array(image.convert("RGB"))


def image_size(path: Path, cure: str = CURE) -> tuple[int, int]:
    """An image's width and height. One that is cut short is refused, without decoding a whole PNG or JPEG."""
    with reading(path, cure), Image.open(path) as image:
        check_pixels(path, *image.size)
        if image.mode.startswith(("I", "F")):
            raise LogError(f"{path} has more than 8 bits of grey per pixel. Convert the images to 8 bits.")
        if image.format == "PNG":
            image.verify()
        elif not (image.format == "JPEG" and _tail(path, len(END_OF_JPEG)) == END_OF_JPEG):
            image.load()
        return image.size


def common_size(paths: Iterable[Path], cure: str = CURE) -> tuple[int, int]:
    """The size of one camera's images, all of which are checked."""
    first, *others = paths
    size = image_size(first, cure)
    for path in others:
        if (other := image_size(path, cure)) != size:
            raise LogError(f"{path} is {other[0]}×{other[1]}, but {first.name} is {size[0]}×{size[1]}. {cure}")
    return size


def any_case(path: Path) -> Path | None:
    """The file if it is there, with its extension in either case."""
    stem, extension = os.path.splitext(path)
    spellings = (stem + ending for ending in (extension, extension.lower(), extension.upper()))
    return next(map(Path, filter(os.path.isfile, spellings)), None)


def numbered_files(folder: Path, suffix: str) -> dict[int, Path]:
    """The files named by a number and the suffix, in either case, by that number. Any other file is a stray."""
    names = ((path.name.lower(), path) for path in folder.glob("*"))
    stems = ((name.removesuffix(suffix), path) for name, path in names if name.endswith(suffix))
    files = dict(sorted((int(stem), path) for stem, path in stems if stem.isdecimal()))
    check_frames(folder, len(files))
    return files


def frame_files(folder: Path, suffix: str) -> dict[int, Path]:
    """A sensor's files by the frame numbers that name them, with a warning if some are lacking."""
    files = numbered_files(folder, suffix)
    report_gaps(folder, suffix, files)
    return files


def report_gaps(folder: Path, suffix: str, frames: Collection[int]) -> None:
    """Warns of lacking frames. Some published drives lack a few, so a gap is not refused."""
    if not frames:
        warnings.warn(f"{folder} has no {suffix} files; that sensor is left out.", stacklevel=2)
    elif lacking := max(frames) - min(frames) + 1 - len(frames):
        first = min(frame + 1 for frame in frames if frame + 1 not in frames)
        warnings.warn(f"{folder} lacks {lacking} frame(s), from frame {first}; they are left out.", stacklevel=2)


def _tail(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        file.seek(-count, os.SEEK_END)
        return file.read()
