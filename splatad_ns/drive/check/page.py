"""A check as one HTML file that needs no other."""

from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from splatad_ns.drive.check import tables
from splatad_ns.drive.check.overlays import overlay, plan_view
from splatad_ns.drive.check.summary import Check
from splatad_ns.drive.log import SweepCapture
from splatad_ns.drive.selection import spread
from splatad_ns.formats.table import render_page

IMAGES_PER_CAMERA = 2


def pictures(check: Check) -> list[tuple[str, Image.Image]]:
    """Captioned overlays on the images nearest in time to the sweeps that the check loaded, and a plan view."""
    log, shown = check.log, []
    samples = [lidar.sample for lidar in check.lidars.values()]
    for camera in log.cameras:
        own = [image for image in log.images if image.sensor is camera]
        times = spread([s.time for s in samples[0]] if samples else [image.time for image in own], IMAGES_PER_CAMERA)
        for image in dict.fromkeys(min(own, key=lambda image: abs(image.time - time)) for time in times):
            sweeps = [min(sample, key=lambda sweep: abs(sweep.time - image.time)) for sample in samples]
            shown.append((f"{camera.name}, frame {image.frame}", overlay(image, sweeps, log, check.actors)))
    every_sweep = [sweep for sample in samples for sweep in sample]
    return [*shown, ("From above, with the vehicle's path in green", plan_view(every_sweep, log, check.actors))]


def page(check: Check) -> str:
    """The check's findings, tables and pictures in HTML."""
    figures = check.as_json()
    return render_page(
        __package__,
        f"Check of {check.log.name}",
        check=figures,
        headline=tables.headline(figures),
        verdict=tables.verdict(figures),
        tables=tables.tables(figures),
        beams=tables.beams(figures),
        plots=[(each.name, beam_plot(spread(lidar.sample, 1)[0])) for each, lidar in check.lidars.items()],
        pictures=pictures(check),
    )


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
    if capture.sensor.listed and len(azimuths):
        axes.set_xlim(azimuths.max() + 1, azimuths.min() - 1)
    (canvas := FigureCanvasAgg(figure)).draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
