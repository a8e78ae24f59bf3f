"""All that `splatad check` finds out about a log."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from splatad_ns.drive.check.boxes import empty_boxes
from splatad_ns.drive.check.lidars import LidarCheck, check_lidar
from splatad_ns.drive.check.plausibility import Finding, captures_of, quick_findings, rate, sampled, step_lengths
from splatad_ns.drive.log import DriveLog, Track
from splatad_ns.drive.provenance import values_of
from splatad_ns.drive.tracks import moving_tracks
from splatad_ns.sensors import Camera, Lidar

FORMAT_VERSION = 1

Json = dict[str, Any]


@dataclass(frozen=True)
class Check:
    log: DriveLog
    lidars: dict[Lidar, LidarCheck]
    actors: tuple[Track, ...]
    """The tracks that move, which training gives Gaussians of their own."""
    findings: list[Finding]
    notes: list[str]
    """What is skipped or absent, and does not stop training."""

    @staticmethod
    def of(log: DriveLog, notes: Sequence[str] = ()) -> "Check":
        """Runs every check on a log. `notes` are those that its parser gave."""
        lidars = {lidar: check_lidar(log, lidar) for lidar in log.lidars}
        findings = quick_findings(log) + [finding for lidar in lidars.values() for finding in lidar.findings]
        findings += empty_boxes(log, [sweep for lidar in lidars.values() for sweep in lidar.sample])
        return Check(log, lidars, moving_tracks(log), findings, [*notes, *_measured_poses(log), *_absences(log)])

    def as_json(self) -> Json:
        """The figures, in metres and seconds unless a key says otherwise. Times count from the first capture."""
        log, (start, end) = self.log, self.log.span
        return {
            "version": FORMAT_VERSION,
            "name": log.name,
            "duration": end - start,
            "distance": float(step_lengths(sampled(log.ego, log.span)).sum()),
            "cameras": [self._camera(camera) for camera in log.cameras],
            "lidars": [self._lidar(lidar) for lidar in log.lidars],
            "actors": [self._actor(track) for track in self.actors],
            "other_tracks": [{"id": t.id, "label": t.label} for t in log.tracks if t not in self.actors],
            "notes": self.notes,
            "warnings": [finding._asdict() for finding in self.findings],
        }

    def _sensor(self, sensor: Camera | Lidar) -> Json:
        captures = captures_of(self.log, sensor)
        frames = {"frames": len(captures), "first_frame": captures[0].frame, "last_frame": captures[-1].frame}
        return {"name": sensor.name, **frames, "rate": rate(captures)}

    def _camera(self, camera: Camera) -> Json:
        mask = next(image.mask for image in self.log.images if image.sensor is camera)
        return self._sensor(camera) | {
            "width": camera.width,
            "height": camera.height,
            "field_of_view_deg": math.degrees(camera.lens.field_of_view[0]),
            "readout_time": camera.readout_time,
            "masked_share": 0.0 if mask is None else 1 - float(mask.mean()),
            "mask_found": camera.name in self.log.found_masks,
        }

    def _lidar(self, lidar: Lidar) -> Json:
        check = self.lidars[lidar]
        figures = {name: getattr(check, name) for name in ("returns_per_sweep", "dropped_share", "mismatch")}
        read = values_of(lidar, self.log.lidar_values)
        values = {each.key: {"value": each.shown, "source": each.source} for each in read}
        return self._sensor(lidar) | figures | {"values": values, "model": check.model and asdict(check.model)}

    def _actor(self, track: Track) -> Json:
        path, start = sampled(track.trajectory, self.log.span), self.log.span[0]
        described = {name: getattr(track, name) for name in ("id", "label", "size", "deformable")}
        times = {"start": float(path.times[0] - start), "end": float(path.times[-1] - start)}
        return described | times | {"distance": float(step_lengths(path).sum())}


def _measured_poses(log: DriveLog) -> list[str]:
    return [
        f"The log gives no poses, so they were measured from the sweeps of {name}: {value.shown}. That the sweeps "
        "agree is then no test of them."
        for name, values in log.lidar_values.items()
        for value in values
        if value.key == "poses"
    ]


def _absences(log: DriveLog) -> list[str]:
    absences = {
        "There is no lidar, so depth will come from the images alone.": not log.lidars,
        "There are no cameras, so only the lidar will be simulated.": not log.cameras,
        "There are no boxes, so only what a lidar sees move becomes an actor.": not log.tracks,
        "Each sensor has one frame, so nothing can be held out.": len(log.captures) == len(log.sensors),
    }
    return [note for note, applies in absences.items() if applies]
