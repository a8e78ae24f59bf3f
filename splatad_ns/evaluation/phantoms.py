"""Simulated returns from things that were not there. A few of them stop a vehicle, and hardly move a mean error."""

import numpy as np
from jaxtyping import Bool
from scipy.spatial import KDTree

from splatad_ns.drive.lane import Lane, road_height
from splatad_ns.drive.log import SweepCapture
from splatad_ns.drive.motion import compensate
from splatad_ns.scene.recording import Recording
from splatad_ns.sensors import Sweep

ALONE, ALONE_SHARE = 1.0, 0.05
"""Metres from every real return, and at least this share of the range. Nearer to one, a return is of a real thing whose
outline is a little off."""
CLEARANCE, GROUND_RETURNS = 0.4, 32
"""Metres above the lowest of so many real returns around it. A grazing ray ends far short on a road that is a little
too high, and that is no obstacle."""
SHORT = 0.1
"""The share of the real range by which a return must fall short of it."""
AHEAD = 10.0
"""Seconds of the vehicle's path that are searched."""


def phantoms(render: Sweep, truth: Sweep, capture: SweepCapture, recording: Recording) -> Bool[np.ndarray, " R"]:
    """The rays of a render that return well in front of what the real ones met, or in the lane that the vehicle then
    drove through. Both sweeps have the same rays."""
    lidar, ego = capture.sensor, recording.ego
    ours, theirs = (compensate(sweep, lidar, ego, capture.time) for sweep in (render, truth))
    end = float(np.clip(ego.times[-1], capture.time, capture.time + AHEAD))
    lane = Lane(ego, recording.sensors, road_height(lidar, truth), (capture.time, end))
    suspect = render.returned & ((render.ranges < (1 - SHORT) * truth.ranges) | lane.holds(ours))
    if len(real := theirs[truth.returned]):
        distances, _ = KDTree(real).query(ours[suspect])
        _, around = KDTree(real[:, :2]).query(ours[suspect, :2], range(1, min(GROUND_RETURNS, len(real)) + 1))
        raised = ours[suspect, 2] > real[around, 2].min(axis=1) + CLEARANCE
        suspect[suspect] = raised & (distances > np.maximum(ALONE, ALONE_SHARE * render.ranges[suspect]))
    return suspect
