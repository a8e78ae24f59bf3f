"""Optical flow, from depth and the motions of the camera and of rigid actors."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Float32, Float64, Integer

from splatad_ns.geometry import Trajectory, to_child, to_parent
from splatad_ns.sensors import Camera
from splatad_ns.simulation.labels.instances import SKY, VEHICLE

SKY_DISTANCE = 1e7
MOMENT = 0.01
"""Seconds over which a point's velocity is measured."""
ROUNDS = 3
"""Of the search for the line that a rolling shutter exposes while a point is on it."""
WORLD = Trajectory(np.zeros(1), np.eye(4)[None])

Points = Float64[np.ndarray, "N 3"]


def optical_flow(
    camera: Camera,
    path: Trajectory,
    times: tuple[float, float],
    depth: Float32[np.ndarray, "H W"],
    instances: Integer[np.ndarray, "H W"],
    actors: Mapping[int, Trajectory],
) -> Float32[np.ndarray, "H W 2"]:
    """The pixels, right and down, by which what each pixel shows has moved in a later image. It is NaN where there is
    no surface, and for one that the lens then has no ray for.

    Args:
        camera: Its rolling shutter counts in both images.
        path: The camera's own.
        times: Of the middles of the two images.
        depth: Of the first image.
        instances: Likewise.
        actors: The trajectories, by instance, of those that it shows.
    """
    flow, rays = np.full((*depth.shape, 2), np.nan, np.float32), camera.lens.rays()
    distances = np.where(instances == SKY, SKY_DISTANCE, depth)
    groups = [(instances == instance, body) for instance, body in actors.items()]
    for pixels, body in [(~np.isin(instances, list(actors)), WORLD), *groups]:
        rows, columns = np.nonzero(pixels & (distances > 0))
        places = np.column_stack([columns, rows]) + 0.5
        first, second = (_camera_from_body(path, body, time) for time in times)
        points = _at_middle(camera, rays[rows, columns], distances[rows, columns], places, first)
        flow[rows, columns] = _landing(camera, to_child(first[0], points), second) - places
    flow[instances == VEHICLE] = 0
    return flow


def _camera_from_body(path: Trajectory, body: Trajectory, time: float) -> Float64[np.ndarray, "2 4 4"]:
    """At a time, and a moment later."""
    return np.linalg.inv(path.at([time, time + MOMENT])) @ body.at([time, time + MOMENT])


def _at_middle(camera: Camera, rays: Points, depths: np.ndarray, places: np.ndarray, poses: np.ndarray) -> Points:
    """The points in the camera at the middle of the readout. A depth holds then, but a ray has its line's time."""
    points = rays * depths[:, None]
    moved = (to_parent(poses[1], to_child(poses[0], points)) - points) * (camera.line_times(*places.T) / MOMENT)[
        :, None
    ]
    return rays * camera.lens.depth(*(points + moved).T)[:, None] - moved


def _landing(camera: Camera, in_body: Points, poses: np.ndarray) -> Float64[np.ndarray, "N 2"]:
    points, later = to_parent(poses[0], in_body), to_parent(poses[1], in_body)
    columns, rows, _ = camera.project(points)
    for _ in range(ROUNDS if camera.readout_time else 0):
        columns, rows, _ = camera.project(
            points + (later - points) * (camera.line_times(columns, rows) / MOMENT)[:, None]
        )
    return np.where(camera.lens.depth(*points.T)[:, None] > 0, np.column_stack([columns, rows]), np.nan)
