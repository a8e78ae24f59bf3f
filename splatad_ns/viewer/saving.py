"""The edits as a scenario file. A page chooses neither its folder nor its name."""

import itertools
import os
from collections.abc import Callable
from pathlib import Path

import viser

from splatad_ns.simulation import Scenario
from splatad_ns.viewer.events import Events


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
