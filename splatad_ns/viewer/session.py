"""The page's edits as data: the simulator that they make of a scene that may still be training, and their file."""

import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
import viser

from splatad_ns.lighting.settings import Lighting
from splatad_ns.scene.scene import Scene
from splatad_ns.simulation import Scenario, SimulationError, Simulator
from splatad_ns.viewer.events import Events


@dataclass(frozen=True)
class Edit:
    """In the frame of the actor's recorded box, at every time. A hidden actor keeps its shift for when it is shown."""

    hidden: bool = False
    forward: float = 0.0
    left: float = 0.0
    yaw_deg: float = 0.0


def scenario_of(edits: Mapping[str, Edit]) -> Scenario:
    """The scenario that makes these edits."""

    def entry(actor: str, hidden: bool, **shift: float) -> dict[str, Any]:
        return {"id": actor, "remove": True} if hidden else {"id": actor, "shift": shift}

    return Scenario.of({"actors": [entry(actor, **asdict(edit)) for actor, edit in edits.items()]})


class EditSession:
    """Whatever is shown comes from applying the scenario that would be saved, so the two cannot differ.

    Args:
        lock: Training holds it while it changes the scene.
        steps: Counts those changes.
        tell: Hears of an edit that training has made impossible, and that was therefore undone.
    """

    def __init__(
        self, scene: Scene, lock: AbstractContextManager[Any], steps: Callable[[], int], tell: Callable[[str], None]
    ) -> None:
        self.scene, self.steps, self._lock, self._tell = scene, steps, lock, tell
        self.edits: Mapping[str, Edit] = {}
        self.lighting: Lighting | None = None
        self._built = steps()
        self._recorded = self._edited = Simulator(scene)

    def scenario(self) -> Scenario:
        """The edits and the lighting, as they would be saved."""
        return scenario_of(self.edits).with_lighting(self.lighting)

    def shown(self) -> Simulator:
        """The simulator with the edits, once training has let go of the scene."""
        with self.held() as (_, edited):
            return edited

    @contextmanager
    def held(self) -> Iterator[tuple[Simulator, Simulator]]:
        """The scene as recorded and as edited. Training waits meanwhile."""
        with self._lock, torch.no_grad():
            edited = self.edited()
            yield self._recorded, edited

    def edit(self, actor: str, edit: Edit) -> None:
        """Replaces an actor's edit. One that is refused leaves everything as it was."""
        scenario_of({actor: replace(edit, hidden=False)})  # checks the shift of a hidden actor too
        edits = {name: each for name, each in {**self.edits, actor: edit}.items() if each != Edit()}
        if edits != self.edits:
            with self.held() as (recorded, _):
                self._edited, self.edits = scenario_of(edits).with_lighting(self.lighting).apply(recorded), edits

    def light(self, lighting: Lighting | None) -> None:
        """Replaces the lighting."""
        with self.held() as (_, edited):
            self._edited, self.lighting = edited.with_lighting(lighting), lighting

    def reset(self) -> None:
        """Undoes the edits of all actors, and keeps the lighting."""
        with self.held() as (recorded, _):
            self._edited, self.edits = recorded.with_lighting(self.lighting), {}

    def edited(self) -> Simulator:
        """The simulator with the edits, made anew if training has taken a step. The caller holds the lock."""
        if self._built != self.steps():
            recorded = Simulator(self.scene)
            edited, kept = recorded.with_lighting(self.lighting), {}
            for actor, edit in self.edits.items():
                try:
                    edited, kept[actor] = scenario_of({actor: edit}).apply(edited), edit
                except SimulationError as error:
                    self._tell(f"An edit was undone. {error}")
            self._recorded, self._edited, self.edits, self._built = recorded, edited, kept, self.steps()
        return self._edited


def add_saving(server: viser.ViserServer, events: Events, scenario: Callable[[], Scenario], folder: Path) -> None:
    """Adds the buttons that save the scenario under a new number in `folder`, and that download it."""

    def save() -> None:
        numbered = (folder / f"scenario-{number}.yaml" for number in itertools.count(1))
        path = next(path for path in numbered if not os.path.lexists(path))
        scenario().save(path)
        events.tell(f"Saved {path}")

    events.on(server.gui.add_button("Save scenario", icon=viser.Icon.DEVICE_FLOPPY, hint="In the run's folder"), save)
    add_download(server, events, scenario)


def add_download(server: viser.ViserServer, events: Events, scenario: Callable[[], Scenario]) -> None:
    """Adds the button that sends the scenario to the browser."""

    def download(client: viser.ClientHandle) -> None:
        client.send_file_download("scenario.yaml", scenario().text().encode())

    button = server.gui.add_button("Download scenario", icon=viser.Icon.DOWNLOAD)
    button.on_click(lambda event: events.post(lambda: download(event.client) if event.client else None))
