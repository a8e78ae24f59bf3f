"""How far lidar odometry is from a drive's own poses, and what it costs.

python benchmarks/odometry.py DRIVE_JSON ...
python benchmarks/odometry.py --built-in FRAMES
"""

import argparse
import resource
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.drive_json.document import Document
from splatad_ns.drive.drive_json.poses import measure_poses
from splatad_ns.drive.drive_json.writer import write_drive


def report(path: Path) -> None:
    document = Document.open(path)
    if (given := document.ego()) is None:
        raise SystemExit(f"{path} has no poses to compare with.")
    document.drive.tracks = []
    times = np.sort([document.seconds(sweep.time) for sweep in document.drive.lidars[0].sweeps])
    start = time.process_time()
    measured, _ = measure_poses(document)
    seconds = time.process_time() - start

    ours, theirs = measured.at(times), given.at(times)
    length, driven = (np.linalg.norm(np.diff(each[:, :3, 3], axis=0), axis=1).sum() for each in (ours, theirs))
    given_from_measured = theirs[0] @ np.linalg.inv(ours[0])
    drift = np.linalg.norm((given_from_measured @ ours - theirs)[:, :3, 3], axis=1).max()
    centred, given_centred = (each[:, :3, 3] - each[:, :3, 3].mean(axis=0) for each in (ours, theirs))
    ate = Rotation.align_vectors(given_centred, centred)[1] / np.sqrt(len(times))
    print(
        f"{path}: {driven:.2f} m driven; length {length / driven - 1:+.2%}; ATE {ate:.3f} m, {ate / driven:.2%}; "
        f"greatest drift from the first pose {drift:.3f} m, {drift / driven:.2%}; "
        f"tilt {np.degrees(np.arccos(min(given_from_measured[2, 2], 1))):.2f}°; {seconds / len(times):.2f} s a sweep; "
        f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drives", nargs="*", type=Path, help="drive.json files that have poses")
    parser.add_argument("--built-in", type=int, metavar="FRAMES", help="also the built-in drive, so many frames long")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for path in arguments.drives:
        report(path)
    if arguments.built_in:
        with tempfile.TemporaryDirectory() as folder:
            report(write_drive(Demo(frames=arguments.built_in, cameras=0).read(), Path(folder)))


if __name__ == "__main__":
    main()
