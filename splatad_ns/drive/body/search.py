"""Picks and shrinks the images in which to look for the body, and gives what is found at the stored size."""

import math
from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8
from PIL import Image

from splatad_ns.drive.body.edges import steady_edges
from splatad_ns.drive.body.region import body_region
from splatad_ns.drive.files import reading
from splatad_ns.drive.selection import spread
from splatad_ns.drive.stored import Stored
from splatad_ns.geometry import Poses
from splatad_ns.sensors import Camera

WORKING_PIXELS = 64_000
FEWEST_IMAGES, MOST_IMAGES = 8, 16
SPACING = 0.5
"""The least metres between two of the images."""
LEAST_TRAVEL = 3.5
"""Metres from the first image to the farthest. The position of a standing vehicle may wander by less."""
CHANGE, CHANGED_SHARE = 8, 0.005
"""Two images differ if this share of their values changes by so many levels of 255."""


def find_body(camera: Camera, files: Sequence[Stored], world_from_ego: Poses) -> Bool[np.ndarray, "H W"] | None:
    """The pixels of the stored images that show the vehicle, or None if there is too little motion to tell.

    The files are in the order of time, each with its pose.
    """
    positions = world_from_ego[:, :3, 3]
    chosen = spread(_spaced(positions), MOST_IMAGES)
    if len(chosen) < FEWEST_IMAGES or np.linalg.norm(positions - positions[0], axis=1).max() < LEAST_TRAVEL:
        return None
    scale = min(1, math.sqrt(WORKING_PIXELS / (camera.width * camera.height)))
    size = (round(camera.width * scale), round(camera.height * scale))
    images = [_read_small(files[index], size) for index in chosen]
    # A frozen camera, or poses that move while the vehicle stands, would make the whole street seem to come along.
    if np.median([np.mean(cv2.absdiff(a, b) > CHANGE) for a, b in pairwise(images)]) < CHANGED_SHARE:
        return None

    lens = camera.lens.resized(*size)
    rays = lens.rays()
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    if (seen := lens.seen()) is not None:
        rays[~seen] = np.nan
    body = body_region(steady_edges(images), rays, camera.ego_from_sensor, world_from_ego[chosen])
    return cv2.resize(body.astype(np.uint8) * 255, (camera.width, camera.height)) > 127


def _spaced(positions: Float[np.ndarray, "T 3"]) -> list[int]:
    """The indices of the positions that are `SPACING` from the one kept before, so that a stop counts once."""
    kept: list[int] = []
    for index, position in enumerate(positions):
        if not kept or math.dist(position, positions[kept[-1]]) >= SPACING:
            kept.append(index)
    return kept


def _read_small(stored: Stored, size: tuple[int, int]) -> UInt8[np.ndarray, "h w 3"]:
    with reading(stored), stored.open_image() as image:
        image.draft("RGB", size)  # a JPEG is decoded at a fraction of its size
        return np.array(image.convert("RGB").resize(size, Image.Resampling.BOX))
