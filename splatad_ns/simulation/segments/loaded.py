"""One segment in memory, with what has been derived from it for the edits that were last rendered."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from splatad_ns.drive.log import Track
from splatad_ns.geometry import Pose
from splatad_ns.scene.rig import Viewpoint
from splatad_ns.scene.scene import Scene
from splatad_ns.sensors import Camera, Lidar
from splatad_ns.simulation.learned_poses import LearnedPoses
from splatad_ns.simulation.scene_graph import SceneGraph, Shape, scaled_shape
from splatad_ns.simulation.segments.cast import Look
from splatad_ns.simulation.segments.outline import Outline
from splatad_ns.simulation.stage import Terrain, surroundings_of
from splatad_ns.simulation.surveying import Surveyor
from splatad_ns.terrain.composite.surroundings import Surroundings
from splatad_ns.terrain.georeference.placement import OutsideTerrainError


class SegmentPoses(LearnedPoses):
    """It takes the whole drive's poses and sensors. Each segment has corrected those a little differently, and fitted
    its Gaussians to that, so a viewpoint gets the difference."""

    def __init__(self, scene: Scene, outline: Outline) -> None:
        super().__init__(scene)
        self.own, self._outline = LearnedPoses(scene), outline
        self.ego, self.cameras, self.ego_from_road = outline.ego, outline.cameras, outline.ego_from_road
        self.sensors = {name: outline.sensors[name] for name in scene.rig.sensors}
        self.recording = replace(scene.recording, originals=outline.recording.originals)

    def own_from_whole(self, reached: float) -> Pose:
        """From the whole drive's world to this segment's, at the place that the recording reached at a time."""
        time = np.clip(reached, *self.recording.span)
        return self.own.ego.at(time) @ np.linalg.inv(self.ego.at(time))

    def viewpoint(
        self, sensor: Camera | Lidar, like: str, time: float, ego: Pose, velocities: np.ndarray, delayed: bool
    ) -> Viewpoint:
        """If the sensor `like` recorded nothing here, the one that faces most nearly the same way stands in."""
        like = like if like in self.sensors else self.own.most_like(sensor).name
        own, whole = (poses.sensors[like].ego_from_sensor for poses in (self.own, self._outline))
        return super().viewpoint(sensor, like, time, ego @ own @ np.linalg.inv(whole), velocities, delayed)


class Loaded:
    def __init__(self, scene: Scene, outline: Outline) -> None:
        self.scene, self.learned, self.graph = scene, SegmentPoses(scene, outline), SceneGraph.of(scene)
        self._shapes: dict[Look, Shape] = {}
        self._last_graph: tuple[object, SceneGraph] = ((), ()), self.graph
        self._last_terrain: tuple[Terrain, Surroundings | None] | None = None

    @cached_property
    def tracks(self) -> dict[str, Track]:
        """Those that it was trained with."""
        return {track.id: track for track in (*self.scene.recording.actors, *self.scene.recording.parked)}

    def graph_with(
        self, cut_out: tuple[str, ...], added: Mapping[str, Look], fitted: Callable[[Look], Shape]
    ) -> SceneGraph:
        """The graph in which these parked actors have become bodies, and these others have been added. Both take a copy
        of the Gaussians, so the last one is kept. `fitted` gives a look's Gaussians for this segment's decoders."""
        key, (last_key, graph) = (cut_out, tuple(added.items())), self._last_graph
        if key == last_key:
            return graph
        graph = self.graph
        for name in cut_out:
            graph = graph.edit(self.tracks[name], None)
        own_bodies = graph.bodies
        for name, look in added.items():
            if (unscaled := replace(look, scale=1.0)) not in self._shapes:
                self._shapes[unscaled] = fitted(unscaled)
            shape = scaled_shape(self._shapes[unscaled], look.scale)
            like = own_bodies.get(look.actor, 0) if shape.source is self.graph.shapes.tables else 0
            graph = graph.with_clone(name, shape, like)
        self._last_graph = key, graph
        return graph

    def surroundings(self, terrain: Terrain) -> Surroundings | None:
        """A terrain, fitted around this segment. `None` if it lies along another part of the drive."""
        if (last := self._last_terrain) is None or last[0] is not terrain:
            fitted = None
            with suppress(OutsideTerrainError):
                fitted = surroundings_of(terrain, self._surveyor)
            last = self._last_terrain = terrain, fitted
        return last[1]

    @cached_property
    def _surveyor(self) -> Surveyor:
        return Surveyor(self.learned.own, self.graph)
