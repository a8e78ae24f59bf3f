"""A bag's files: opens them, says why one cannot be, and fetches messages one at a time."""

import math
import struct
import threading
import weakref
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.rosbag2.storage_mcap import McapReader

from splatad_ns.drive.files import reading
from splatad_ns.drive.log import LogError
from splatad_ns.formats.ros_types import TYPES

NANOSECONDS = 10**9
LONGEST_PAUSE = 2 * NANOSECONDS
"""Between two files of one recording."""
LARGEST_UNINDEXED = 64 * 2**20
"""Bytes of an MCAP file without chunks, in which each message is found by reading all that come before it."""
DAMAGED = "Copy the bag again, or leave the damaged part out with --start and --end."
REPAIRS = {
    ".bag": "If its recording was cut off, run `rosbag reindex` on it.",
    ".mcap": "If its recording was cut off, run `mcap recover` on it.",
    ".db3": "If its recording was cut off, mend it with sqlite3's `.recover`, then run `ros2 bag reindex`.",
}
CUT_OFF = ("end magic", "not indexed", "index looks damaged", "malformed")
"""How rosbags and SQLite say that a file lacks its end."""

Message = Any


class Storage:
    """One recording, in one file or several. Threads may share it.

    Args:
        path: What the user named.
        files: The files, or the one ROS 2 folder, to open.
        window: The seconds into the recording that are wanted, each `None` for its end.
    """

    def __init__(self, path: Path, files: Sequence[Path], window: tuple[float | None, float | None]) -> None:
        self._arguments = path, files, window
        self.path = files[0] if len(files) == 1 else path
        self._reader, self._lock = _opened(self.path, files), threading.Lock()
        weakref.finalize(self, self._reader.close)
        _check_one_recording(path, files, self._reader)
        _check_indexed(self._reader)
        self.types: dict[str, str] = {c.topic: c.msgtype for c in self._reader.connections if c.msgcount}
        """By topic, of those that have messages."""
        if not self.types:
            raise LogError(f"{self.path} has no messages. Give a bag into which something was recorded.")
        self.window = self._checked_window(*window)
        """The receive times that are wanted, in nanoseconds."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens the files again."""
        return Storage, self._arguments

    @property
    def name(self) -> str:
        return self.path.resolve().name if self.path.is_dir() else self.path.stem

    def messages(
        self, topics: Collection[str], start: int | None = None, stop: int | None = None
    ) -> Iterator[tuple[str, int, Message]]:
        """The topic, receive time and content of each message, in the order in which they were received. The content
        is `None` if it does not fit its type."""
        connections = [c for c in self._reader.connections if c.topic in topics and c.msgtype == self.types[c.topic]]
        if connections:  # to rosbags, none are all
            with reading(self.path, DAMAGED), closing(self._reader.messages(connections, start, stop)) as found:
                for connection, received, raw in found:
                    yield connection.topic, received, self._decoded(raw, connection.msgtype)

    def fetch(self, topic: str, received: int, stamp: int) -> Message:
        """The message that was received at that time, and has that stamp."""
        with self._lock:
            found = [message for *_, message in self.messages([topic], received, received + 1)]
        if not (found := [message for message in found if message and stamp_of(message) == stamp]):
            raise LogError(f"{self.path} has changed since it was opened. Run the command again.")
        return found[0]

    def seconds_in(self, received: int) -> float:
        """A receive time as --start and --end count it."""
        return (received - self._reader.start_time) / NANOSECONDS

    def _decoded(self, raw: bytes, kind: str) -> Message | None:
        """Bags of ROS 2 Humble and before hold no definitions, and theirs may be older than ours."""
        try:
            return self._reader.deserialize(raw, kind)
        except (AnyReaderError, KeyError, ValueError, IndexError, struct.error):
            return None

    def _checked_window(self, start: float | None, end: float | None) -> tuple[int, int]:
        first, duration = self._reader.start_time, self._reader.duration / NANOSECONDS
        start, end = start or 0.0, math.inf if end is None else end
        if not 0 <= start < min(end, duration):
            raise LogError(
                f"{self.path} lasts {duration:.1f} s. Give --start before --end, in seconds from its beginning."
            )
        return first + round(start * NANOSECONDS), first + round(min(end, duration) * NANOSECONDS) + 1


def stamp_of(message: Message) -> int:
    """A header's stamp in nanoseconds."""
    return message.header.stamp.sec * NANOSECONDS + message.header.stamp.nanosec


def frame_name(frame_id: str) -> str:
    """ROS 1 allows a leading slash."""
    return frame_id.lstrip("/")


def _opened(path: Path, files: Sequence[Path]) -> AnyReader:
    """`path` names the files together."""
    stored = [each for file in files for each in (sorted(file.iterdir()) if file.is_dir() else [file])]
    for file in stored:
        if file.name.endswith(".bag.active"):
            raise LogError(f"{file} was never closed. Run `rosbag reindex` on it, and rename it to end in .bag.")
        if file.suffix == ".db3" and any(sign in str(file) for sign in "?#%"):  # rosbags takes the path for a URI
            raise LogError(f"{file} cannot be opened while its path has ?, # or % in it. Rename it, or link to it.")
        if file.suffix == ".zstd" and file in files:
            raise LogError(f"{file} is compressed whole. Give its folder, or run `unzstd` on it.")
    if len({file.suffix == ".bag" for file in files}) > 1:
        raise _several(path, files)
    try:
        reader = AnyReader(list(files), default_typestore=TYPES)
        reader.open()
    except Exception as error:  # on a damaged file, rosbags and SQLite fail in any way at all
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        repair = next((REPAIRS[file.suffix] for file in stored if file.suffix in REPAIRS), "")
        if any(words in cause for words in CUT_OFF):
            cause = f"its end is missing or damaged ({cause})"
        elif "not ros2" in cause:
            cause, repair = "its messages are not those of ROS 2", "Convert it to a ROS 2 bag, or to a drive.json."
        raise LogError(f"{path} cannot be read: {cause}. {repair} Otherwise copy it again.") from error
    return reader


def _check_one_recording(path: Path, files: Sequence[Path], reader: AnyReader) -> None:
    """The parts of a split bag follow one another, and those of several recorders overlap."""
    spans = sorted((part.start_time, part.end_time) for part in reader.readers if part.message_count)
    reached = 0
    for (_, end), (start, _) in pairwise(spans):
        if start > (reached := max(reached, end)) + LONGEST_PAUSE:
            raise _several(path, files)


def _several(path: Path, files: Sequence[Path]) -> LogError:
    names = ", ".join(file.name for file in files)
    return LogError(f"{path} holds several recordings. Give one's file, or choose with --sequence from {names}.")


def _check_indexed(reader: AnyReader) -> None:
    owners = {connection.owner for connection in reader.connections}
    for part in (part for owner in owners for part in getattr(owner, "storages", [owner])):
        if isinstance(part, McapReader) and not part.chunks and part.path.stat().st_size > LARGEST_UNINDEXED:
            raise LogError(
                f"{part.path} has no index, as with the preset fastwrite, so its messages cannot be looked up. "
                "Run `mcap compress` or `ros2 bag convert` on it."
            )
