"""A closed loop: the vehicle follows the recorded route, and brakes for what its simulated lidar sees.

python examples/brake.py RUN
"""

import argparse
from collections.abc import Iterator

import numpy as np

from splatad_ns.simulation import Simulator, Trajectory, pose

STEP = 0.1  # seconds
BRAKING, SAFE_GAP = 7.0, 5.0  # m/s², and metres from the lidar
HALF_WIDTH, HEIGHTS = 1.0, (-1.2, 0.0)  # the corridor, in metres from the lidar
FEWEST_POINTS = 5


def gap_ahead(simulator: Simulator, time: float, place: np.ndarray, speed: float) -> float:
    lidar = next(iter(simulator.lidars.values()))
    sweep = simulator.render_lidar(lidar, time, pose=place, velocity=(speed, 0, 0))
    x, y, z = lidar.ego_from_sensor[:3, :3] @ sweep.points()[sweep.returned].T
    ahead = np.sort(x[(x > 2) & (abs(y) < HALF_WIDTH) & (HEIGHTS[0] < z) & (z < HEIGHTS[1])])
    return float(ahead[FEWEST_POINTS - 1]) if len(ahead) >= FEWEST_POINTS else np.inf


def drive(simulator: Simulator) -> Iterator[tuple[float, float, float]]:
    """The time, the speed and the gap at each step."""
    start, end = simulator.span
    cruise = float(np.linalg.norm(np.diff(simulator.ego.at([start, end])[:, :3, 3], axis=0))) / (end - start)
    speed, progress = cruise, start  # the recorded time of the place that the vehicle has reached
    for time in np.arange(start, end, STEP):
        gap = gap_ahead(simulator, time, simulator.ego.at(progress), speed)
        yield time, speed, gap
        if gap - SAFE_GAP - speed * STEP < speed**2 / (2 * BRAKING):
            speed = max(speed - BRAKING * STEP, 0)
        progress += STEP * speed / max(cruise, 0.01)


def with_stalled_car(simulator: Simulator, metres_ahead: float = 14.0) -> Simulator:
    """A copy of the longest moving actor, standing in the lane."""
    car = max(simulator.scene.recording.actors, key=lambda track: track.size[0])
    place = simulator.ego.at(simulator.span[0]) @ pose(metres_ahead)
    place[2, 3] = car.trajectory.at(simulator.span[0])[2, 3]
    return simulator.clone_actor(car.id, "stalled").place_actor("stalled", Trajectory(np.zeros(1), place[None]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a run's folder or a scene file, with a lidar and a moving car")
    for time, speed, gap in drive(with_stalled_car(Simulator.load(parser.parse_args().run))):
        print(f"{time:z5.1f} s  {speed:4.1f} m/s  {gap:5.1f} m ahead")
