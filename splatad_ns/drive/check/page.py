"""A check as one HTML file that needs no other."""

from PIL import Image

from splatad_ns.drive.check import tables
from splatad_ns.drive.check.beam_plot import beam_plot
from splatad_ns.drive.check.overlays import overlay, plan_view
from splatad_ns.drive.check.summary import Check
from splatad_ns.drive.selection import spread
from splatad_ns.formats.page import render_page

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
