"""An evaluation as tables, and as one HTML file with pictures."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from PIL import Image

from splatad_ns.drive.log import ImageCapture
from splatad_ns.evaluation import pictures
from splatad_ns.evaluation.extrapolation import rendered
from splatad_ns.evaluation.report import Json, middles
from splatad_ns.evaluation.scoring import Capture, Scenes, score
from splatad_ns.formats.table import Table, render_page
from splatad_ns.simulation import Simulator

WORST, WIDTH = 3, 597
PROTOCOLS = {
    "novel_view": "Novel views, on the held-out frames",
    "reconstruction": "Reconstruction, on the training frames",
    "validation": "Validation, on frames set aside from the training frames",
    "left_out": "Sensors and rings that were left out of training",
}
HEADINGS = {
    "psnr": "PSNR",
    "ssim": "SSIM",
    "lpips": "LPIPS",
    "depth_median_l2": "Range, m²",
    "intensity_rmse": "Intensity",
    "ray_drop_accuracy": "Drops",
    "chamfer_distance": "Chamfer, m²",
    "phantom_returns": "Phantoms",
    "returned_share": "Returned",
}


def tables(results: Json) -> Iterator[Table]:
    """A table for each protocol, and one of the Fréchet distances."""
    for name, scores in results["protocols"].items():
        rows = [("All", scores["all"]), *scores["sensors"].items(), ("Actors", scores["actors"])]
        rows += [(f"Actors: {label}", means) for label, means in scores["labels"].items()]
        keys = [key for key in HEADINGS if any(key in means for _, means in rows)]
        cells = [[row, *(f"{means[key]:#.4g}" if key in means else "" for key in keys)] for row, means in rows if means]
        yield Table(PROTOCOLS[name], ["", *(HEADINGS[key] for key in keys)], cells)
    if (found := results["extrapolation"]) and found["distances"]:
        cells = [[name, f"{distance:.1f}"] for name, distance in found["distances"].items()]
        yield Table(f"Extrapolation, on {found['images']} images", ["Setting", "Fréchet distance"], cells)


def page(results: Json, scene: Scenes, captures: Sequence[Capture], edited: Mapping[str, Sequence[Simulator]]) -> str:
    """The tables in HTML, with pictures of the first protocol's captures and of the `edited` views."""
    by_name = {(capture.sensor.name, capture.frame): capture for capture in captures}
    rows = {by_name[row["sensor"], row["frame"]]: row for row in next(iter(results["protocols"].values()))["captures"]}

    def figure(capture: Capture) -> tuple[str, list[Image.Image]]:
        scored, row = score(scene, capture), rows[capture]
        figures = ", ".join(f"{heading} {row[key]:#.4g}" for key, heading in HEADINGS.items() if key in row)
        shown = [pictures.picture(capture, scored, WIDTH), pictures.error_map(capture, scored, WIDTH)]
        return f"{row['sensor']}, frame {row['frame']}: {figures}", shown

    def worst(key: str, sign: int) -> list[Capture]:
        return sorted((each for each in rows if key in rows[each]), key=lambda each: sign * rows[each][key])[:WORST]

    chosen = {
        "Each sensor's middle frame": (typical := middles(list(rows))),
        "The worst images": worst("psnr", 1),
        "The worst sweeps": worst("chamfer_distance", -1),
    }
    sections = {title: [figure(capture) for capture in each] for title, each in chosen.items()}
    if isinstance(image := typical[0], ImageCapture):
        sections["Off the recorded path"] = [
            (name, [Image.fromarray(np.hstack([rendered(each, image) for each in simulators]))])
            for name, simulators in edited.items()
        ]
    title = f"Evaluation of {results['name']}"
    return render_page(__package__, title, notes=results["notes"], tables=tables(results), sections=sections)
