"""A check as one HTML file that needs no other."""

import base64
import io
from importlib.resources import files

import jinja2
from PIL import Image

from splatad_ns.drive.check import tables
from splatad_ns.drive.check.beam_plot import beam_plot
from splatad_ns.drive.check.overlays import overlay, plan_view
from splatad_ns.drive.check.summary import Check
from splatad_ns.drive.selection import spread

IMAGES_PER_CAMERA = 2


def pictures(check: Check) -> list[tuple[str, Image.Image]]:
    """With their captions. The images are those nearest in time to sweeps that the check has loaded."""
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
    figures = check.as_json()
    return fill(
        __package__,
        check=figures,
        headline=tables.headline(figures),
        verdict=tables.verdict(figures),
        tables=tables.tables(figures),
        plots=[(each.name, embedded(beam_plot(spread(lidar.sample, 1)[0]))) for each, lidar in check.lidars.items()],
        pictures=[(caption, embedded(picture)) for caption, picture in pictures(check)],
    )


def fill(package: str, **values: object) -> str:
    """A package's page.html, which can use what shared.html defines. Every value is escaped."""
    parts = files(__package__).joinpath("shared.html"), files(package).joinpath("page.html")
    return jinja2.Template("".join(part.read_text("utf8") for part in parts), autoescape=True).render(values).lstrip()


def embedded(picture: Image.Image) -> str:
    picture.save(buffer := io.BytesIO(), "JPEG", quality=88, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
