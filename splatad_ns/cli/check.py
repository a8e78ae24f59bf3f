"""`splatad check`."""

import json as json_library
from pathlib import Path
from urllib.parse import quote

from splatad_ns.cli.terminal import collected_warnings, note, progress, say, show_table
from splatad_ns.drive.check import tables
from splatad_ns.drive.check.page import page
from splatad_ns.drive.check.summary import Check
from splatad_ns.drive.drive_json import FILE_NAME
from splatad_ns.drive.drive_json.writer import check_empty, write_drive
from splatad_ns.drive.log import DriveLog, LogError
from splatad_ns.drive.parser import recognise, with_options
from splatad_ns.drive.segments import advice
from splatad_ns.drive.selection import downscale, select, split
from splatad_ns.formats.outputs import claim_folder
from splatad_ns.training.budget import CAP, budget
from splatad_ns.training.presets import preset


def check(
    path: Path,
    /,
    sequence: str | None = None,
    sensors: tuple[str, ...] | None = None,
    first_frame: int | None = None,
    last_frame: int | None = None,
    downscale_factor: int = 1,
    report: Path | None = None,
    json: Path | None = None,
    export: Path | None = None,
    topics: tuple[str, ...] | None = None,
    rig: Path | None = None,
    start: float | None = None,
    end: float | None = None,
    lidar_odometry: bool = False,
) -> None:
    """Say what a log holds, and whether it will train well.

    Args:
        path: The folder of a drive or of a dataset, a bag, or a drive.json.
        sequence: Which sequence, if there are several.
        sensors: The names of the cameras and lidars to use. By default, all.
        first_frame: The first frame to use.
        last_frame: The last frame to use.
        downscale_factor: Shrink the images by this whole factor.
        report: Where the HTML report goes. By default, outputs/check/NAME.html.
        json: Also write the figures and the warnings to this file, for programs.
        export: Also write the log into this new folder, as a drive.json with its images and point clouds.
        topics: Of a bag: those of the sensors, the poses and the boxes. By default they are found by their types.
        rig: Of a bag: a YAML file with the mountings and lenses that it lacks. By default, any rig.yaml beside it.
        start: Seconds into a bag at which to begin.
        end: Seconds into a bag at which to stop.
        lidar_odometry: Take a bag's poses from its lidar even if it has some.
    """
    if export:
        check_empty(export)
    for output in filter(None, (report, json)):
        if output.name.lower() == FILE_NAME or output.resolve() == path.resolve():
            raise LogError(f"{output} is a drive's own file. Give the report another name.")
    options = {"topics": topics, "rig": rig, "start": start, "end": end, "lidar_odometry": lidar_odometry or None}
    with collected_warnings() as notes:
        log = select(with_options(recognise(path, sequence), **options).read(), sensors, first_frame, last_frame)
    too_long = advice(log, path)
    result = Check.of(downscale(log, downscale_factor), [*notes, too_long] if too_long else notes)

    figures = result.as_json() | {"training": _plans(result.log)}
    say(tables.headline(figures), "bold")
    for table in tables.tables(figures):
        show_table(*table)
    for plan in figures["training"]:
        say(
            "{method} would take {steps:,} steps on {captures} captures, with up to {gaussians:,} Gaussians.".format(
                **plan
            )
        )
    note(*result.notes)
    for finding in result.findings:
        say(f"Warning: {finding.message}", "red")
    say(tables.verdict(figures), "bold red" if result.findings else "bold green")

    if export:
        with claim_folder(export):
            written = write_drive(result.log, export, progress("Exporting"))
        say(f"Exported: {written}")
    if json:
        _write(json, json_library.dumps(figures, indent=2) + "\n")
    report = report or Path("outputs", "check", f"{quote(log.name, safe='')[:200]}.html")
    _write(report, page(result))
    say(f"Report: {report}")


def _plans(log: DriveLog) -> list[dict[str, str | int]]:
    """What each method would do by default."""
    training, plans = split(log)[0], list[dict[str, str | int]]()
    for method, start in (("splatad-small", preset("small")), ("splatad", preset("default"))):
        sizes = budget(training, start)
        plans.append(
            {"method": method, "steps": sizes["steps"], "captures": len(training.captures), "gaussians": sizes[CAP]}
        )
    return plans


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf8")
