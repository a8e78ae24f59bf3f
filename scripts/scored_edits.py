"""Edits to a scene of the built-in drive, scored against the same edits to the world that it was cast from."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
from jaxtyping import UInt8
from scipy.spatial import KDTree

from splatad_ns.drive.builtin import BuiltinDrive, cast_camera, cast_lidar
from splatad_ns.evaluation.metrics import chamfer_distance
from splatad_ns.sensors import Camera, Lidar, Sweep
from splatad_ns.simulation import Simulator, lidar_model, paths

REMOVED, TURNED = "overtaking-0", "turning"
NEAR = 0.2
"""Metres within which a point has a match."""

Captures = tuple[UInt8[np.ndarray, "H W 3"], Sweep]


@dataclass(frozen=True)
class Edit:
    name: str
    simulator: Simulator
    truth: BuiltinDrive
    camera: Camera
    lidar: Lidar

    def rendered(self, time: float) -> Captures:
        """The image and the sweep of the edited scene."""
        return self.simulator.render_camera(self.camera, time).rgb, self.simulator.render_lidar(self.lidar, time)

    def cast(self, time: float) -> Captures:
        """The image and the sweep of the edited world, by ray casting."""
        world, ego, camera, lidar = self.truth.world, self.truth.ego, self.truth.cameras[0], self.truth.lidar
        return cast_camera(world, camera, ego, time).image, cast_lidar(world, lidar, ego, time)


def edits(simulator: Simulator, drive: BuiltinDrive) -> Iterator[Edit]:
    """Five edits, of which the first changes nothing. Each is seen by the front camera and the lidar."""
    same = Edit(
        "As recorded", simulator, drive, simulator.cameras[drive.cameras[0].name], simulator.lidars[drive.lidar.name]
    )
    yield same
    shifted = replace(drive, ego=drive.ego.offset_by(paths.pose(y=-2)))
    yield replace(same, name="2 m to the right", simulator=simulator.shift_ego(left=-2), truth=shifted)
    emptier = replace(drive, world=drive.world.without(REMOVED))
    yield replace(same, name="A car removed", simulator=simulator.remove_actor(REMOVED), truth=emptier)
    yaw = math.radians(30)
    turned = replace(drive, world=drive.world.with_actor(drive.world.actor(TURNED).moved(yaw=yaw)))
    yield replace(same, name="A car turned by 30°", simulator=simulator.move_actor(TURNED, yaw=yaw), truth=turned)

    lidar = lidar_model("pandar64", drive.lidar.ego_from_sensor)
    lens = replace(same.camera.lens, fx=1.3 * same.camera.fx, fy=1.3 * same.camera.fy)
    refitted = replace(drive, lidar=lidar, cameras=(drive.cameras[0].with_lens(lens),))
    yield Edit("A Pandar64 and a longer lens", simulator, refitted, same.camera.with_lens(lens), lidar)


def score_edits(
    simulator: Simulator, drive: BuiltinDrive, times: Sequence[float]
) -> dict[str, dict[str, tuple[float, float]]]:
    """By edit and metric: how close the unedited render comes to the edited truth, and how close the edited one."""
    all_edits = list(edits(simulator, drive))
    unedited, recorded = ([make(time) for time in times] for make in (all_edits[0].rendered, all_edits[0].cast))
    scores = {}
    for edit in all_edits:
        truths, edited = ([make(time) for time in times] for make in (edit.cast, edit.rendered))
        before, after = (list(map(_closeness, renders, truths, recorded)) for renders in (unedited, edited))
        scores[edit.name] = {name: (fmean(s[name] for s in before), fmean(s[name] for s in after)) for name in after[0]}
    return scores


def _closeness(rendered: Captures, truth: Captures, recorded: Captures) -> dict[str, float]:
    """The clouds are compared in the lidar's frame, as a vehicle would get them. The range error is the median over
    the returns that the edit changed, so only the same lidar has one."""
    ranges, true, was = (sweep.ranges for _, sweep in (rendered, truth, recorded))
    changed = (np.abs(true - was) > NEAR) & (true > 0) if len(true) == len(was) else np.zeros(0, bool)
    local = {"range_error": float(np.median(np.abs(ranges - true)[changed]))} if changed.any() else {}
    ours, theirs = (sweep.points()[sweep.returned] for _, sweep in (rendered, truth))
    matched = [np.mean(KDTree(a).query(b)[0] < NEAR) for a, b in ((ours, theirs), (theirs, ours))]
    return local | {
        "psnr": float(-10 * np.log10(np.square((rendered[0] / 255) - (truth[0] / 255)).mean())),
        "f_score": float(2 * matched[0] * matched[1] / max(sum(matched), 1e-9)),
        "chamfer_distance": chamfer_distance(ours, theirs),
    }
