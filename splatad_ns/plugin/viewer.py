"""nerfstudio's viewer as we start it: its server, and what a page shows before anything is touched."""

from dataclasses import replace
from types import SimpleNamespace
from typing import cast

import torch
import viser
from nerfstudio.viewer import viewer as viewer_module
from nerfstudio.viewer.viewer import Viewer
from nerfstudio.viewer.viewer_elements import ViewerControl

from splatad_ns.plugin.viewer_panel.stock import remove_idle_controls
from splatad_ns.scene.scene import Scene
from splatad_ns.simulation import Simulator, pose
from splatad_ns.viewer.page import LOOK_AHEAD, RISE, SCALE, look, set_up_page
from splatad_ns.viewer.server import GuardedServer

THUMBNAIL_SIZE = 2 * SCALE
"""Times --viewer.camera-frustum-scale, whose default would make them a centimetre across."""
CPU_FRAME_RATE = 8
"""Pictures a second while something moves. For nerfstudio's 30, a CPU's would be a few dozen pixels high."""


def guard_viewer() -> None:
    """Has nerfstudio's viewer start a `GuardedServer`. Its own hooks come only once the port is open, so its module is
    given its own view of viser. Other users of viser in this process are left alone."""
    vars(viewer_module)["viser"] = SimpleNamespace(**vars(viser) | {"ViserServer": GuardedServer})


class OpeningView(ViewerControl):
    """Starts a browser just above where the first camera was. The stock view looks at the ground under the vehicle."""

    def _setup(self, viewer: Viewer) -> None:
        super()._setup(viewer)
        scene, server = cast(Scene, viewer.get_model().scene), viewer.viser_server
        set_up_page(server)
        remove_idle_controls(viewer)
        # The page's depth image ends at 17 m, so compositing would hide every box and point beyond that.
        viewer.control_panel._layer_depth.value = False
        viewer.control_panel._layer_depth.set_hidden(True)
        if viewer.trainer is None:
            viewer.pause_train.visible = False
        _hide_thumbnails(viewer)

        @server.on_client_connect
        def _(client: viser.ClientHandle) -> None:
            if scene.device.type == "cpu":
                viewer.render_statemachines[client.client_id].target_fps = CPU_FRAME_RATE

        if scene.recording.cameras:
            first = scene.recording.captures[0]
            with torch.no_grad():
                simulator = Simulator(scene)
                camera = simulator.cameras[first.sensor]
                raised = pose(z=RISE) @ simulator.ego.at(first.time) @ camera.ego_from_sensor
            server.on_client_connect(lambda client: look(client, camera, raised, LOOK_AHEAD))


def _hide_thumbnails(viewer: Viewer) -> None:
    """nerfstudio adds them later, as children of this node."""
    viewer.config = replace(viewer.config, camera_frustum_scale=THUMBNAIL_SIZE * viewer.config.camera_frustum_scale)
    parent = viewer.viser_server.scene.add_frame("/cameras", show_axes=False, visible=False)
    viewer.toggle_cameravis_button()
    viewer.show_images.on_click(lambda _: setattr(parent, "visible", True))
