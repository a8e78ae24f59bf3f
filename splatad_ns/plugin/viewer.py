"""Our additions to nerfstudio's viewer."""

from typing import cast

import numpy as np
import torch
import viser
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO, Viewer
from nerfstudio.viewer.viewer_elements import ViewerControl

from splatad_ns.scene.scene import Scene

RISE = 0.3
"""Metres above the sensor, so that its thumbnail does not cover the view."""
LOOK_AHEAD = 5.0
"""Metres to the point about which the view orbits."""


class OpeningView(ViewerControl):
    """Starts a browser just above where the first sensor was. The stock view looks at the ground under the vehicle."""

    def _setup(self, viewer: Viewer) -> None:
        super()._setup(viewer)
        scene = cast(Scene, viewer.get_model().scene)
        first = scene.recording.captures[0]
        with torch.no_grad():
            motion = scene.rig.viewpoint(first.sensor, first.time).motion
        position = motion.position.numpy(force=True) + np.array([0, 0, RISE])
        forward = motion.rotation[:, 2 if scene.recording.cameras else 0].numpy(force=True)

        @viewer.viser_server.on_client_connect
        def _(client: viser.ClientHandle) -> None:
            with client.atomic():
                client.camera.position = position * VISER_NERFSTUDIO_SCALE_RATIO
                client.camera.look_at = (position + LOOK_AHEAD * forward) * VISER_NERFSTUDIO_SCALE_RATIO
