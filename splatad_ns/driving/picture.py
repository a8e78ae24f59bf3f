"""The picture that `render` gives: the first camera, and beside it a view from above."""

import cv2
import numpy as np
from jaxtyping import Float64, UInt8

from splatad_ns.driving.episode import Episode
from splatad_ns.driving.observations import Observation, Observer
from splatad_ns.driving.obstacles import CLEARANCE
from splatad_ns.geometry import to_parent
from splatad_ns.simulation.footprints import footprints_of

Image = UInt8[np.ndarray, "H W 3"]

HEIGHT, WIDTH, PIXELS_A_METRE = 480, 320, 8
AXLE = (160, 380)
"""The pixel of the rear axle."""
GROUND, RETURN, ROUTE, ACTOR, VEHICLE = (70, 70, 70), (235, 235, 235), (60, 200, 90), (255, 160, 40), (80, 170, 255)


def picture(episode: Episode, observer: Observer, observation: Observation) -> Image:
    """Its sides are even, as video encoders want."""
    above = _from_above(episode, observer, observation)
    rgb = next((image for key, image in observation.items() if key.startswith("rgb_")), None)
    if rgb is None:
        return above
    size = 2 * max(round(rgb.shape[1] * HEIGHT / rgb.shape[0] / 2), 1), HEIGHT
    return np.hstack([cv2.resize(rgb, size, interpolation=cv2.INTER_AREA), above])


def _from_above(episode: Episode, observer: Observer, observation: Observation) -> Image:
    canvas = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    for name, image in observer.range_images.items():
        points = image.points(observation[f"range_{name}"])
        placed = to_parent(episode.world_from_chassis, points)
        is_low = placed[:, 2] - episode.course.world.chassis.road.heights(placed[:, :2]) < CLEARANCE
        for part, colour in ((points[is_low], GROUND), (points[~is_low], RETURN)):
            pixels = _pixels(part)
            columns, rows = pixels[((pixels >= 0) & (pixels < (WIDTH, HEIGHT))).all(axis=1)].T
            canvas[rows, columns] = colour
    cv2.polylines(canvas, [_pixels(observation["route"])], False, ROUTE, lineType=cv2.LINE_AA)
    chassis_from_world = np.linalg.inv(episode.world_from_chassis)
    for track in episode.course.traffic.actors.values():
        if track.trajectory.covers(episode.time):
            corners = footprints_of(track, chassis_from_world @ track.trajectory.at(episode.time))
            cv2.polylines(canvas, [_pixels(corners)], True, ACTOR, lineType=cv2.LINE_AA)
    own = episode.course.world.chassis.vehicle.corners(observer.chassis_from_ego)
    cv2.fillConvexPoly(canvas, _pixels(own), VEHICLE, cv2.LINE_AA)
    return canvas


def _pixels(points: Float64[np.ndarray, "N _"]) -> np.ndarray:
    """The column and the row of points in the chassis frame, with forward up."""
    return np.rint(AXLE - PIXELS_A_METRE * points[:, [1, 0]]).astype(np.int32)
