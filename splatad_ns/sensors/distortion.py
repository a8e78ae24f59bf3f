"""Turns the images of a distorted lens into those of a pinhole camera with the same focal length and centre."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np
from jaxtyping import Bool, Float32, Float64, UInt8
from scipy import ndimage

from splatad_ns.sensors import Camera, Pinhole

Model = Literal["pinhole", "fisheye"]


@dataclass(frozen=True, eq=False)
class Undistortion:
    camera: Camera
    sources: Float32[np.ndarray, "2 H W"]
    """The column and row in the recorded image that each pixel is taken from."""
    valid: Bool[np.ndarray, "H W"]
    delay: float
    """Seconds from the middle line of the recorded image to that of the new one."""
    kept_share: float
    """Of the recorded image's pixels. The others fall outside the new one."""

    @staticmethod
    def of(camera: Camera, model: Model, coefficients: Sequence[float]) -> "Undistortion":
        """The resampling for one of OpenCV's lens models. Raises `ValueError` if it leaves no image."""
        matrix = Pinhole(camera.width, camera.height, **camera.opencv_intrinsics).matrix
        build = cv2.fisheye.initUndistortRectifyMap if model == "fisheye" else cv2.initUndistortRectifyMap
        size = (camera.width, camera.height)
        x, y = build(matrix, np.array(coefficients, dtype=float), np.eye(3), matrix, size, cv2.CV_32FC1)

        # Far from the centre a polynomial folds back into the image, and shows again what it has shown.
        (x_down, x_across), (y_down, y_across) = np.gradient(x), np.gradient(y)
        inside = (x > -0.5) & (x < camera.width - 0.5) & (y > -0.5) & (y < camera.height - 0.5)
        areas = x_across * y_down - x_down * y_across
        regions, _ = ndimage.label(inside & (areas > 0) & (x_across + y_down > 0))
        column, row = np.clip(camera.lens.project(0, 0, 1), 0, np.subtract(size, 1)).astype(int)
        valid = (regions == regions[row, column]) & (regions > 0)
        if valid.mean() < 0.1:
            raise ValueError(f"the distortion of {camera.name} leaves {valid.mean():.0%} of its image")

        # A new line is a curve in the recorded image. The straight line of best fit stands for its times.
        rows, columns = valid.nonzero()
        lines, recorded, count = (rows, y, camera.height) if camera.reads_rows else (columns, x, camera.width)
        slope, shift = np.polyfit(lines - (count - 1) / 2, recorded[valid] - (count - 1) / 2, 1).tolist()
        pinhole = replace(camera, readout_time=camera.readout_time * slope)
        delay = camera.readout_sign * camera.readout_time * shift / count
        return Undistortion(pinhole, np.stack([x, y]), valid, delay, float(areas[valid].sum()) / valid.size)

    @property
    def kept_angle(self) -> float:
        """Radians from the left of the new image to its right."""
        (columns,) = self.valid.any(axis=0).nonzero()
        sides = self.camera.unproject([columns[0], columns[-1] + 1], 0)
        return float(np.ptp(np.arctan(sides[:, 0])))

    def image(self, pixels: UInt8[np.ndarray, "H W 3"]) -> UInt8[np.ndarray, "H W 3"]:
        """A recorded image as the pinhole camera sees it, with black where the lens saw nothing."""
        straight = cv2.remap(pixels, self.sources[0], self.sources[1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        return straight * self.valid[..., None]

    def mask(self, usable: Bool[np.ndarray, "H W"]) -> Bool[np.ndarray, "H W"]:
        """A recorded image's mask for the pinhole camera. A pixel is usable only if all its sources are."""
        core = ndimage.minimum_filter(usable, size=3).astype(np.float32)
        shares = cv2.remap(core, self.sources[0], self.sources[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return self.valid & (shares > 0.999)


def pixel_rays(
    camera: Camera, model: Model, coefficients: Sequence[float], size: tuple[int, int]
) -> Float64[np.ndarray, "h w 3"]:
    """The unit vector that each pixel of a recorded image looks along, once the image is resized to `size`.

    It is NaN where the lens model sends no ray to the pixel.
    """
    columns = (np.arange(size[0]) + 0.5) * camera.width / size[0]
    rows = (np.arange(size[1]) + 0.5) * camera.height / size[1]
    bent = np.stack(np.meshgrid(*camera.lens.unproject(columns, rows)), axis=-1)
    if model == "fisheye":
        # OpenCV's own inverse stops at 90° from the axis, and fisheyes see farther.
        angles = np.linspace(0, np.pi, 1000)
        radii = angles * np.polyval([*coefficients[::-1], 1], angles**2)
        rising = np.logical_and.accumulate(np.diff(radii, prepend=-1) > 0)
        radius = np.linalg.norm(bent, axis=-1, keepdims=True).clip(min=1e-9)
        angle = np.interp(radius, radii[rising], angles[rising], right=np.nan)
        return np.concatenate([bent / radius * np.sin(angle), np.cos(angle)], axis=-1)
    rays = np.concatenate([bent, np.ones_like(bent[..., :1])], axis=-1)
    if any(coefficients):
        terms, unit, none = np.array(coefficients, dtype=float), np.eye(3), np.zeros(3)
        until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-6)
        straight = cv2.undistortPointsIter(bent.reshape(-1, 1, 2), unit, terms, unit, unit, until)
        rays[..., :2] = straight.reshape(bent.shape)
        again = cv2.projectPoints(rays.reshape(-1, 3), none, none, unit, terms)[0].reshape(bent.shape)
        rays[~(np.linalg.norm(again - bent, axis=-1) < 1e-3)] = np.nan
    return rays / np.linalg.norm(rays, axis=-1, keepdims=True)
