"""`splatad evaluate`."""

import functools
import json
import warnings
from pathlib import Path
from typing import Any, Literal

from rich.progress import track

from splatad_ns.cli.terminal import CONSOLE, CommandError, choose_device, say, show_table
from splatad_ns.drive.drive_json.writer import check_empty
from splatad_ns.formats.claims import claim_folder

FORMAT_VERSION = 1


def evaluate(
    run: Path,
    /,
    output: Path | None = None,
    reconstruction: bool = True,
    extrapolation: bool = False,
    features: str = "facebook/dinov2-large",
    side: Literal["left", "right"] = "left",
    device: Literal["cpu", "cuda"] | None = None,
    data: Path | None = None,
) -> None:
    """Score a run by the paper's protocols, per sensor and on the actors, and write a report.

    Args:
        run: A run's folder or its config.yml.
        output: A new or empty folder for evaluation.json and report.html. By default, evaluation in the run's folder.
        reconstruction: Also score the training frames. They always are if nothing was held out.
        extrapolation: Also take the Fréchet distance in six settings off the recorded path.
        features: The DINOv2 for that: a name on Hugging Face, which is downloaded once, or a folder.
        side: To which side the vehicle changes lane in those settings.
        device: By default, a CUDA GPU if there is one.
        data: The dataset's place, if it has moved since training. By default SPLATAD_DATA, or else where it was.
    """
    output = output or (run if run.is_dir() else run.parent) / "evaluation"
    with claim_folder(output):
        check_empty(output)
        _evaluate(run, output, reconstruction, extrapolation, features, side, device, data)


def _evaluate(
    run: Path,
    output: Path,
    reconstruction: bool,
    extrapolation: bool,
    features: str,
    side: str,
    device: Literal["cpu", "cuda"] | None,
    data: Path | None,
) -> None:
    # PyTorch would slow the other verbs, and nerfstudio uses torch.jit.script, which warns.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        from splatad_ns.evaluation import extrapolation as off_path
        from splatad_ns.evaluation import frechet, page
        from splatad_ns.evaluation.protocol import run_protocol
        from splatad_ns.plugin.runs import data_of
        from splatad_ns.simulation import Simulator

    simulator = Simulator.load(run, choose_device(device))
    scene, manager = simulator.scene, data_of(run, simulator.scene.recording, data)
    if extrapolation and not manager.scored.images:
        raise CommandError("--extrapolation needs images to score, and this run has none.")
    describe = frechet.dinov2(features, scene.device) if extrapolation else None

    train, held_out = manager.parts
    parts = {
        "novel_view": held_out.captures,
        "reconstruction": train.captures if reconstruction or not held_out.captures else (),
    }
    progress = functools.partial(track, description="Scoring", console=CONSOLE, transient=True)
    results: dict[str, Any] = {"version": FORMAT_VERSION, "name": manager.log.name, "extrapolation": None}
    edited = off_path.settings(simulator, side == "left") if manager.scored.images else {}
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        results["protocols"] = {
            name: run_protocol(scene, manager.log, part, progress) for name, part in parts.items() if part
        }
        if describe:
            found = off_path.distances(edited, manager.scored.images, describe, progress)
            results["extrapolation"] = {
                "features": features,
                "side": side,
                "images": len(manager.scored.images),
                "distances": found,
            }
    results["notes"] = list(dict.fromkeys(str(each.message) for each in caught if each.category is UserWarning))

    for table in page.tables(results):
        show_table(*table)
    for note in results["notes"]:
        say(f"Note: {note}", "yellow")
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        (output / "report.html").write_text(page.page(results, scene, manager.log, edited), "utf8")
    (output / "evaluation.json").write_text(json.dumps(results, indent=2) + "\n", "utf8")
    say(f"Report: {output / 'report.html'}")
