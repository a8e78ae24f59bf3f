"""Where world points fall in an image."""

import numpy as np
from jaxtyping import Float

from splatad_ns.drive.log import DriveLog, ImageCapture
from splatad_ns.drive.motion import to_child


def pixels_of(
    points: Float[np.ndarray, "N 3"], image: ImageCapture, log: DriveLog
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """Which world points fall in the image's usable part, and the rows and columns of those."""
    camera = image.sensor
    x, y, z = to_child(log.world_from_sensor(image), points).T
    u, v = camera.fx * x / np.maximum(z, 1e-3) + camera.cx, camera.fy * y / np.maximum(z, 1e-3) + camera.cy
    seen = (z > 0) & (u >= 0) & (u < camera.width) & (v >= 0) & (v < camera.height)
    if image.mask is not None:
        seen[seen] = image.mask[v[seen].astype(int), u[seen].astype(int)]
    return seen, (v[seen].astype(int), u[seen].astype(int))
