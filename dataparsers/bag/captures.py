"""A sensor's messages as the captures of a drive, each fetched when it is asked for."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

import numpy as np
from PIL import Image

from splatad_ns.dataparsers.bag import clouds, images
from splatad_ns.dataparsers.bag.clocks import Times
from splatad_ns.dataparsers.bag.storage import Message, Storage
from splatad_ns.dataparsers.bag.survey import Record, Stream
from splatad_ns.drive.drive_json.writer import Json
from splatad_ns.drive.files import reading
from splatad_ns.drive.limits import check_frames, check_points
from splatad_ns.drive.selection import spread
from splatad_ns.formats.point_clouds import Columns

PARTIAL = 0.7
"""A driver's first and last sweep are cut short if they have less than this share of their neighbour's points."""
SAMPLED = 5


@dataclass(frozen=True, eq=False)
class StoredMessage:
    """A `Stored` in a bag."""

    storage: Storage
    stream: Stream
    record: Record
    unit: int | None
    """Of its topic: what `images.bits_of` or `clouds.ticks_of` gives."""

    def __str__(self) -> str:
        return f"{self.storage.path}: {self.stream.topic} at {self.storage.seconds_in(self.record.received):.2f} s"

    def image_size(self, cure: str) -> tuple[int, int]:
        """The survey has found the image to be whole."""
        width, height = self.record.size
        return width, height

    def open_image(self) -> Image.Image:
        """See `Stored`."""
        return images.picture_of(self.message(), self.stream.kind, self.unit or 8)

    def read_cloud(self, columns: Sequence[str] | None) -> Columns:
        """See `Stored`."""
        check_points(str(self), self.record.size[0])
        return clouds.columns_of(self.message(), self.unit)

    def message(self) -> Message:
        """Reads it from the bag."""
        return self.storage.fetch(self.stream.topic, self.record.received, self.record.stamp)


def captures_of(storage: Storage, stream: Stream, times: Times) -> tuple[list[Json], dict[str, StoredMessage]]:
    """A sensor's images or sweeps as drive.json lists them, and the messages that their `file` names. `times` are those
    of its records, with corrected stamps."""
    check_frames(f"{storage.path}: {stream.topic}", len(times))
    stamps, places = np.unique(times[:, 1], return_index=True)
    if not stream.is_camera:
        whole = _are_whole([stream.records[place].size[0] for place in places])
        stamps, places = stamps[whole], places[whole]
    _report_losses(stream, len(stream.records) - len(places))
    records = [stream.records[place] for place in places]
    unit = _unit(storage, stream, records)

    # A message that was lost on its way to the recorder keeps its number.
    steps = np.diff(stamps)
    steps = np.maximum(np.floor(steps / median_low(steps) + 0.25), 1) if len(steps) else steps
    numbers = np.append(0, steps.cumsum()).astype(int).tolist()
    names = [f"{stream.topic}[{place}]" for place in places]
    entries = [{"file": n, "time": t, "frame": f} for n, t, f in zip(names, stamps.tolist(), numbers, strict=True)]
    return entries, {n: StoredMessage(storage, stream, record, unit) for n, record in zip(names, records, strict=True)}


def _are_whole(counts: Sequence[int]) -> np.ndarray:
    whole = np.array(counts) > 0
    if len(counts) > 2:
        whole[0] &= counts[0] > PARTIAL * counts[1]
        whole[-1] &= counts[-1] > PARTIAL * counts[-2]
    return whole


def _report_losses(stream: Stream, spare: int) -> None:
    if stream.damaged:
        message = f"{len(stream.damaged)} message(s) of {stream.topic} are damaged and left out, the first"
        warnings.warn(f"{message} {stream.damaged[0].rstrip('.')}.", stacklevel=2)
    if spare:
        cause = "repeat a stamp" if stream.is_camera else "repeat a stamp or are no whole sweep"
        warnings.warn(f"{spare} message(s) of {stream.topic} {cause}, and are left out.", stacklevel=2)


def _unit(storage: Storage, stream: Stream, records: Sequence[Record]) -> int | None:
    """The last cloud has the stamp that is least like an offset."""
    sample = [StoredMessage(storage, stream, each, None) for each in spread(records, SAMPLED)]
    with reading(sample[-1], "Leave that topic out with --topics."):
        if stream.is_camera:
            return max(images.bits_of(each.message(), stream.kind) for each in sample)
        check_points(str(sample[-1]), sample[-1].record.size[0])
        return clouds.ticks_of(sample[-1].message())
