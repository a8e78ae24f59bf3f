"""A drive in segments without its Gaussians, and the file that makes a folder of segments one run."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from jaxtyping import Float64
from pydantic import BaseModel, Field, FiniteFloat
from torch import Tensor

from splatad_ns.drive.log import Track
from splatad_ns.drive.segments import MOST_SEGMENTS
from splatad_ns.formats.versions import Format
from splatad_ns.geometry import Pose, Trajectory, rigid
from splatad_ns.geometry.poses import are_rigid
from splatad_ns.scene.file import SceneFileError, check_verdicts, naming_damage, read_file, write_file
from splatad_ns.scene.recording import Recording
from splatad_ns.scene.stored_recording import header_text, is_path, pack_recording, unpack_recording, verdicts
from splatad_ns.sensors import Camera, Lidar
from splatad_ns.simulation.learned_poses import DrivePoses

FORMAT = Format("segments", 1, SceneFileError)
HEADER_KEY = "splatad_segments"


class Segment(BaseModel, frozen=True, extra="forbid"):
    file: str
    """Its scene file, from the outline's folder."""
    span: tuple[FiniteFloat, FiniteFloat]
    bytes: Annotated[int, Field(gt=0)]
    gaussians: dict[str, Annotated[int, Field(gt=0)]]
    """By track id: how many it has of each actor that it saw."""


class _Learned(BaseModel):
    segments: Annotated[tuple[Segment, ...], Field(min_length=1, max_length=MOST_SEGMENTS)]
    delays: dict[str, FiniteFloat]
    road_height: FiniteFloat


@dataclass(eq=False)
class Outline(DrivePoses):
    """What the segments learned of poses and calibration, made one. The recording's actors have their learned paths."""

    recording: Recording
    segments: tuple[Segment, ...]
    ego: Trajectory
    extrinsics: Float64[np.ndarray, "S 4 4"]
    delays: dict[str, float]
    road_height: float
    """In the vehicle's frame."""

    @cached_property
    def sensors(self) -> dict[str, Camera | Lidar]:  # type: ignore[override]
        pairs = zip(self.recording.sensors, self.extrinsics, strict=True)
        return {sensor.name: replace(sensor, ego_from_sensor=pose) for sensor, pose in pairs}

    @cached_property
    def tracks(self) -> dict[str, Track]:  # type: ignore[override]
        return {track.id: track for track in (*self.recording.actors, *self.recording.parked)}

    @cached_property
    def ego_from_road(self) -> Pose:  # type: ignore[override]
        return rigid(translation=(0, 0, self.road_height))

    @cached_property
    def donors(self) -> dict[str, int]:
        """By track id: the segment that has most of that actor, of those that have any."""
        counts = [(count, n, name) for n, each in enumerate(self.segments) for name, count in each.gaussians.items()]
        return {name: number for _, number, name in sorted(counts)}

    def pack(self) -> tuple[str, dict[str, Tensor]]:
        """Its file's header and tensors."""
        header, tensors = pack_recording(self.recording)
        header |= _Learned(segments=self.segments, delays=self.delays, road_height=self.road_height).model_dump()
        learned = {"times": self.ego.times, "poses": self.ego.world_from_body, "extrinsics": self.extrinsics}
        tensors |= {f"learned.{name}": torch.tensor(np.ascontiguousarray(each)) for name, each in learned.items()}
        return header_text({"version": FORMAT.version} | header), tensors

    def save(self, path: Path) -> None:
        """Writes it at one stroke."""
        write_file(path, HEADER_KEY, *self.pack())

    @staticmethod
    def load(path: Path) -> "Outline":
        """Reads what `save` wrote."""
        text, tensors = read_file(path, HEADER_KEY)
        with naming_damage(path):
            header: dict[str, Any] = json.loads(text)
            FORMAT.upgrade(path, header["version"], header, tensors)
            learned = _Learned.model_validate(header)
            times, poses, extrinsics = (
                tensors[f"learned.{name}"].double().numpy() for name in ("times", "poses", "extrinsics")
            )
            recording, ego = unpack_recording(header, tensors), Trajectory(times, poses)
            outline = Outline(recording, learned.segments, ego, extrinsics, learned.delays, learned.road_height)
            check_verdicts(path, outline._verdicts())
        return outline

    def _verdicts(self) -> Iterator[tuple[str, bool]]:
        yield from verdicts(self.recording)
        yield "the learned path", is_path(self.ego)
        yield "the extrinsics", len(self.extrinsics) == len(self.recording.sensors) and are_rigid(self.extrinsics)
        yield "the delays", list(self.delays) == [camera.name for camera in self.recording.cameras]
        spans = [segment.span for segment in self.segments]
        in_order = all(a[0] <= b[0] and a[1] <= b[1] for a, b in pairwise(spans))
        yield "the segments' times", in_order and all(start <= end for start, end in spans)
