"""What a simulator renders from: one scene, or the segments of a long drive."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import torch

from splatad_ns.drive.log import Track
from splatad_ns.geometry import Pose
from splatad_ns.scene.recording import Recording
from splatad_ns.scene.scene import Scene
from splatad_ns.simulation.learned_poses import LearnedPoses
from splatad_ns.simulation.scene_graph import SceneGraph, Shape
from splatad_ns.simulation.surveying import Surveyor
from splatad_ns.terrain import file
from splatad_ns.terrain.composite.surroundings import Surroundings
from splatad_ns.terrain.georeference.settings import TerrainSettings


@dataclass(frozen=True, eq=False)
class Terrain:
    """A terrain as a simulator has it."""

    loaded: file.Terrain
    settings: TerrainSettings
    fitted: Surroundings | None = None
    """Around the one scene. Each segment fits its own when it is loaded."""


@dataclass(frozen=True, eq=False)
class View:
    """One scene's part in a render."""

    share: float
    learned: LearnedPoses
    graph: SceneGraph
    surroundings: Surroundings | None
    shift: float = 0.0
    """Seconds by which its clock is ahead, since a segment can show only its own times."""
    own_from_whole: Pose | None = None
    """From the drive's world to a segment's, which has learned a small correction of its own."""


class Stage(Protocol):
    """Its `graph` holds the actors' edits, and is of its own kind."""

    recording: Recording
    device: torch.device
    learned: Any
    """Its `DrivePoses`."""
    graph: Any
    """Without edits."""
    owner: Any
    """What holds its Gaussians. Stages that share one can copy each other's actors as they are."""

    def scenes(self) -> Iterator[Scene]:
        """All of them, one at a time."""

    def views(self, graph: Any, terrain: Terrain | None, time: float, ego: Pose) -> list[View]:
        """The one or two scenes that show a vehicle with this pose at a time."""

    def fit(self, terrain: Terrain) -> Terrain:
        """Places a terrain, or raises an `InputError`. The first call renders much of a log once more."""

    def shape_of(self, graph: Any, actor: Track) -> tuple[Shape, Scene] | None:
        """An actor's Gaussians and the scene whose decoders they fit, if the sensors saw any of it."""


class OneScene:
    """The `Stage` of a scene."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.recording, self.device = scene, scene.recording, scene.device
        self.learned, self.graph = LearnedPoses(scene), SceneGraph.of(scene)
        self.owner, self._surveyor = scene, Surveyor(self.learned, self.graph)

    def scenes(self) -> Iterator[Scene]:
        """See `Stage`."""
        yield self.scene

    def views(self, graph: SceneGraph, terrain: Terrain | None, time: float, ego: Pose) -> list[View]:
        """See `Stage`."""
        return [View(1.0, self.learned, graph, terrain.fitted if terrain else None)]

    def fit(self, terrain: Terrain) -> Terrain:
        """See `Stage`."""
        return replace(terrain, fitted=surroundings_of(terrain, self._surveyor))

    def shape_of(self, graph: SceneGraph, actor: Track) -> tuple[Shape, Scene] | None:
        """See `Stage`."""
        return (shape, self.scene) if len((shape := graph.shape_of(actor)).rows) else None


def surroundings_of(terrain: Terrain, surveyor: Surveyor) -> Surroundings:
    """Fits a terrain around the scene of a surveyor."""
    recording = surveyor.learned.recording
    road = surveyor.learned.on_road(np.linspace(*recording.span, 100))[:, :3, 3]
    return Surroundings.of(terrain.loaded, terrain.settings, lambda: surveyor.visibility, recording.origin, road)
