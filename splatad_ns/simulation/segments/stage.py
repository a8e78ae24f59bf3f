"""Chooses the segments that show a place, and puts into each the actors that are there at the time.

The vehicle's place decides, and not the time: in a closed loop it may lag far behind the recording. A segment then
shows its own stretch of road with the actors of a time that it never saw, whose Gaussians come from other segments.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from jaxtyping import Float64

from splatad_ns.drive.log import Track
from splatad_ns.drive.segments import Span, weights_at
from splatad_ns.drive.tracks import delayed
from splatad_ns.geometry import Pose, Poses
from splatad_ns.scene.scene import Scene
from splatad_ns.simulation.labels.tables import Tables
from splatad_ns.simulation.scene_graph import SceneGraph, Shape, scaled_shape
from splatad_ns.simulation.segments.cast import Cast, Look
from splatad_ns.simulation.segments.loaded import Loaded
from splatad_ns.simulation.segments.store import Store
from splatad_ns.simulation.stage import Terrain, View
from splatad_ns.simulation.transfer import translate
from splatad_ns.terrain.georeference.placement import terrain_from_world

NEAR, HEADING = 4.0, 10.0
"""Of the places on the path that are at most so many metres farther than the nearest, the one that is nearest in time
counts. A radian between the headings counts as so many metres."""
PATH_STEP = 0.05
"""Seconds between those places."""
AHEAD = 2.0
"""Seconds of the recording before a segment begins at which it is loaded."""
SIGHT = 120.0
"""Metres within which an actor is worth bringing from another segment."""
WELL_SEEN = 0.3
"""A segment shows its own Gaussians of a moved actor if it has this share of the most that any has."""


class Segments:
    """The `Stage` of a drive in segments."""

    def __init__(self, store: Store) -> None:
        self.store, self.learned, self.device = store, store.outline, store.device
        self.recording, self.graph, self.owner = store.outline.recording, Cast(store.outline), store
        self._spans: list[Span] = [segment.span for segment in store.outline.segments]

    def scenes(self) -> Iterator[Scene]:
        """Loads each in turn."""
        return (self.store.get(number).scene for number in range(len(self._spans)))

    def covering(self, time: float) -> list[tuple[float, Scene]]:
        """The scenes that show the recorded drive at a time, each with its share."""
        return [(share, self.store.get(number).scene) for number, share in weights_at(self._spans, time)]

    def views(self, graph: Cast, terrain: Terrain | None, time: float, ego: Pose) -> list[View]:
        """See `Stage`."""
        reached, views = self._reached(time, ego), []
        for number, share in weights_at(self._spans, reached):
            loaded, (start, end) = self.store.get(number), self._spans[number]
            shift = 0.0 if reached == time else min(max(time, start), end) - time
            staged = self._staged(number, loaded, graph, time, shift, ego)
            around = loaded.surroundings(terrain) if terrain else None
            views.append(View(share, loaded.learned, staged, around, shift, loaded.learned.own_from_whole(reached)))
        self.store.expect(weights_at(self._spans, reached + AHEAD)[-1][0])
        return views

    def fit(self, terrain: Terrain) -> Terrain:
        """Only checks that the drive passes through it."""
        road = self.learned.on_road(self._path[0])[:, :3, 3]
        terrain_from_world(terrain.loaded, terrain.settings, self.recording.origin, road)
        return terrain

    def shape_of(self, graph: Cast, actor: Track) -> tuple[Shape, Scene] | None:
        """See `Stage`."""
        if not graph.was_seen(actor):
            return None
        look = graph.look_of(actor)
        shape, scene = self._original(look)
        return scaled_shape(shape, look.scale), scene

    def _reached(self, time: float, ego: Pose) -> float:
        """When the recorded vehicle was where this one is."""
        times, path = self._path
        distances = np.linalg.norm(path - _place(ego), axis=1)
        reach = distances.min() + NEAR
        if np.linalg.norm(_place(self.learned.ego.at(time)) - _place(ego)) <= reach:
            return time
        near = times[distances <= reach]
        return float(near[np.abs(near - time).argmin()])

    @cached_property
    def _path(self) -> tuple[Float64[np.ndarray, " T"], Float64[np.ndarray, "T 6"]]:
        start, end = self.recording.span
        times = np.linspace(start, end, int((end - start) / PATH_STEP) + 2)
        return times, _place(self.learned.ego.at(times))

    def _staged(self, number: int, loaded: Loaded, actors: Cast, time: float, shift: float, ego: Pose) -> SceneGraph:
        """A segment's graph, whose clock is `shift` ahead. At its own times it knows the unedited actors."""
        placed = {track.id: track for track in self.recording.actors if shift} | dict(actors.changed)
        here = self.learned.segments[number].gaussians
        cut_out = tuple(sorted(name for name in placed if name in here and name not in loaded.graph.bodies))
        added, shown = {}, {}
        for name, track in placed.items():
            if not (track and track.trajectory.covers(time) and actors.was_seen(track)):
                continue
            is_near = np.linalg.norm(track.trajectory.at(time)[:3, 3] - ego[:3, 3]) < SIGHT
            if name in actors.looks or (is_near and not self._is_well_seen(name, number)):
                added[name] = actors.look_of(track)
            shown[name] = delayed(track, shift)
        graph = loaded.graph_with(cut_out, added, partial(self._fitted, number, loaded))
        hidden = [body for name, body in loaded.graph.bodies.items() if name in placed]
        hidden += range(loaded.graph.shapes.count, graph.shapes.count)
        edited = dict.fromkeys(hidden) | {graph.bodies[n]: track for n, track in shown.items() if n in graph.bodies}
        return replace(graph, edited=edited, numbers=actors.instances)

    def _is_well_seen(self, actor: str, number: int) -> bool:
        segments = self.learned.segments
        return (
            segments[number].gaussians.get(actor, 0)
            >= WELL_SEEN * segments[self.learned.donors[actor]].gaussians[actor]
        )

    def _original(self, look: Look) -> tuple[Shape, Scene]:
        if look.foreign:
            return look.foreign
        donor = self.store.get(self.learned.donors[look.actor])
        return donor.graph.shape_of(donor.tracks[look.actor]), donor.scene

    def _fitted(self, number: int, loaded: Loaded, look: Look) -> Shape:
        donor = None if look.foreign else self.learned.donors[look.actor]
        if donor == number:
            return loaded.graph.shape_of(loaded.tracks[look.actor])
        shape, scene = self._original(look)
        means = shape.params["means"]
        length, width, height = (2 * means.abs().nan_to_num().amax(dim=0)).tolist()
        shape = replace(shape, params=translate(shape.params, (length, width, height), scene, loaded.scene))
        return shape if donor is None else replace(shape, source=cast(Tables, _TablesOf(self.store, donor)))


@dataclass(frozen=True, eq=False)
class _TablesOf:
    """A segment's `Tables`, which do not keep it in memory."""

    store: Store
    number: int

    def __getattr__(self, name: str) -> Any:
        return getattr(self.store.get(self.number).graph.shapes.tables, name)


def _place(poses: Poses) -> Float64[np.ndarray, "*batch 6"]:
    return np.concatenate([poses[..., :3, 3], HEADING * poses[..., :3, 0]], axis=-1)
