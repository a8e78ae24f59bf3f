"""The Render and Export tabs' commands. A page names no folder, and nothing that it types becomes markup."""

import json
import re
import shlex
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import CellType, FunctionType, SimpleNamespace
from typing import Any
from unittest import mock

import viser
import yaml
from nerfstudio.viewer.viewer import Viewer

from splatad_ns.plugin.camera_path import EDITS_KEY
from splatad_ns.plugin.messages import RunError
from splatad_ns.plugin.viewer_panel.stock import stock_control, stock_tab
from splatad_ns.simulation import Scenario
from splatad_ns.viewer.events import Events

PLAIN_NAME = re.compile(r"\w[\w .-]{0,59}")
EXPORTS = {"Gaussians": "gaussian-splat", "Point cloud": "pointcloud", "Camera poses": "cameras"}


class CameraPaths:
    """Has the Render tab load its paths from the run's folder and save them there, with the page's edits.

    The stock tab writes into the dataset's folder under any name, over whatever is there.
    """

    def __init__(self, viewer: Viewer, events: Events, scenario: Callable[[], Scenario]) -> None:
        self._viewer, self._scenario, self._run = viewer, scenario, viewer.log_filename.parent.absolute()
        tab = stock_tab(viewer.viser_server, "Render")
        self._name = stock_control(tab, "Render name")
        load, generate = stock_control(tab, "Load Path"), stock_control(tab, "Generate Command")
        load.on_click(_rebound(load._impl.update_cb.pop(), datapath=self._run))
        self._stock_writer = generate._impl.update_cb.pop()
        generate.on_click(lambda event: events.post(lambda: self._generate(event.client)))

    def _generate(self, client: viser.ClientHandle) -> None:
        name = self._name.value.strip()
        if not PLAIN_NAME.fullmatch(name):
            raise RunError("Give a Render name of up to 60 letters, digits, spaces, dots and dashes, with no folder.")
        content, path = json.dumps(self._path()), self._run / "camera_paths" / f"{name}.json"
        path.parent.mkdir(exist_ok=True)
        try:
            with path.open("x", encoding="utf8") as file:
                file.write(content)
        except FileExistsError as error:
            if path.read_bytes() != content.encode():  # a second click shows the command again
                raise RunError(f"{path} exists. Give another Render name, so that nothing is overwritten.") from error
        files = ["--camera-path-filename", path, "--output-path", self._run / "renders" / f"{name}.mp4"]
        look = ["--camera-idx", self._viewer.current_camera_idx]
        _show(client, ["ns-render", "camera-path", "--load-config", self._run / "config.yml", *files, *look])

    def _path(self) -> dict[str, Any]:
        """In nerfstudio's format, which only its button's callback can write. Its dialog goes to no page."""
        with tempfile.TemporaryDirectory() as folder:
            write = _rebound(self._stock_writer, datapath=Path(folder), render_name_text=SimpleNamespace(value="path"))
            write(mock.MagicMock())
            written = Path(folder, "camera_paths", "path.json")
            content = json.loads(written.read_bytes()) if written.exists() else {}
        if not content.get("camera_path"):
            raise RunError("A camera path needs two keyframes. Move the view, and click Add Keyframe at each place.")
        scenario = self._scenario()
        edited = scenario.entry.actors or scenario.entry.lighting
        return content | ({EDITS_KEY: yaml.safe_load(scenario.text())} if edited else {})


def replace_export_tab(viewer: Viewer) -> None:
    """Fills the Export tab with fixed commands. The stock one puts a typed folder into Markdown, from where viser loads
    any image that it names."""
    gui, run = viewer.viser_server.gui, viewer.log_filename.parent.absolute()
    with stock_tab(viewer.viser_server, "Export") as tab:
        for child in list(tab._children.values()):
            child.remove()
        gui.add_markdown("<small>Each shows the command that exports the scene as trained, without the edits.</small>")
        for label, mode in EXPORTS.items():
            command = ["ns-export", mode, "--load-config", run / "config.yml", "--output-dir", run / "exports"]
            button = gui.add_button(label, icon=viser.Icon.TERMINAL_2)
            button.on_click(lambda event, command=command: _show(event.client, command))  # type: ignore[misc]


def _show(client: viser.ClientHandle, command: list[Any]) -> None:
    # viser takes `![` for an image even in a code block. It can only occur in quotes, where a shell reads this alike.
    line = shlex.join(map(str, command)).replace("![", "!''[")
    fence = "`" * (3 + line.count("`"))
    with client.gui.add_modal("Run this command") as modal:
        client.gui.add_markdown(f"{fence}\n{line}\n{fence}")
        client.gui.add_button("Close").on_click(lambda _: modal.close())


def _rebound(function: FunctionType, **values: object) -> FunctionType:
    """A copy of a nested function that sees these values in place of its enclosing function's variables."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    assert values.keys() <= cells.keys(), "nerfstudio's Render tab has changed"
    cells |= {name: CellType(value) for name, value in values.items()}
    return FunctionType(function.__code__, function.__globals__, closure=tuple(cells.values()))
