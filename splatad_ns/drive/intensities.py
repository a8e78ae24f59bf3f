"""Which of a cloud's columns holds its intensities, and which value of them counts as 1."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Float64

CALIBRATED = ("reflectivity", "reflectance")
"""These do not fall with range. Beside them, `intensity` is a count of photons, or is left at 0."""
PLAIN = ("intensity", "i", "scalar_intensity", "signal")


def intensity_column(columns: Mapping[str, Float64[np.ndarray, " N"]], plain_first: bool = False) -> str | None:
    """The name of the first known column that varies and is not in decibels, if there is one. One of only 0 and 1 is
    rounding noise."""
    names = (*PLAIN, *CALIBRATED) if plain_first else (*CALIBRATED, *PLAIN)
    present = ((name, columns[name]) for name in names if len(columns.get(name, ())))
    varied = ((name, values) for name, values in present if np.ptp(values) > 0 and not np.isin(values, (0, 1)).all())
    return next((name for name, values in varied if np.median(values) >= 0), None)


def intensity_scale(values: Float64[np.ndarray, " N"]) -> float:
    """The value that counts as 1: 1 or 255 if the bulk fits. Retroreflectors may lie far above it."""
    bulk, bright = np.quantile(values, [0.95, 0.99]).tolist()
    if bulk <= 1.5:
        return 1.0
    if bulk >= 8 and bright <= 1.5 * 255:
        return 255.0
    return float(f"{min(bright, 3 * bulk):.2g}")
