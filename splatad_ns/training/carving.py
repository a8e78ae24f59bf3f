"""Takes out the guessed seeds that the log shows to be in empty space.

Training would not: a ray that is dropped teaches nothing about the space that it crossed, and a white Gaussian before
a white sky costs nothing. They would come back as obstacles in the simulated lidar.
"""

import cv2
import numpy as np
from jaxtyping import Bool, Float64

from splatad_ns.drive.free_space import FreeSpace
from splatad_ns.drive.lane import Lane, road_height
from splatad_ns.drive.log import DriveLog
from splatad_ns.drive.selection import spread
from splatad_ns.training.sky_masks import SkyMasks

MOST_SWEEPS, MOST_IMAGES = 60, 120
"""That are asked, spread over the log."""
DROPPED_REACH = 40.0
"""Metres within which whatever stood in the way of a rising ray would have returned it."""

Points = Float64[np.ndarray, "N 3"]


def lane_of(log: DriveLog) -> Lane:
    """The space that the vehicle drove through during a log, and for two seconds before and after."""
    roads = [road for c in spread(log.sweeps, 3) if (road := road_height(c.sensor, c.load())) is not None]
    start, end = np.clip(np.add(log.span, (-2, 2)), log.ego.times[0], log.ego.times[-1])
    return Lane(log.ego, log.sensors, float(np.median(roads)) if roads else None, (start, end))


def seen_through(points: Points, log: DriveLog) -> Bool[np.ndarray, " N"]:
    """Whether the rays of any sweep went past each point."""
    empty = np.zeros(len(points), bool)
    for capture in spread(log.sweeps, MOST_SWEEPS) if len(points) else ():
        empty[~empty] = FreeSpace(capture, log.ego, DROPPED_REACH).holds(points[~empty])
    return empty


def room_below_the_sky(points: Points, log: DriveLog, sky: SkyMasks) -> Float64[np.ndarray, " N"]:
    """The metres that a seed may reach from each point before an image shows it against the open sky. It is 0 for a
    point that is in the sky itself, or that is overhead where no image looks."""
    room, shown = np.full(len(points), np.inf), np.zeros(len(points), bool)
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    for image in spread(log.images, MOST_IMAGES) if len(points) else ():
        seen, pixels = log.pixels_of(points, image)
        shown |= seen
        covered = cv2.dilate((~sky.of(image)).view(np.uint8), cross, iterations=2)
        if not covered.all():
            pixels_to_sky = cv2.distanceTransform(covered, cv2.DIST_L2, 3)[pixels]
            angles = pixels_to_sky / image.sensor.lens.pixels_per_radian
            distances = np.linalg.norm(points[seen] - log.world_from_sensor(image)[:3, 3], axis=1)
            room[seen] = np.minimum(room[seen], angles * distances)
    if log.images:
        room[~shown & (points[:, 2] > max(log.world_from_sensor(image)[2, 3] for image in log.images))] = 0
    return room
