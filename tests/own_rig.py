"""A user's drive.json over the built-in drive, for tests to alter."""

import json
from dataclasses import replace
from functools import cache

import numpy as np

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.drive_json.reader import read_drive
from splatad_ns.drive.drive_json.writer import write_drive
from splatad_ns.drive.log import Origin


@cache
def street(**options):
    """Ray cast once."""
    log = Demo(**{"frames": 4, "width": 48, "height": 28, "cameras": 2, "beams": 16, "columns": 360} | options).read()
    images, sweeps = (tuple(replace(c, load=cache(c.load)) for c in part) for part in (log.images, log.sweeps))
    return replace(log, images=images, sweeps=sweeps, origin=Origin(1_700_000_000_123_456_789, (4e5, 5e6, 80.0)))


class Rig:
    def __init__(self, folder, log=None):
        self.folder, self.truth = folder, log or street()
        self.path = write_drive(self.truth, folder)
        self.json = json.loads(self.path.read_text())
        self.camera, self.lidar = (next(iter(self.json[kind]), None) for kind in ("cameras", "lidars"))

    def save(self):
        self.path.write_text(json.dumps(self.json))
        return self.path

    def read(self):
        return read_drive(self.save())

    def store_sweeps(self, write, suffix, keep=(), **keys):
        """`write(path, returns, capture)` stores each sweep anew. Of the lidar's model only `keep` is stated."""
        stated = {key: self.lidar[key] for key in ("name", "ego_from_sensor", *keep)}
        self.lidar.clear()
        self.lidar.update(stated, sweeps=[], **keys)
        for capture in self.truth.sweeps:
            write(path := self.folder / f"{capture.frame}{suffix}", (s := capture.load()).take(s.returned), capture)
            self.lidar["sweeps"].append({"file": path.name, "time": capture.time})

    def every_dated(self):
        captures = [
            c
            for sensor in (*self.json["cameras"], *self.json["lidars"])
            for c in sensor.get("images") or sensor["sweeps"]
        ]
        return [*self.every_world_pose(), *captures]

    def every_world_pose(self):
        return [*self.json["poses"], *(pose for track in self.json["tracks"] for pose in track["poses"])]


def record(**columns):
    return np.rec.fromarrays(list(columns.values()), names=list(columns))


def xyz(points):
    return dict(zip("xyz", points.T, strict=True))
