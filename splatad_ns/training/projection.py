"""Where world points fall in an image."""

import numpy as np
from jaxtyping import Float

from splatad_ns.drive.log import DriveLog, ImageCapture
from splatad_ns.geometry import to_child


def pixels_of(
    points: Float[np.ndarray, "N 3"], image: ImageCapture, log: DriveLog
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """Which world points fall in the image's usable part, and the rows and columns of those."""
    u, v, seen = image.sensor.project(to_child(log.world_from_sensor(image), points))
    if image.mask is not None:
        seen[seen] = image.mask[v[seen].astype(int), u[seen].astype(int)]
    return seen, (v[seen].astype(int), u[seen].astype(int))
