"""A `drive.json` as a `DriveLog`."""

import warnings
from dataclasses import replace
from pathlib import Path

from splatad_ns.drive.body.search import FEWEST_IMAGES, SPACING
from splatad_ns.drive.drive_json.document import Document
from splatad_ns.drive.drive_json.images import camera_offsets, read_images
from splatad_ns.drive.drive_json.poses import measure_poses
from splatad_ns.drive.drive_json.sweeps import read_sweeps, with_dated_boxes
from splatad_ns.drive.log import Capture, DriveLog, LogError, Track
from splatad_ns.drive.trajectory import within_poses


def read_drive(path: Path) -> DriveLog:
    """The log that a drive.json describes. Every file is checked, and a bad one raises `LogError`."""
    return read_document(Document.open(path))


def read_document(document: Document) -> DriveLog:
    """The log of a drive that is described in the terms of drive.json, with what that leaves out measured."""
    path, drive = document.path, document.drive
    given = document.ego()
    ego, measured = (given, {}) if given else measure_poses(document)
    captures: list[Capture] = []
    body_found = {}
    for entry in drive.cameras:
        images, body_found[entry.name] = read_images(document, entry, ego)
        captures += images
    lidars = [lidar for entry in drive.lidars if (lidar := read_sweeps(document, entry, ego))]
    captures += [sweep for lidar in lidars for sweep in lidar.sweeps]
    if not captures:
        raise LogError(f"{path} names no image and no sweep that is there. Give their paths from its own folder.")
    tracks = [
        Track(each.id, each.label, each.size, document.trajectory(each.poses, f"track {each.id}'s"), each.deformable)
        for each in drive.tracks
    ]
    log = DriveLog.of(drive.name or path.resolve().parent.name, ego, captures, tracks, document.origin)
    values = {lidar.sweeps[0].sensor.name: lidar.values for lidar in lidars}
    values |= {name: (*values[name], value) for name, value in measured.items()}
    log = replace(log, lidar_values=values, found_masks=tuple(name for name, found in body_found.items() if found))
    log = replace(log, camera_offsets=camera_offsets(document, ego))
    if lidars and tracks:
        log = with_dated_boxes(log, lidars[0], drive.boxes_dated_by)
    # One pose stands for a parked vehicle.
    log = log if len(ego.times) == 1 else within_poses(log, path)
    if unknown := [camera.name for camera in log.cameras if body_found[camera.name] is None]:
        warnings.warn(
            f"The vehicle's body cannot be looked for in {', '.join(unknown)}, so nothing is masked: that takes "
            f"{FEWEST_IMAGES} different images, {SPACING} m or more apart. Give each camera a mask, or "
            '"mask": false if it shows no body.',
            stacklevel=2,
        )
    return log
