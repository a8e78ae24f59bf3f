"""A log's images as the dataset that nerfstudio's viewer, renderer and exporter read."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from nerfstudio.data.dataparsers.base_dataparser import DataparserOutputs
from nerfstudio.data.datasets.base_dataset import InputDataset
from PIL import Image

from splatad_ns.drive.log import DriveLog, ImageCapture
from splatad_ns.evaluation.report import stem_of
from splatad_ns.plugin.cameras import cameras_of


class ImageDataset(InputDataset):
    """The log's images by index. Its file names only name what `ns-render dataset` writes."""

    def __init__(
        self,
        log: DriveLog,
        span: tuple[float, float],
        scale_factor: float = 1.0,
        pose_of: Callable[[ImageCapture], np.ndarray] | None = None,
    ) -> None:
        names = [Path(f"{stem_of(image)}.png") for image in log.images]
        cameras = cameras_of(log, span, pose_of or log.world_from_sensor)
        super().__init__(DataparserOutputs(names, cameras), scale_factor)
        self._images = log.images

    def __bool__(self) -> bool:
        """nerfstudio takes a dataset without images for a missing one, but a log may hold only sweeps."""
        return True

    def get_numpy_image(self, image_idx: int) -> UInt8[np.ndarray, "H W 3"]:
        """Loads an image from the log, at the size of its camera in the dataset."""
        size = (int(self.cameras.width[image_idx]), int(self.cameras.height[image_idx]))
        return np.array(Image.fromarray(self._images[image_idx].load()).resize(size, Image.Resampling.BOX))
