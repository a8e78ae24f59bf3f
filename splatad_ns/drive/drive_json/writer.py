"""Writes any `DriveLog` as a `drive.json` with its images and point clouds."""

import json
import math
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from splatad_ns.drive.drive_json import FILE_NAME, schema
from splatad_ns.drive.drive_json.document import FORMAT
from splatad_ns.drive.log import Capture, DriveLog, ImageCapture, LogError
from splatad_ns.drive.ray_file import write_rays
from splatad_ns.formats.outputs import write_whole
from splatad_ns.formats.point_clouds import write_pcd, write_ply
from splatad_ns.geometry import Poses, Trajectory, rigid
from splatad_ns.sensors import Camera, Lidar, Sweep

SCHEMA_NAME = "drive.schema.json"
BIN_POSE_NAME = "ego_from_bin.txt"
LONGEST_STEM = 251
"""A file's name has 255 bytes at most, with its extension."""

Json = dict[str, Any]
CloudFormat = Literal["ply", "pcd", "bin"]


def write_drive(log: DriveLog, folder: Path, progress: Callable[[Sequence[Capture]], Iterable[Capture]] = iter) -> Path:
    """Writes a log into an empty folder. `drive.json` comes last, so a broken-off export is taken for no drive."""
    check_empty(folder)
    captures: dict[str, list[Json]] = {capture.sensor.name: [] for capture in log.captures}
    for capture in progress(log.captures):
        entry = write_capture(capture, folder)
        if capture.sensor.name in log.camera_offsets:
            entry["pose"] = _poses(log.world_from_sensor(capture)[None])[0]
        captures[capture.sensor.name].append(entry)
    return write_index(log, captures, folder)


def write_index(
    log: DriveLog, captures: dict[str, list[Json]], folder: Path, masks: dict[str, np.ndarray] | None = None
) -> Path:
    """Writes `drive.json`, its schema, the masks and the scan patterns. `captures` holds what `write_capture`
    returned, by sensor. The masks are by default those of the log's images."""
    masks = masks or {image.sensor.name: image.mask for image in log.images if image.mask is not None}
    mask_files = {name: f"{folder_of('camera', name)}/mask.png" for name in masks}
    for name, mask in masks.items():
        Image.fromarray(mask).save(folder / mask_files[name])
    for lidar in log.lidars:
        if lidar.listed:
            (path := folder / _ray_file(lidar)).parent.mkdir(exist_ok=True)
            write_rays(path, lidar.listed)
    drive = {
        "$schema": SCHEMA_NAME,
        "version": FORMAT.version,
        "name": log.name[: schema.LONGEST_NAME],
        "origin": asdict(log.origin),
        "cameras": [_camera(c, mask_files.get(c.name)) | {"images": captures.get(c.name, [])} for c in log.cameras],
        "lidars": [_lidar(lidar) | {"sweeps": captures.get(lidar.name, [])} for lidar in log.lidars],
        "poses": _dated(log.ego),
        "boxes_dated_by": "object",
        "tracks": [
            {"id": t.id, "label": t.label, "size": t.size, "deformable": t.deformable, "poses": _dated(t.trajectory)}
            for t in log.tracks
        ],
    }
    (folder / SCHEMA_NAME).write_text(schema_text(), "utf8")
    write_whole(folder / FILE_NAME, _laid_out(drive) + "\n")
    return folder / FILE_NAME


def check_empty(folder: Path) -> None:
    """Raises a `LogError` unless the folder is new or holds only hidden files."""
    if folder.exists() and (not folder.is_dir() or any(not path.name.startswith(".") for path in folder.iterdir())):
        raise LogError(f"{folder} is not an empty folder. Give a new one, so that nothing is overwritten.")


def schema_text() -> str:
    """The JSON Schema of `drive.json`, as editors read it."""
    return json.dumps(schema.DriveEntry.model_json_schema(), indent=2, ensure_ascii=False) + "\n"


def folder_of(kind: str, sensor: str) -> str:
    """A sensor's folder name, quoted. If that is too long for a file system, a checksum ends it."""
    name = f"{kind}_{quote(sensor, safe='')}"
    return name if len(name) <= LONGEST_STEM else f"{name[: LONGEST_STEM - 8]}{zlib.crc32(name.encode()):08x}"


