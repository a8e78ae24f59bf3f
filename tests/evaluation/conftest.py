import numpy as np
import pytest
from hall import cast
from stage import CAMERA, LIDAR, PARKED, stage

from splatad_ns.drive.log import ImageCapture, SweepCapture


@pytest.fixture
def scene():
    scene = stage([[8, 1, 0], [6, -2, 0.5]], 0.8)
    scene.lidar_decoder.last.bias.data[1] = -10  # so that rays which meet a Gaussian return
    return scene


@pytest.fixture
def captures():
    """Three flat grey images, and one sweep of the hall."""
    images = [
        ImageCapture(CAMERA, frame, 0.2 * frame, lambda grey=grey: np.full((64, 96, 3), grey, np.uint8))
        for frame, grey in enumerate((0, 100, 250))
    ]
    sweep = cast(LIDAR, PARKED, 1.0)
    return [*images, SweepCapture(LIDAR, 5, 1.0, lambda: sweep)]
