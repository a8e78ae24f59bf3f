"""A camera as it recorded, before training cropped or shrank its images, with the vehicle's body in its view."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from splatad_ns.drive.log import ImageCapture
from splatad_ns.drive.selection import spread
from splatad_ns.sensors import Camera, Lens

BODY_IMAGES = 5
"""The body is the median of so many, which takes out what it mirrors."""


@dataclass(frozen=True, eq=False)
class Original:
    camera: Camera
    body: bytes | None = None
    """A PNG of that camera's size, which is opaque where a mask or a crop hid the image from training."""

    @staticmethod
    def of(trained: Camera, images: Sequence[ImageCapture]) -> "Original":
        """From a camera's training images."""
        recorded = [image.original or image for image in spread(images, BODY_IMAGES)]
        if not recorded:
            return Original(trained)
        camera, mask = recorded[0].sensor, recorded[0].mask
        hidden = np.zeros((camera.height, camera.width), bool) if mask is None else ~mask
        kept = round(camera.height * (trained.lens.window_in(camera.lens) or (1, 1))[1])
        if camera.height - kept >= kept / trained.height:  # fewer rows were only left over from shrinking
            hidden[kept:] = True
        if not hidden.any():
            return Original(camera)
        pixels = np.zeros((*hidden.shape, 4), np.uint8)
        pixels[hidden, :3], pixels[hidden, 3] = np.median([image.load()[hidden] for image in recorded], axis=0), 255
        Image.fromarray(pixels).save(file := io.BytesIO(), "PNG", compress_level=2)
        return Original(camera, file.getvalue())

    def body_in(self, lens: Lens) -> UInt8[np.ndarray, "H W 4"] | None:
        """The body with its opacity, if `lens` is the recorded one with any number of pixels."""
        window = lens.window_in(self.camera.lens)
        if self.body is None or window is None or max(window) > 1 + 1 / min(lens.width, lens.height):
            return None
        with Image.open(io.BytesIO(self.body), formats=["PNG"]) as body:
            box = (0, 0, min(window[0], 1) * body.width, min(window[1], 1) * body.height)
            return np.array(body.resize((lens.width, lens.height), Image.Resampling.BOX, box))

    def is_whole(self) -> bool:
        """Whether the body can be decoded, and has the camera's size."""
        if self.body is None:
            return True
        try:
            with Image.open(io.BytesIO(self.body), formats=["PNG"]) as body:
                fits = body.mode == "RGBA" and body.size == (self.camera.width, self.camera.height)
                body.verify()
        except (OSError, SyntaxError, Image.DecompressionBombError):
            return False
        return fits