def write_capture(capture: Capture, folder: Path, clouds: CloudFormat = "ply", **more: np.ndarray) -> Json:
    """Writes a capture's files and returns its entry. A BIN has no room for ring and time, so a PLY comes too. `more`
    are further columns of a sweep's cloud, with a value for each ray."""
    own = folder_of("camera" if isinstance(capture, ImageCapture) else "lidar", capture.sensor.name)
    (folder / own).mkdir(parents=True, exist_ok=True)
    stem, dated = f"{own}/{capture.frame:06d}", {"time": float(capture.time), "frame": int(capture.frame)}
    if isinstance(capture, ImageCapture):
        Image.fromarray(capture.load()).save(folder / f"{stem}.png", compress_level=2)
        return {"file": f"{stem}.png", **dated}
    sweep = capture.load()
    returns, dropped = sweep.take(sweep.returned), sweep.take(~sweep.returned)
    columns = _columns(returns) | {"intensity": returns.intensities}
    columns |= {name: values[sweep.returned] for name, values in more.items()}
    if clouds == "pcd":
        # PCL fills a field only if its type matches, and the drivers' point types have an unsigned ring.
        write_pcd(folder / (file := f"{stem}.pcd"), columns | {"ring": returns.rings.astype(np.uint16)})
    else:
        write_ply(folder / (file := f"{stem}.ply"), columns)
    if clouds == "bin":
        _write_bin(folder / f"{stem}.bin", returns, capture.sensor)
    write_ply(folder / f"{stem}.dropped.ply", _columns(replace(dropped, ranges=dropped.ranges + 1)))
    return {"file": file, **dated, "dropped": f"{stem}.dropped.ply"}


def _write_bin(path: Path, returns: Sweep, lidar: Lidar) -> None:
    """KITTI's points have x forward, y left and z up: the vehicle's axes, about the lidar. A file beside them holds
    that frame's pose in the vehicle's."""
    points = returns.points() @ lidar.ego_from_sensor[:3, :3].T
    np.column_stack([points, returns.intensities]).astype("<f4").tofile(path)
    np.savetxt(path.with_name(BIN_POSE_NAME), rigid(translation=lidar.ego_from_sensor[:3, 3]), "%.6f")


def _columns(sweep: Sweep) -> dict[str, np.ndarray]:
    return dict(zip("xyz", sweep.points().T, strict=True)) | {"ring": sweep.rings, "time": sweep.times}


def _poses(matrices: Poses) -> list[Json]:
    quaternions = Rotation.from_matrix(matrices[:, :3, :3]).as_quat(canonical=True, scalar_first=True)
    rows = zip(matrices[:, :3, 3].tolist(), quaternions.tolist(), strict=True)
    return [{"position": position, "quaternion_wxyz": quaternion} for position, quaternion in rows]


def _dated(trajectory: Trajectory) -> list[Json]:
    dated = zip(trajectory.times.tolist(), _poses(trajectory.world_from_body), strict=True)
    return [{"time": time, **pose} for time, pose in dated]


def _camera(camera: Camera, mask: str | None) -> Json:
    extrinsics = _poses(camera.ego_from_sensor[None])[0]
    entry: Json = vars(camera) | camera.opencv_intrinsics | {"ego_from_sensor": extrinsics, "mask": mask or False}
    if lens := entry.pop("distortion"):
        rim = {"max_angle_deg": math.degrees(lens.max_angle)} if lens.max_angle else {}
        entry["distortion"] = {"model": lens.model, "coefficients": lens.coefficients, **rim}
    return entry


def _ray_file(lidar: Lidar) -> str:
    return f"{folder_of('lidar', lidar.name)}/rays.csv"


def _lidar(lidar: Lidar) -> Json:
    spin = {
        "elevations_deg": np.degrees(lidar.elevations).tolist(),
        "heights": lidar.heights,
        "azimuth_step_deg": math.degrees(lidar.azimuth_step),
        "clockwise": lidar.clockwise,
    }
    return {
        "name": lidar.name,
        "ego_from_sensor": _poses(lidar.ego_from_sensor[None])[0],
        "time_marks": "middle",
        "compensated": False,
        "point_times": "offset",
        "point_time_unit": "s",
        "intensity_scale": 1,
        **({"spins": False, "rays": _ray_file(lidar)} if lidar.listed else spin),
        **{name: getattr(lidar, name) for name in ("period", "divergence", "max_range")},
    }


def _laid_out(value: Any, indent: str = "") -> str:
    """JSON with a line for each pose and each capture, where the library would give one to each number."""

    def nested(item: Any) -> bool:
        return isinstance(item, list) and any(isinstance(each, dict) for each in item)

    inner = indent + "  "
    if nested(value):
        return "[\n" + ",\n".join(inner + _laid_out(item, inner) for item in value) + f"\n{indent}]"
    if isinstance(value, dict) and any(map(nested, value.values())):
        lines = (f'{inner}"{key}": {_laid_out(item, inner)}' for key, item in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    return json.dumps(value, ensure_ascii=False, default=np.generic.item)
