"""Fills gpu-check/ with what scripts/gpu_check.py needs on a GPU host with no network: wheels and a short drive."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACK = ROOT / "gpu-check"
WHEELS = ("gsplat==1.4.0", "pytorch-msssim==1.0.0")
"""What the training step imports and the hosts lack. Both are pure Python."""
SENSORS = ("image_02", "image_03", "velodyne_points")
MIB = 2**20
UPLOAD_LIMIT = 64 * MIB
FEWEST_FRAMES = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drive", type=Path, help="a KITTI raw drive, such as 2011_09_26/2011_09_26_drive_0005_sync")
    parser.add_argument("--frames", type=int, default=12, help="how many frames to take from its start (default 12)")
    options = parser.parse_args()
    if options.frames < FEWEST_FRAMES:
        parser.error(f"--frames must be at least {FEWEST_FRAMES}, since every other frame is held out")
    drive = options.drive.resolve()
    if drive.is_relative_to(PACK):
        parser.error(f"{drive} lies in the folder that is about to be replaced. Give the original drive.")
    files = drive_files(drive, options.frames)

    shutil.rmtree(PACK, ignore_errors=True)
    download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", str(PACK / "wheels"), *WHEELS]
    if subprocess.run([sys.executable, "-m", "pip", *download]).returncode:
        sys.exit(f"pip could not download {' and '.join(WHEELS)}. Pack on a machine that can install packages.")
    for file in files:
        copy = PACK / "kitti" / file.relative_to(drive.parents[1])
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)

    packed, checkout = size(list(PACK.rglob("*"))), size(checkout_files())
    total = f"{(packed + checkout) / MIB:.1f} MiB with the checkout, of {UPLOAD_LIMIT // MIB} MiB allowed"
    if packed + checkout > UPLOAD_LIMIT:
        shutil.rmtree(PACK)
        sys.exit(f"{options.frames} frames would make {total}. Take fewer with --frames.")
    print(f"Packed {options.frames} frames and {len(WHEELS)} wheels in {PACK}: {total}.")


def drive_files(drive: Path, frames: int) -> list[Path]:
    """The first frames of each sensor, with all of the calibration, times, poses and tracks, which are small."""
    files = [*drive.parent.glob("calib_*.txt"), *drive.glob("*.xml"), *drive.glob("*/timestamps*.txt")]
    for sensor in SENSORS:
        captures = sorted(drive.glob(f"{sensor}/data/[0-9]*"))
        if len(captures) < frames:
            sys.exit(f"{drive / sensor} has {len(captures)} frames, not {frames}. Give a synced KITTI raw drive.")
        files += captures[:frames]
    return [*files, *drive.glob("oxts/data/*.txt")]


def checkout_files() -> list[Path]:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    return [ROOT / name for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")]


def size(paths: list[Path]) -> int:
    return sum(path.stat().st_size for path in paths if path.is_file())


if __name__ == "__main__":
    main()
