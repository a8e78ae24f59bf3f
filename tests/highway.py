"""A flat highway on which all that can stay put in an image does: lane lines, a guard rail, mountains and the sky."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from splatad_ns.drive.log import DriveLog, ImageCapture
from splatad_ns.geometry import Trajectory, rigid
from splatad_ns.sensors import Camera

WIDTH, HEIGHT, FOCAL, CAMERA_HEIGHT = 240, 140, 140.0, 1.6
OPTICAL = Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
ASPHALT = np.random.default_rng(0).normal(size=(256, 256))


@dataclass
class Highway:
    frames: int = 8
    step: float = 3.0
    """Metres from one frame to the next."""
    yaw: float = 0.0
    """Of the camera, in degrees."""
    mounting_error: float = 0.0
    """Degrees of yaw, and as many of pitch, that the log does not know of."""
    curvature: float = 1e-7
    rocking: float = 0.0
    """Degrees by which the vehicle rolls to and fro."""
    grain: float = 8.0
    """Of the asphalt, in levels of 255."""
    sky: float = 255.0
    light: float = 1.0
    car_ahead: float | None = None
    """Metres to its rear."""
    shadow: bool = False
    """Whether the vehicle's own shadow lies to its left."""

    def log(self):
        headings = self.curvature * self.step * np.arange(self.frames)
        places = np.column_stack([np.sin(headings), 1 - np.cos(headings), 0 * headings]) / self.curvature
        rolls = np.radians(self.rocking) * np.sin(2.0 * np.arange(self.frames))
        poses = rigid(Rotation.from_euler("ZX", np.column_stack([headings, rolls])), places)
        camera = Camera("front", self._mount(0), WIDTH, HEIGHT, FOCAL, FOCAL, WIDTH / 2, HEIGHT / 2)
        pictures = [
            self._picture(pose, heading, frame)
            for frame, (pose, heading) in enumerate(zip(poses, headings, strict=True))
        ]
        images = tuple(ImageCapture(camera, n, n / 10, picture.copy) for n, picture in enumerate(pictures))
        return DriveLog("highway", Trajectory(np.arange(self.frames) / 10, poses), (camera,), (), images, ())

    def _mount(self, error):
        return rigid(
            Rotation.from_euler("ZY", [self.yaw + error, error], degrees=True) * OPTICAL, [0, 0, CAMERA_HEIGHT]
        )

    def _picture(self, world_from_ego, heading, frame):
        """Cast at twice the size, so that edges fall between pixels."""
        pose = world_from_ego @ self._mount(self.mounting_error)
        v, u = (np.indices((2 * HEIGHT, 2 * WIDTH)) + 0.5) / 2
        rays = np.stack([(u - WIDTH / 2) / FOCAL, (v - HEIGHT / 2) / FOCAL, np.ones_like(u)], axis=-1) @ pose[:3, :3].T
        azimuth, slope = np.arctan2(rays[..., 1], rays[..., 0]), rays[..., 2] / np.hypot(rays[..., 0], rays[..., 1])
        reach = CAMERA_HEIGHT / np.maximum(-slope, 1e-3)
        x, y = pose[0, 3] + reach * np.cos(azimuth), pose[1, 3] + reach * np.sin(azimuth)
        left = 1 / self.curvature - np.hypot(x, y - 1 / self.curvature)
        grey = 90 + self.grain * ASPHALT[(8 * x).astype(int) % 256, (8 * y).astype(int) % 256]
        grey[np.abs(np.abs(left) - 1.8) < 0.1] = 220
        grey[(np.abs(np.abs(left) - 5.4) < 0.15) & (x % 7 < 3)] = 220
        grey[np.abs(left) > 7] = 50
        grey[np.abs(np.abs(left) - 12) < 2] = 170

        ahead, aside = np.cos(azimuth - heading), np.sin(azimuth - heading)
        if self.shadow:
            grey[(aside > 0) & (reach * (aside + 1.5 * np.abs(ahead)) < 9)] *= 0.4
        mountains = 0.1 + 0.05 * np.sin(9 * azimuth) + 0.02 * np.sin(31 * azimuth)
        grey = np.where(slope > mountains, self.sky, np.where(slope > 0, 70, grey))
        if self.car_ahead:
            across, up = np.abs(self.car_ahead * aside / ahead), CAMERA_HEIGHT + self.car_ahead * slope / ahead
            car = (across < 0.9) & (up > 0) & (up < 1.5)
            grey[car] = np.where((up % 0.5 < 0.25) & (across < 0.7), 200, 20)[car]
        grey = self.light * grey.reshape(HEIGHT, 2, WIDTH, 2).mean(axis=(1, 3))
        noise = np.random.default_rng(frame).normal(0, 1.5, (HEIGHT, WIDTH, 1))
        return (grey[..., None] + noise).clip(0, 255).astype(np.uint8).repeat(3, axis=2)
