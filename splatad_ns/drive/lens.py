"""Turns the images of a distorted lens into those of a pinhole camera with the same focal length and centre."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np
from jaxtyping import Bool, Float32, UInt8
from scipy import ndimage

from splatad_ns.drive.sensors import Camera


@dataclass(frozen=True, eq=False)
class Undistortion:
    camera: Camera
    sources: Float32[np.ndarray, "2 H W"]
    """The column and row in the recorded image that each pixel is taken from."""
    valid: Bool[np.ndarray, "H W"]
    delay: float
    """Seconds from the middle line of the recorded image to that of the new one."""

    @staticmethod
    def of(camera: Camera, model: Literal["pinhole", "fisheye"], coefficients: Sequence[float]) -> "Undistortion":
        """The models and the order of their coefficients are OpenCV's. Raises `ValueError` if they leave no image."""
        matrix = np.array([[camera.fx, 0, camera.cx - 0.5], [0, camera.fy, camera.cy - 0.5], [0, 0, 1]])
        build = cv2.fisheye.initUndistortRectifyMap if model == "fisheye" else cv2.initUndistortRectifyMap
        size = (camera.width, camera.height)
        x, y = build(matrix, np.array(coefficients, dtype=float), np.eye(3), matrix, size, cv2.CV_32FC1)

        # Far from the centre a polynomial folds back into the image, and shows again what it has shown.
        (x_down, x_across), (y_down, y_across) = np.gradient(x), np.gradient(y)
        inside = (x > -0.5) & (x < camera.width - 0.5) & (y > -0.5) & (y < camera.height - 0.5)
        regions, _ = ndimage.label(inside & (x_across * y_down > x_down * y_across) & (x_across + y_down > 0))
        centre = regions[int(np.clip(camera.cy, 0, camera.height - 1)), int(np.clip(camera.cx, 0, camera.width - 1))]
        valid = (regions == centre) & (regions > 0)
        if valid.mean() < 0.1:
            raise ValueError(f"the distortion of {camera.name} leaves {valid.mean():.0%} of its image")

        # A new line is a curve in the recorded image. The straight line of best fit stands for its times.
        rows, columns = valid.nonzero()
        lines, recorded, count = (rows, y, camera.height) if camera.reads_rows else (columns, x, camera.width)
        slope, shift = np.polyfit(lines - (count - 1) / 2, recorded[valid] - (count - 1) / 2, 1).tolist()
        pinhole = replace(camera, readout_time=camera.readout_time * slope)
        return Undistortion(pinhole, np.stack([x, y]), valid, camera.readout_sign * camera.readout_time * shift / count)

    def image(self, pixels: UInt8[np.ndarray, "H W 3"]) -> UInt8[np.ndarray, "H W 3"]:
        straight = cv2.remap(pixels, self.sources[0], self.sources[1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        return straight * self.valid[..., None]

    def mask(self, usable: Bool[np.ndarray, "H W"]) -> Bool[np.ndarray, "H W"]:
        """A pixel is usable only if all that it is interpolated from are."""
        core = ndimage.minimum_filter(usable, size=3).astype(np.float32)
        shares = cv2.remap(core, self.sources[0], self.sources[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return self.valid & (shares > 0.999)
