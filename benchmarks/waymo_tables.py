"""Measures the memory and the CPU time of reading a segment in generated tables of Waymo's size."""

import argparse
import io
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from splatad_ns.dataparsers import waymo_cameras, waymo_lidars
from splatad_ns.dataparsers.waymo import Waymo
from splatad_ns.dataparsers.waymo_frames import POSE
from splatad_ns.dataparsers.waymo_tables import STAMP, Row, Table
from splatad_ns.drive.log import Capture
from splatad_ns.drive.selection import spread

FRAMES, GROUP = 199, 256
"""Of a real segment, and the rows in each group of its tables."""
START, SPEED = 1_553_640_277, 10.0
RNG = np.random.default_rng(0)


def save(root: Path, kind: str, count: int, row: Callable[[int], Row], group: int) -> None:
    table = Table(kind, root / kind / "segment.parquet")
    table.path.parent.mkdir()

    def part(first: int, last: int) -> Any:
        rows = [row(number) for number in range(first, last)]
        return pa.table({table.column(field): [each[field] for each in rows] for field in rows[0]})

    with pq.ParquetWriter(table.path, part(0, 1).schema, compression="brotli", compression_level=1) as writer:
        for first in range(0, count, group):
            writer.write_table(part(first, min(first + group, count)))


def pose_at(seconds: float) -> np.ndarray:
    return (np.eye(4) + SPEED * seconds * np.eye(4, k=3)).ravel()


def stamp(frame: int) -> Row:
    return {STAMP: START * 10**6 + frame * 100_000}


def write_cameras(root: Path, frames: int, group: int) -> None:
    lens = dict(zip(waymo_cameras.INTRINSICS, (2055.0, 2055.0, 940.0, 641.0, 0.03, -0.32, 0.0, 0.0, 0.0), strict=True))
    camera = lens | {"extrinsic.transform": pose_at(0), "width": 1920, "height": 1280, "rolling_shutter_direction": 4}
    save(root, "camera_calibration", 5, lambda row: {waymo_cameras.KEY: row + 1} | camera, group)
    pixels = Image.fromarray(RNG.integers(0, 256, (80, 120, 3), np.uint8)).resize((1920, 1280))
    pixels.save(jpeg := io.BytesIO(), "JPEG", quality=40)

    def image(row: int) -> Row:
        frame, code = divmod(row, 5)
        seconds = frame / 10 + 0.025 + code / 80
        shutter = dict(
            zip(waymo_cameras.SHUTTER, (START + seconds - 0.027, START + seconds + 0.027, 0.01), strict=True)
        )
        posed = {"pose.transform": pose_at(seconds), "pose_timestamp": START + seconds}
        # Bytes after a JPEG's end are ignored. These bring it to a real one's size.
        content = jpeg.getvalue() + RNG.bytes(330_000 - jpeg.tell())
        return stamp(frame) | {waymo_cameras.KEY: code + 1, "image": content} | posed | shutter

    save(root, "camera_image", 5 * frames, image, group)


def write_lidars(root: Path, frames: int, group: int) -> None:
    beams = {"beam_inclination.min": -0.31, "beam_inclination.max": 0.04, "beam_inclination.values": None}
    lidar = beams | {"extrinsic.transform": pose_at(0)}
    save(root, "lidar_calibration", 5, lambda row: {waymo_lidars.KEY: row + 1} | lidar, group)

    def range_image(frame: int, code: int, pixels: np.ndarray) -> Row:
        image = {waymo_lidars.SHAPE: pixels.shape, waymo_lidars.VALUES: pixels.ravel()}
        return stamp(frame) | {waymo_lidars.KEY: code} | image

    def returns(row: int) -> Row:
        frame, code = divmod(row, 5)
        size, share = ((200, 600), 0.03) if code else ((64, 2650), 0.9)
        pixels, returned = np.full((*size, 4), -1, np.float32), RNG.random(size) < share
        pixels[returned, :2] = RNG.integers(1, 4000, (returned.sum(), 2)) * (0.005, 0.0001)
        return range_image(frame, code + 1, pixels)

    def poses(frame: int) -> Row:
        pixels = np.zeros((64, 2650, 6), np.float32)
        pixels[..., 3] = SPEED * (frame + (np.arange(2650) + 0.5) / 2650) / 10
        return range_image(frame, 1, pixels)

    save(root, "lidar", 5 * frames, returns, group)
    save(root, "lidar_pose", frames, poses, group)


def seconds_to_load(captures: Sequence[Capture]) -> float:
    start = time.process_time()
    for capture in captures:
        capture.load()
    return time.process_time() - start


def measure(root: Path) -> None:
    start, log = time.process_time(), Waymo(root).read()
    print(f"Opening: {time.process_time() - start:.2f} s of CPU time")
    kinds: dict[str, Sequence[Capture]] = {"image": log.images, "sweep": log.sweeps}
    for name, captures in kinds.items():
        sample = spread(captures, 50)
        first, again = seconds_to_load(sample), seconds_to_load(sample)
        print(f"Unpacking the {name}s: {first - again:.1f} s. Then one {name}: {again / len(sample) * 1e3:.0f} ms")
    print(f"Peak RSS {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=FRAMES)
    parser.add_argument("--group", type=int, default=GROUP, help="rows in each row group")
    parser.add_argument("--open", type=Path, help="measure on this folder's one segment, and generate none")
    parser.add_argument("--write", type=Path, help="generate the tables in this empty folder, and measure nothing")
    options = parser.parse_args()
    if options.open:
        measure(options.open)
    elif root := options.write:
        save(root, "vehicle_pose", options.frames, lambda n: stamp(n) | {POSE: pose_at(n / 10 + 0.05)}, options.group)
        write_cameras(root, options.frames, options.group)
        write_lidars(root, options.frames, options.group)
        print(*(f"{path.parent.name}: {path.stat().st_size / 1e6:.0f} MB" for path in root.glob("*/*")), sep="\n")
    else:
        # A child's peak memory starts at its parent's, so the tables are generated in a process of their own.
        with tempfile.TemporaryDirectory() as folder:
            for step in ("--write", "--open"):
                subprocess.run([sys.executable, *sys.argv, step, folder], check=True)


if __name__ == "__main__":
    main()
