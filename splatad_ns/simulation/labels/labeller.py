"""The labels of one image or one sweep."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Float32, UInt16
from torch import Tensor

from splatad_ns.drive.log import Track
from splatad_ns.geometry import Trajectory
from splatad_ns.kernels.develop import HORIZON
from splatad_ns.render.body import BodyLayer
from splatad_ns.sensors import Camera, Lidar
from splatad_ns.simulation.labels.coverage import empty_coverage, ray_coverage
from splatad_ns.simulation.labels.flow import optical_flow
from splatad_ns.simulation.labels.instances import OTHER, SKY, VEHICLE, Box, box_of, dominant
from splatad_ns.simulation.labels.projected import Projected
from splatad_ns.simulation.scene_graph import SceneGraph

SAME_DEPTH = 0.01
"""Metres within which a ray ends on the scene, and not on terrain."""


@dataclass(frozen=True, eq=False)
class ImageLabels:
    instances: UInt16[np.ndarray, "H W"]
    """0 for anything else, 1 for the sky, 2 for the road, 3 for the vehicle itself, or one of `Simulator.instances`."""
    boxes: tuple[Box, ...]
    flow: Float32[np.ndarray, "H W 2"]
    """Pixels right and down to the next image; NaN where it is not known."""
    coverage: Float32[np.ndarray, "H W"]
    """From 0 to 1: how well training saw that surface from such a direction and distance."""


@dataclass(frozen=True, eq=False)
class SweepLabels:
    """With a value for each ray, in the sweep's order. A dropped ray has those of what it met."""

    instances: UInt16[np.ndarray, " R"]
    coverage: Float32[np.ndarray, " R"]


@dataclass(frozen=True, eq=False)
class Labeller:
    """Labels what a sensor sees of an edited scene."""

    graph: SceneGraph
    actors: Mapping[str, Track]
    projected: Projected
    sensor: Camera | Lidar
    ray_angle: float
    """By which coverage judges how finely the sensor sees."""
    body: BodyLayer | None = None
    with_terrain: Float[Tensor, " R"] | None = None
    """The rays' depths as they are rendered, if terrain has taken some."""

    def image(self, path: Trajectory, times: tuple[float, float]) -> ImageLabels:
        """`path` is the camera's, and `times` are those of this image and the next."""
        camera, projected = self.sensor, self.projected
        assert isinstance(camera, Camera)
        size, owners = (camera.height, camera.width), self.graph.gaussian_instances[projected.rows]
        found, depth = self._instances(owners, projected.blended(owners[:, None].float()).crossing_depth)
        found = found.where(depth > 0, torch.where(projected.directions[:, 2] > HORIZON, SKY, OTHER)).view(size)
        found = found.masked_fill(self.body.cover >= 0.5, VEHICLE) if self.body else found

        numbers, present = self.graph.instances, found.unique().tolist()
        shown = {numbers[name]: track for name, track in self.actors.items() if numbers[name] in present}
        boxes = tuple(box_of(track, number, found, projected, owners) for number, track in shown.items())
        instances = found.cpu().numpy().astype(np.uint16)
        paths = {number: track.trajectory for number, track in shown.items()}
        flow = optical_flow(camera, path, times, depth.view(size).cpu().numpy(), instances, paths)
        return ImageLabels(instances, boxes, flow, self.coverage().view(size).cpu().numpy())

    def sweep(self) -> SweepLabels:
        """Labels a lidar's rays."""
        owners = self.graph.gaussian_instances[self.projected.rows]
        blended, kind = self.projected.blended(owners[:, None].float()), self.graph.shapes.scene.config.lidar_range
        found, _ = self._instances(owners, blended.median_depth if kind == "median" else blended.expected_depth)
        return SweepLabels(found.cpu().numpy().astype(np.uint16), self.coverage().cpu().numpy())

    def coverage(self) -> Float[Tensor, " R"]:
        """Of each ray."""
        by_camera, shapes = isinstance(self.sensor, Camera), self.graph.shapes
        table = shapes.sightings(by_camera)
        empty = empty_coverage(shapes.tables.sightings(by_camera), shapes.scene.recording, self.projected.position)
        covered = ray_coverage(self.projected, table, empty, self.ray_angle)
        return covered.maximum(self.body.cover.flatten()) if self.body else covered

    def _instances(self, owners: Tensor, depths: Float[Tensor, " R"]) -> tuple[Tensor, Float[Tensor, " R"]]:
        """With the depths as they are rendered."""
        found = dominant(self.projected, owners)
        if self.with_terrain is None:
            return found, depths
        return found.masked_fill((self.with_terrain - depths).abs() > SAME_DEPTH, OTHER), self.with_terrain
