"""Labels and coverage as files, beside a rendered log."""

import csv
import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from splatad_ns.drive.drive_json.writer import Json, folder_of
from splatad_ns.drive.log import Track
from splatad_ns.formats.outputs import replacing, write_whole
from splatad_ns.sensors import Camera
from splatad_ns.simulation.labels.coverage import TRUSTED
from splatad_ns.simulation.labels.instances import NAMES
from splatad_ns.simulation.labels.labeller import ImageLabels

COCO_NAME, COVERAGE_NAME = "labels.json", "coverage.csv"
FLOW_STEPS, FLOW_ZERO = 64, 2**15
"""As in KITTI's flow images: to a pixel, and the value that stands for none."""

Frames = Mapping[str, Sequence[Json]]
"""By sensor: each frame's `capture` as drive.json has it, its `coverage`, and an image's `boxes` if it has labels."""


def picture_path(folder: Path, kind: str, camera: str, frame: int) -> Path:
    """Where one kind of a camera's pictures goes. Its folder is made."""
    (own := folder / folder_of(kind, camera)).mkdir(exist_ok=True)
    return own / f"{frame:06d}.png"


def write_label_images(labels: ImageLabels, camera: str, frame: int, folder: Path) -> None:
    """Writes the instances, the flow and the coverage of one image."""
    Image.fromarray(labels.instances).save(picture_path(folder, "instances", camera, frame))
    Image.fromarray(np.rint(255 * labels.coverage).astype(np.uint8)).save(
        picture_path(folder, "coverage", camera, frame)
    )
    steps = np.rint(labels.flow * FLOW_STEPS) + FLOW_ZERO
    valid = ((steps >= 0) & (steps < 2**16)).all(axis=2, keepdims=True)
    rgb = np.concatenate([np.where(valid, steps, 0), valid], axis=2).astype(np.uint16)
    picture_path(folder, "flow", camera, frame).write_bytes(cv2.imencode(".png", rgb[..., ::-1])[1].tobytes())


def write_coco(frames: Frames, cameras: Sequence[Camera], actors: Mapping[int, Track], folder: Path) -> None:
    """Writes the boxes of all images, and what each instance number stands for. `actors` are by that number."""
    categories = {label: n for n, label in enumerate(sorted({track.label for track in actors.values()}), 1)}
    images, annotations = list[Json](), list[Json]()
    for camera in cameras:
        for frame in frames[camera.name]:
            capture, size = frame["capture"], {"width": camera.width, "height": camera.height}
            about = {"camera": camera.name, "frame": capture["frame"], "time": capture["time"]}
            images.append({"id": len(images) + 1, "file_name": capture["file"], **size, **about})
            for box in frame["boxes"]:
                ids = {"id": len(annotations) + 1, "image_id": len(images), "category_id": categories[box["label"]]}
                bbox = [box[key] for key in ("left", "top", "width", "height")]
                ours = {"track_id": box["actor"], "instance": box["instance"], "visible_share": box["visible_share"]}
                annotations.append({**ids, "bbox": bbox, "area": box["pixels"], "iscrowd": 0, **ours})
    legend = [{"instance": number, "label": name} for number, name in NAMES.items()]
    legend += [{"instance": number, "label": track.label, "track_id": track.id} for number, track in actors.items()]
    document = {
        "info": {"description": "Rendered by splatad-ns"},
        "images": images,
        "annotations": annotations,
        "categories": [{"id": number, "name": label} for label, number in categories.items()],
        "instances": legend,
    }
    write_whole(folder / COCO_NAME, json.dumps(document) + "\n")


def write_coverage(frames: Frames, folder: Path, heading: str = "file") -> None:
    """Writes each frame's coverage. A frame is named by its file or topic, which no spreadsheet takes for a formula."""
    with replacing(folder / COVERAGE_NAME) as draft, draft.open("w", newline="", encoding="utf8") as file:
        table = csv.writer(file)
        table.writerow([heading, "time", "coverage", "trusted"])
        for frame in (frame for own in frames.values() for frame in own):
            capture, coverage = frame["capture"], frame["coverage"]
            table.writerow([capture["file"], f"{capture['time']:.6f}", f"{coverage:.3f}", int(coverage >= TRUSTED)])


def doubts(frames: Frames) -> Iterator[str]:
    """For each sensor that has any, a sentence that names the frames which are not trusted."""
    for sensor, own in frames.items():
        runs = groupby(enumerate(own), key=lambda pair: pair[1]["coverage"] < TRUSTED)
        if doubted := [[number for number, _ in run] for is_low, run in runs if is_low]:
            names = ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in doubted)
            least = min(frame["coverage"] for frame in own)
            yield (
                f"Do not trust {sum(map(len, doubted))} of the {len(own)} frames of {sensor} ({names}): training saw "
                f"too little of what they show. Their coverage falls to {least:.2f}, and {TRUSTED} is needed; see "
                f"{COVERAGE_NAME}."
            )
