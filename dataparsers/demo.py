"""The built-in drive, which needs no files."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from splatad_ns.drive.builtin import BuiltinDrive, generate
from splatad_ns.drive.builtin.rig import MAX_CAMERAS
from splatad_ns.drive.log import DriveLog, LogError

_WHOLE_NUMBERS = {
    "seed": (0, math.inf),
    "frames": (1, 100_000),
    "width": (1, 8192),
    "height": (1, 8192),
    "cameras": (0, MAX_CAMERAS),
    "beams": (1, 256),
    "columns": (1, 8192),
}
_SWITCHES = ("harsh", "fisheye")
_TOP_SPEED = 60.0


@dataclass
class Demo:
    """A synthetic street with traffic, generated from a seed and ray cast on demand."""

    data: Path | None = None
    """Not used: the built-in drive reads no files."""
    seed: int = 0
    """Decides the buildings, trees and cars, and the lidar's noise."""
    frames: int = 20
    """Captures per sensor, ten to a second."""
    speed: float = 9.0
    """The ego vehicle's speed in metres per second."""
    width: int = 320
    """Image width in pixels."""
    height: int = 180
    """Image height in pixels."""
    cameras: int = 3
    """How many cameras, in the order front, front left, front right, back left, back right, back."""
    beams: int = 32
    """The lidar's rings."""
    columns: int = 900
    """The lidar's firings per ring and revolution."""
    harsh: bool = False
    """Add a clipped white sky, trees above the lidar's reach, drifting exposure and white balance, and sun flare."""
    fisheye: bool = False
    """Add a camera that looks ahead through a 190° fisheye."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A run whose config.yml lacks one of the switches was trained without it."""
        vars(self).update(dict.fromkeys(_SWITCHES, False) | state)

    @staticmethod
    def recognises(path: Path) -> bool:
        """Never, since no folder holds the built-in drive."""
        return False

    def read(self) -> DriveLog:
        """The log that the rig records. Its images and sweeps are ray cast when they are loaded."""
        return self.drive().log()

    def drive(self) -> BuiltinDrive:
        """The world and rig behind the log, from which ground truth can be cast at any pose."""
        if self.data is not None:
            raise LogError(
                f"{self.data}: the built-in drive reads no files. Leave out --data, or choose that dataset's parser."
            )
        for name, (least, most) in _WHOLE_NUMBERS.items():
            value = getattr(self, name)
            if not isinstance(value, Integral) or not least <= int(value) <= most:
                allowed = f"from {least} to {most}" if math.isfinite(most) else f"of at least {least}"
                raise LogError(f"The built-in drive's --{name} is {value!r}. Give a whole number {allowed}.")
        if not isinstance(self.speed, Real) or not 0 <= self.speed <= _TOP_SPEED:
            raise LogError(f"The built-in drive's --speed is {self.speed!r}. Give 0 to {_TOP_SPEED:g} m/s.")
        for name in _SWITCHES:
            if not isinstance(value := getattr(self, name), bool):
                raise LogError(f"The built-in drive's --{name} is {value!r}. Give True or False.")
        return generate(speed=self.speed, **{name: getattr(self, name) for name in (*_WHOLE_NUMBERS, *_SWITCHES)})
