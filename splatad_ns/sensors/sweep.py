"""One scan of a lidar, as the rays that it fired."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float32, Int16, Integer


@dataclass(frozen=True, eq=False)
class Sweep:
    """Returned and dropped rays, each in the frame that the lidar had when it fired that ray."""

    azimuths: Float32[np.ndarray, " R"]
    elevations: Float32[np.ndarray, " R"]
    """As seen from the ray's own origin."""
    heights: Float32[np.ndarray, " R"]
    """The ray leaves from (0, 0, height)."""
    times: Float32[np.ndarray, " R"]
    """Seconds after the capture's time."""
    rings: Int16[np.ndarray, " R"]
    ranges: Float32[np.ndarray, " R"]
    """Metres from the ray's origin; 0 for a dropped ray."""
    intensities: Float32[np.ndarray, " R"]
    """From 0 to 1; 0 for a dropped ray."""

    @staticmethod
    def unanswered(
        azimuths: np.ndarray, elevations: np.ndarray, heights: np.ndarray, times: np.ndarray, rings: np.ndarray
    ) -> "Sweep":
        """Rays that have been fired and have not returned."""
        rays = np.stack([azimuths, elevations, heights, times], dtype=np.float32)
        return Sweep(*rays, rings.astype(np.int16), *np.zeros_like(rays[:2]))  # type: ignore[call-arg]

    @property
    def returned(self) -> Bool[np.ndarray, " R"]:
        """Which rays came back."""
        return self.ranges > 0

    def directions(self) -> Float32[np.ndarray, "R 3"]:
        """The unit vector along each ray."""
        flat = np.cos(self.elevations)
        return np.stack([flat * np.cos(self.azimuths), flat * np.sin(self.azimuths), np.sin(self.elevations)], axis=-1)

    def points(self) -> Float32[np.ndarray, "R 3"]:
        """Where each ray ends, without motion compensation (deskewing)."""
        flat = self.ranges * np.cos(self.elevations)
        up = self.ranges * np.sin(self.elevations) + self.heights
        return np.stack([flat * np.cos(self.azimuths), flat * np.sin(self.azimuths), up], axis=-1)

    def take(self, rays: Bool[np.ndarray, " R"] | Integer[np.ndarray, " N"]) -> "Sweep":
        """Some of the rays, or the rays in another order."""
        return Sweep(**{name: values[rays] for name, values in vars(self).items()})
