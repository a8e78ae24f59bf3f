"""Times the release and this checkout in turn on the CPU, each in processes of its own, and prints the ratios."""

import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import tyro

from splatad_ns.cli.terminal import show_table

RELEASE = "d09ef75"
ROOT = Path(__file__).resolve().parents[1]


def main(kitti: Path, /, folder: Path = ROOT / "build" / RELEASE, steps: int = 800, rounds: int = 3) -> None:
    """Compares speeds with the release's.

    Args:
        kitti: The folder 2011_09_26_drive_0005_sync of KITTI raw.
        folder: Where the release is built and the scenes are kept. What is already there is not made again.
        steps: Of this checkout's training. The release takes its default, with which it reaches 25.9 dB.
        rounds: How often each version times each case.
    """
    release, street, run = (
        install(folder),
        folder / "street.safetensors",
        folder / "release" / "splatad-small" / "kitti",
    )
    ours = folder / "our-street.safetensors"
    for library, scene in ((release, street), (None, ours)):
        if not scene.exists():
            work(library, "street", scene)
    (before, old_psnr), (after, psnr) = (
        train(release, kitti, folder, "release"),
        train(None, kitti, folder, f"{steps}-steps", steps),
    )

    cases: dict[str, tuple[list[object], list[object]]] = {
        "Cloud, forward and backward": (["cloud"], ["cloud"]),
        "1920×1080, the same stored street": (["camera", street], ["camera", street]),
        "1920×1080, each one's own street": (["camera", street], ["camera", ours]),
        "A 64×1800 sweep of the stored street": (["lidar", street], ["lidar", street]),
        "A lit frame of the release's KITTI": (["lit", run], ["lit", run]),
    }
    rows = []
    for name, (theirs, own) in cases.items():
        pairs = [(float(work(release, *theirs)), float(work(None, *own))) for _ in range(rounds)]
        old, new = (median(times) for times in zip(*pairs, strict=True))
        rows.append([name, f"{1e3 * old:,.0f} ms", f"{1e3 * new:,.0f} ms", f"{old / new:.2f}×"])
    rows.append(
        [
            "Training on KITTI",
            f"{before:.0f} s, {old_psnr:.2f} dB",
            f"{after:.0f} s, {psnr:.2f} dB",
            f"{before / after:.2f}×",
        ]
    )
    show_table("Medians", ["", RELEASE, "Now", "Gain"], rows)


def install(folder: Path) -> Path:
    """Builds the release from the repository's history, without its dependencies."""
    library, archive = folder / "library", folder / "source.tar.gz"
    if not library.exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["git", "archive", "--prefix=source/", "--output", archive, RELEASE], cwd=ROOT, check=True)
        subprocess.run([sys.executable, "-m", "pip", "install", "--no-deps", "--target", library, archive], check=True)
    return library


def train(library: Path | None, kitti: Path, folder: Path, name: str, steps: int | None = None) -> tuple[float, float]:
    """The seconds from the command to the saved scene, and its held-out PSNR."""
    run, record = folder / name / "splatad-small" / "kitti", folder / f"{name}.json"
    if not record.exists():
        options = [
            "--output-dir",
            folder,
            "--experiment-name",
            name,
            "--timestamp",
            "kitti",
            "--steps-per-eval-image",
            0,
        ]
        options += ["--machine.device-type", "cpu", *(["--max-num-iterations", steps] if steps else [])]
        start = time.perf_counter()
        work(library, "train", "splatad-small", "--data", kitti, "--pipeline.datamanager.last-frame", 23, *options)
        seconds = time.perf_counter() - start
        work(library, "eval", "--load-config", run / "config.yml", "--output-path", run / "scores.json")
        record.write_text(json.dumps([seconds, json.loads((run / "scores.json").read_text())["results"]["psnr"]]))
    seconds, psnr = json.loads(record.read_text())
    return seconds, psnr


def work(library: Path | None, *arguments: object) -> str:
    """Runs release_cases.py on the release's library, or else on this checkout, and returns its last line."""
    command = [sys.executable, Path(__file__).with_name("release_cases.py"), library or "", *arguments]
    return subprocess.check_output(list(map(str, command)), text=True).rstrip().rpartition("\n")[2]


if __name__ == "__main__":
    tyro.cli(main)
