"""A sweep's elevations against its azimuths. Read rightly, each ring is one level line."""

from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from splatad_ns.drive.log import SweepCapture


def beam_plot(capture: SweepCapture) -> Image.Image:
    """Plots a sweep's rays, with neighbouring rings in different colours and dropped rays in grey."""
    sweep, figure = capture.load(), Figure(figsize=(12, 7), dpi=100, layout="constrained")
    axes, returned = figure.subplots(), sweep.returned
    azimuths, elevations = np.degrees(sweep.azimuths), np.degrees(sweep.elevations)
    ranks = np.argsort(np.argsort(capture.sensor.elevations))[sweep.rings]
    dots: dict[str, Any] = {"linestyle": "", "marker": ".", "markersize": 1.5, "markeredgewidth": 0}
    axes.plot(azimuths[~returned], elevations[~returned], color="0.8", **dots)
    for rank, colour in enumerate(("tab:blue", "tab:orange", "tab:green", "tab:purple")):
        own = returned & (ranks % 4 == rank)
        axes.plot(azimuths[own], elevations[own], color=colour, **dots)
    axes.set(xlim=(180, -180), xticks=range(-180, 181, 45), xlabel="Azimuth, degrees", ylabel="Elevation, degrees")
    (canvas := FigureCanvasAgg(figure)).draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
