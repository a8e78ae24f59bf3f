"""What labels need to know of each of a scene's Gaussians, worked out when it is first asked for."""

from dataclasses import dataclass
from functools import cached_property

from jaxtyping import Bool, Int64
from torch import Tensor

from splatad_ns.scene.scene import Scene
from splatad_ns.sensors import Camera, Lidar
from splatad_ns.simulation.labels import instances
from splatad_ns.simulation.labels.coverage import Sightings


@dataclass(frozen=True, eq=False)
class Tables:
    scene: Scene

    @cached_property
    def on_road(self) -> Bool[Tensor, " N"]:
        return instances.on_road(self.scene) & (self.parked_places < 0)

    @cached_property
    def parked_places(self) -> Int64[Tensor, " N"]:
        return instances.parked_places(self.scene)

    def sightings(self, by_camera: bool) -> Sightings:
        """Those of the cameras, or of the lidars."""
        return self._by_cameras if by_camera else self._by_lidars

    @cached_property
    def _by_cameras(self) -> Sightings:
        return Sightings.of(self.scene, Camera).doubting(self.scene, self._by_lidars)

    @cached_property
    def _by_lidars(self) -> Sightings:
        return Sightings.of(self.scene, Lidar)
