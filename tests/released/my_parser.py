"""A third party's parser, as datasets.md of 0.1.0 says to write one. Its sweeps are compensated points in the world."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import yaml

from splatad_ns.drive import files
from splatad_ns.drive.drops import sweep_from_points
from splatad_ns.drive.log import DriveLog, ImageCapture, Origin, SweepCapture
from splatad_ns.drive.motion import uncompensate
from splatad_ns.drive.trajectory import Trajectory
from splatad_ns.simulation import Camera, Lidar


@dataclass
class MyRig:
    """Logs from my rig."""

    data: Path | None = None
    """The log's folder."""

    @staticmethod
    def recognises(path: Path) -> bool:
        return (path / "my_rig.yaml").is_file()

    def read(self) -> DriveLog:
        with files.reading(self.data / "my_rig.yaml"):
            rig = yaml.safe_load((self.data / "my_rig.yaml").read_text())
            stamps, poses = np.array(rig["times_ns"]), np.array(rig["poses"])
            camera = Camera("front", np.array(rig["ego_from_camera"]), *rig["lens"])
            lidar = Lidar("top", np.array(rig["ego_from_lidar"]), *rig["beams"])
        origin = Origin(int(stamps[0]), tuple(poses[0, :3, 3].tolist()))
        poses[:, :3, 3] -= origin.position
        times = (stamps - origin.time_ns) / 1e9
        ego = Trajectory(times, poses)

        def sweep(frame):
            with files.reading(path := self.data / f"{frame}.npz"), np.load(path) as cloud:
                points = uncompensate(cloud["points"] - origin.position, times[frame] + cloud["times"], lidar, ego)
                return sweep_from_points(lidar, points, cloud["times"], cloud["rings"], cloud["intensities"])

        def image(frame):
            with files.reading(path := self.data / f"{frame}.npz"), np.load(path) as cloud:
                return cloud["image"]

        images = tuple(ImageCapture(camera, frame, time, partial(image, frame)) for frame, time in enumerate(times))
        sweeps = tuple(SweepCapture(lidar, frame, time, partial(sweep, frame)) for frame, time in enumerate(times))
        return DriveLog(self.data.name, ego, (camera,), (lidar,), images, sweeps, origin=origin)
