"""Scores relighting against the built-in drive's ray-cast truth."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy.ndimage import binary_dilation, binary_erosion

from splatad_ns.drive.builtin import BuiltinDrive, View, cast_camera, cast_rays
from splatad_ns.drive.builtin.layout import KERB
from splatad_ns.geometry import to_parent
from splatad_ns.lighting.frustum import vector
from splatad_ns.lighting.gbuffer import GBuffer
from splatad_ns.lighting.lights import Directional, Point, angles_of
from splatad_ns.lighting.settings import Lighting, Normals
from splatad_ns.lighting.shading import visibility
from splatad_ns.render.frame import Frame
from splatad_ns.sensors import Camera
from splatad_ns.simulation import Simulator

REACH = 40.0
"""Metres from the camera within which shadows are scored."""
CLEAR = 3
"""Pixels from any true shadow or other surface, beyond which a shadow on the road counts as acne."""
RIM = 8
"""Pixels to each side of the sky's edge in which a halo is measured."""
Mask = Bool[np.ndarray, "H W"]


@dataclass(frozen=True)
class Truth:
    """The surfaces that one image truly shows."""

    view: View
    points: Float[np.ndarray, "H W 3"]
    time: float

    @staticmethod
    def of(drive: BuiltinDrive, camera: Camera, time: float) -> "Truth":
        """Casts the rays of a camera on the drive's vehicle."""
        view, pose = cast_camera(drive.world, camera, drive.ego, time), drive.ego.at(time) @ camera.ego_from_sensor
        points = camera.lens.rays() * np.nan_to_num(view.depth, posinf=0)[..., None]
        return Truth(view, to_parent(pose, points), time)

    @property
    def road(self) -> Mask:
        return (self.view.normals[..., 2] > 0.999) & (np.abs(self.points[..., 2]) < 0.02)

    @property
    def walls(self) -> Mask:
        """Flat, upright, still, and beyond the kerb."""
        upright = np.abs(self.view.normals[..., :2]).max(axis=-1) > 0.9999
        return upright & (self.view.actors < 0) & (np.abs(self.points[..., 1]) > KERB + 2)

    def shadows(self, drive: BuiltinDrive, light: Directional | Point) -> tuple[Mask, Mask]:
        """The pixels that face the light, and those of them that it does not reach."""
        if isinstance(light, Directional):
            towards, reach = np.broadcast_to(light.towards_light, self.points.shape), np.full(self.road.shape, np.inf)
            scored = self.view.depth < REACH
        else:
            reach = np.linalg.norm(towards := light.position - self.points, axis=-1)
            scored = (self.view.depth < REACH) & (reach < light.range)
        scored &= (towards * self.view.normals).sum(axis=-1) > 0
        starts, shadowed = self.points + 0.01 * self.view.normals, np.zeros_like(scored)
        shadowed[scored] = cast_rays(drive.world, starts[scored], towards[scored], self.time) < reach[scored]
        return scored, shadowed


def trial_lights(drive: BuiltinDrive, time: float) -> dict[str, Directional | Point]:
    """The drive's own sun, a lamp over the road ahead, and two lights that graze the road."""
    azimuth, elevation = angles_of(drive.world.sun)
    ego = drive.ego.at(time)
    return {
        "sun": Directional(azimuth_deg=azimuth, elevation_deg=elevation),
        "point": Point(position=vector(ego[:3] @ (10, 0, 4, 1)), range=30),
        "low sun": Directional(azimuth_deg=180, elevation_deg=10),
        "low point": Point(position=vector(ego[:3] @ (3, 0, 0.7, 1)), range=90),
    }


def gbuffer_at(simulator: Simulator, camera: Camera, time: float) -> GBuffer:
    """A camera's G-buffer, with the normals and the depth that the simulator's lighting names."""
    return frame_at(simulator, camera, time).gbuffer(simulator.lighting or Lighting())


def frame_at(simulator: Simulator, camera: Camera, time: float) -> Frame:
    """A camera's frame before it is relit."""
    return simulator.with_lighting(None).frame(camera, simulator.viewpoint(camera, time))


@torch.no_grad()
def score_lighting(
    simulator_at: Callable[[float], Simulator], drive: BuiltinDrive, times: Sequence[float]
) -> dict[str, float]:
    """Scores normals, shadows and the sky's edge over every camera at these times, with global shutters."""
    angles, shares, wholes = defaultdict(list), Counter[str](), Counter[str]()
    for time in times:
        simulator = simulator_at(time)
        for recorded in drive.cameras:
            truth = Truth.of(drive, replace(recorded, readout_time=0), time)
            camera = replace(simulator.cameras[recorded.name], readout_time=0)
            gbuffers = {k: gbuffer_at(simulator.with_lighting({"normals": k}), camera, time) for k in get_args(Normals)}
            for kind, gbuffer in gbuffers.items():
                cosines = (gbuffer.normals.permute(1, 2, 0).cpu().numpy() * truth.view.normals).sum(axis=-1)
                for place, mask in (("road", truth.road), ("walls", truth.walls)):
                    angles[f"{kind} normals, {place}"].append(np.degrees(np.arccos(cosines[mask].clip(-1, 1))))
            ratios, casters = _halos(gbuffers["filtered"], truth), frame_at(simulator, camera, time).casters()
            for name, light in trial_lights(drive, time).items():
                scored, true = truth.shadows(drive, light)
                ours = scored & (visibility(gbuffers["filtered"], light, casters).cpu().numpy() < 0.5)
                clear = binary_erosion(truth.road & scored & ~true, iterations=CLEAR)
                ratios |= {f"{name}, IoU": (ours & true, ours | true), f"{name}, acne": (ours & clear, clear)}
            for name, (share, whole) in ratios.items():
                shares[name] += share.sum()
                wholes[name] += whole.sum()
    medians = {name: float(np.median(np.concatenate(parts))) for name, parts in angles.items()}
    return medians | {name: float(shares[name] / whole) for name, whole in wholes.items() if whole}


def _halos(gbuffer: GBuffer, truth: Truth) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Their mean widths in pixels, as areas over the length of the sky's edge."""
    sky, ours = np.isinf(truth.view.depth), gbuffer.sky.cpu().numpy()
    edge, rim = (
        sky & binary_dilation(~sky),
        binary_dilation(sky, iterations=RIM) & binary_dilation(~sky, iterations=RIM),
    )
    return {"sky lit as surface": ((1 - ours)[rim & sky], edge), "surface lit as sky": (ours[rim & ~sky], edge)}
