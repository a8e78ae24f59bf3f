"""Where on Earth a terrain lies."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from splatad_ns.errors import TerrainError

if TYPE_CHECKING:
    from pyproj import CRS, Transformer

LOCAL = "local"
"""Stands for coordinates that are metres in no known place."""


@dataclass(frozen=True)
class MapFrame:
    """A terrain's x runs east and its y north, in true metres from its middle. Its z is the scan's height."""

    crs: str | None
    """As WKT: a transverse Mercator projection about the middle. `None` if the scan was local."""
    middle: tuple[float, float]
    """Longitude and latitude in degrees, or the x and y of a local scan."""

    def transformer_from(self, source: "CRS | str") -> "Transformer":
        """The conversion from another projection into this frame. It takes easting or longitude first."""
        from pyproj import Transformer
        from pyproj.exceptions import ProjError

        if self.crs is None:
            raise TerrainError("The terrain was built with --crs local, so it has no place on Earth.")
        try:
            return Transformer.from_crs(source, self.crs, always_xy=True)
        except ProjError as error:
            raise TerrainError(f"Coordinates cannot be converted to the terrain's projection ({error}).") from error


def crs_named(name: str, option: str) -> "CRS":
    """The projection that a user named. `option` is the flag or the key to blame if it is unknown."""
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        return CRS.from_user_input(name.strip())
    except CRSError as error:
        raise TerrainError(f"{option} '{name}' is no known projection. Give a code such as EPSG:2154.") from error
