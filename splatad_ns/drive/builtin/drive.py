"""The built-in drive: a world, a rig that drives through it, and the log that the rig records."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from jaxtyping import UInt8

from splatad_ns.drive.builtin import rig
from splatad_ns.drive.builtin.camera import cast_camera
from splatad_ns.drive.builtin.lidar import cast_lidar
from splatad_ns.drive.builtin.traffic import ego_trajectory, traffic
from splatad_ns.drive.builtin.world import World
from splatad_ns.drive.log import Capture, DriveLog, ImageCapture, Origin, SweepCapture
from splatad_ns.geometry import Trajectory
from splatad_ns.sensors import Camera, Lidar


@dataclass(frozen=True, eq=False)
class BuiltinDrive:
    world: World
    ego: Trajectory
    cameras: tuple[Camera, ...]
    lidar: Lidar
    frames: int

    def log(self) -> DriveLog:
        """The log that the rig records. Each capture is cast whenever it is loaded."""
        captures: list[Capture] = []
        for camera in self.cameras:
            mask = camera.lens.seen()
            for frame in range(self.frames):
                time = frame * rig.FRAME_TIME + rig.trigger_delay(camera)
                captures.append(ImageCapture(camera, frame, time, partial(self._image, camera, time), mask))
        for frame in range(self.frames):
            time = frame * rig.FRAME_TIME
            load = partial(cast_lidar, self.world, self.lidar, self.ego, time)
            captures.append(SweepCapture(self.lidar, frame, time, load))
        tracks = [actor.track for actor in self.world.actors]
        name = f"demo-{self.world.seed}" + ("-harsh" if self.world.harsh else "")
        return DriveLog.of(name, self.ego, captures, tracks, Origin())

    def _image(self, camera: Camera, time: float) -> UInt8[np.ndarray, "H W 3"]:
        return cast_camera(self.world, camera, self.ego, time).image


def generate(
    *,
    seed: int,
    frames: int,
    speed: float,
    width: int,
    height: int,
    cameras: int,
    beams: int,
    columns: int,
    harsh: bool,
    fisheye: bool,
) -> BuiltinDrive:
    """Builds the world and the rig from the options of the `demo` parser, which checks them and has defaults."""
    duration = (frames - 1) * rig.FRAME_TIME
    return BuiltinDrive(
        world=World(seed, traffic(seed, speed, duration), harsh),
        ego=ego_trajectory(speed, duration),
        cameras=rig.cameras(cameras, width, height, fisheye),
        lidar=rig.lidar(beams, columns),
        frames=frames,
    )
