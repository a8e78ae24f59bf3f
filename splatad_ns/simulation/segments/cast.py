"""The edits to the actors of a drive in segments. They name no Gaussians, so they hold in every segment."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from splatad_ns.drive.log import Track
from splatad_ns.errors import SimulationError
from splatad_ns.scene.scene import Scene
from splatad_ns.simulation.labels.instances import FIRST_ACTOR
from splatad_ns.simulation.scene_graph import Shape, scaled_track
from splatad_ns.simulation.segments.outline import Outline


@dataclass(frozen=True)
class Look:
    """Whose Gaussians an actor has."""

    actor: str
    """A track id of the drive, unless it is `foreign`."""
    scale: float = 1.0
    foreign: tuple[Shape, Scene] | None = None
    """Of an actor from another drive: its Gaussians, and the scene whose decoders they fit."""


@dataclass(frozen=True, eq=False)
class Cast:
    """It has the edits of `SceneGraph`, and each returns a new cast."""

    outline: Outline
    changed: Mapping[str, Track | None] = field(default_factory=dict)
    """By track id, the actors that do not follow the recording. `None` is one that was removed."""
    looks: Mapping[str, Look] = field(default_factory=dict)
    """By track id, for those that were copied or scaled."""

    @cached_property
    def instances(self) -> dict[str, int]:
        return {name: number for number, name in enumerate({**self.outline.tracks, **self.looks}, FIRST_ACTOR)}

    def look_of(self, actor: Track) -> Look:
        """Its own, unless it was copied or scaled."""
        return self.looks.get(actor.id, Look(actor.id))

    def was_seen(self, actor: Track) -> bool:
        """Whether any segment has Gaussians of it."""
        return (look := self.look_of(actor)).foreign is not None or look.actor in self.outline.donors

    def edit(self, actor: Track, becomes: Track | None) -> "Cast":
        """Gives an actor another track, or removes it."""
        if actor in self.outline.recording.parked and not self.was_seen(actor):
            raise SimulationError(f"The sensors saw nothing of the parked actor '{actor.id}', so it cannot be edited.")
        return replace(self, changed={**self.changed, actor.id: becomes})

    def scale(self, actor: Track, factor: float) -> "Cast":
        """Makes an actor larger or smaller."""
        look = self.look_of(actor)
        return self.edit(actor, None)._with(scaled_track(actor, factor), replace(look, scale=look.scale * factor))

    def copy(self, original: Track, track: Track, source: "Cast") -> "Cast":
        """Adds an actor that looks like one in `source`, a cast of the same drive."""
        return self._with(track, source.look_of(original))

    def adopt(self, track: Track, shape: Shape, scene: Scene) -> "Cast":
        """Adds an actor from another drive."""
        return self._with(track, Look("", foreign=(shape, scene)))

    def _with(self, track: Track, look: Look) -> "Cast":
        return replace(self, changed={**self.changed, track.id: track}, looks={**self.looks, track.id: look})
