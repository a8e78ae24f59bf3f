"""Scores edits to a run of `make demo` against ray-cast truth, and draws the README's pictures from it."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scored_edits import Edit, edits, score_edits

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.selection import split
from splatad_ns.evaluation import pictures
from splatad_ns.evaluation.scoring import score
from splatad_ns.formats.table import Table
from splatad_ns.simulation import Simulator

SHOWN_FRAME, SHOWN_TIME = 11, 1.1
COLUMNS = {
    "psnr": ("PSNR, dB", 2),
    "f_score": ("F-score", 3),
    "chamfer_distance": ("Chamfer distance, m²", 3),
    "range_error": ("Range error of the changed rays, m", 3),
}


def column(edit: Edit) -> Image.Image:
    """An edit's name, its image and its sweep from above."""
    rgb, sweep = edit.rendered(SHOWN_TIME)
    caption = Image.new("RGB", (rgb.shape[1] + pictures.GAP, pictures.CAPTION_HEIGHT), pictures.PAPER)
    ImageDraw.Draw(caption).text((4, 3), edit.name, pictures.INK, ImageFont.load_default(14))
    return pictures.stack([caption, *map(Image.fromarray, (rgb, pictures.plan_view(sweep, edit.lidar, rgb.shape[1])))])


def main() -> None:
    """Writes the two pictures, and prints the edits' scores."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("folder", type=Path, help="gets demo.jpg and edits.jpg")
    options, drive = parser.parse_args(), Demo().drive()
    simulator, (_, held_out) = Simulator.load(options.run), split(drive.log())

    shown = [c for c in held_out.captures if c.frame == SHOWN_FRAME and c.sensor.name in ("front", "top")]
    sheet = pictures.stack([pictures.picture(c, score(simulator.scene, c), 480) for c in shown])
    sheet.save(options.folder / "demo.jpg", quality=88)
    columns = [np.array(column(edit)) for edit in edits(simulator, drive)]
    Image.fromarray(np.hstack(columns[:4])).save(options.folder / "edits.jpg", quality=88)

    rows = []
    for name, scores in score_edits(simulator, drive, [sweep.time for sweep in held_out.sweeps]).items():
        cells = (" → ".join(f"{x:.{digits}f}" for x in scores.get(key, ())) for key, (_, digits) in COLUMNS.items())
        rows.append([name, *cells])
    print(Table("Edits", ["Edit", *(heading for heading, _ in COLUMNS.values())], rows).markdown())


if __name__ == "__main__":
    main()
