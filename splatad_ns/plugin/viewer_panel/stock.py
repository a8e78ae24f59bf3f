"""nerfstudio's own controls: finds them, and takes away those that do nothing here."""

from typing import Any

import viser
from nerfstudio.viewer.viewer import Viewer


def stock_tab(server: viser.ViserServer, label: str) -> viser.GuiTabHandle:
    """nerfstudio's tab with this label."""
    children = server.gui._container_handle_from_id["root"]._children.values()
    tabs = next(child for child in children if isinstance(child, viser.GuiTabGroupHandle))
    return tabs._tabs[tabs._labels.index(label)]


def stock_control(tab: viser.GuiTabHandle, label: str) -> Any:
    """The control with this label in one of nerfstudio's tabs."""
    controls: list[Any] = [child for child in tab._children.values() if hasattr(child, "_impl")]
    return next(control for control in controls if control._impl.label == label)


def remove_idle_controls(viewer: Viewer) -> None:
    """Removes the controls for crops, for other cameras than pinholes, and for Train Util, which nerfstudio never
    reads. A removed control takes no messages either."""
    server, panel = viewer.viser_server, viewer.control_panel
    panel.update_control_panel()  # hides the crop's fields and handles, which it would otherwise do once they are gone
    crop: Any = panel._crop_viewport.gui_handle
    crop_folder: Any = server.gui._container_handle_from_id[crop._impl.parent_container_id]
    crop_folder.remove()
    stock_control(stock_tab(server, "Render"), "Camera type").remove()
    for element in (panel._train_speed, panel._train_util):
        element.remove()
