"""Whether each manoeuvre has the gap and the speed that were asked for, by its box and by the simulated lidar, and
whether the actor stands on the road.

python benchmarks/manoeuvres.py RUN --label car --pictures FOLDER
"""

from pathlib import Path
from typing import Any

import numpy as np
import tyro
from PIL import Image

from splatad_ns.cli.terminal import show_table
from splatad_ns.geometry import to_child, to_parent
from splatad_ns.simulation import Road, Scenario, Simulator, Vehicle
from splatad_ns.simulation.reference_line import ReferenceLine

INTERVAL = 0.4
"""Seconds over which a speed is measured, before the manoeuvre's time."""


def main(run: Path, /, label: str = "car", crossing: str = "", gap: float = 8.0, pictures: Path | None = None) -> None:
    """Print a row for each manoeuvre.

    Args:
        run: A run's folder or a scene file.
        label: Of the actor that leads and cuts in.
        crossing: Of the one that crosses. By default the same.
        gap: Metres.
        pictures: A folder for three images of each manoeuvre, from the first camera.
    """
    recorded, rows = Simulator.load(run), []
    time = recorded.span[0] + 0.6
    speed = round(0.8 * float(np.linalg.norm(recorded.ego.velocities_at(time)[:3])), 1)
    manoeuvres: dict[str, tuple[str, dict[str, Any]]] = {
        "lead": (label, {"speed_mps": speed, "deceleration": 4}),
        "cut_in": (label, {"speed_mps": max(speed, 4.5), "side": "left", "duration": 2}),
        "cross": (crossing or label, {"speed_mps": 2.0, "side": "right"}),
    }
    for name, (its_label, keys) in manoeuvres.items():
        others = [{"id": track.id, "remove": True} for track in recorded.scene.recording.actors]
        target = {"id": "target", "copy_of_best": its_label, name: keys | {"time": time, "gap": gap}}
        simulator = Scenario.of({"actors": [*others, target]}).apply(recorded)
        figures = (gap, *_gaps(simulator, time), keys["speed_mps"], *_speeds(simulator, time, name == "cross"))
        rows.append([name, *(f"{each:.2f}" for each in (*figures, _lowest(simulator, time)))])
        if pictures:
            camera, times = next(iter(simulator.cameras)), np.minimum(time + np.arange(3) * 0.6, simulator.span[1])
            images = [simulator.render_camera(camera, each).rgb for each in times]
            Image.fromarray(np.hstack(images)).save(pictures / f"{name}.png")
    headings = ["", "Gap, m", "By box", "By lidar", "Speed, m/s", "By box", "By lidar", "Lowest return, m"]
    show_table("Manoeuvres", headings, rows)


def _returns(simulator: Simulator, time: float) -> tuple[np.ndarray, np.ndarray]:
    """The target's returns in the world, and their times."""
    lidar = next(iter(simulator.lidars.values()))
    sweep, labels = simulator.render_lidar(lidar, time), simulator.label_lidar(lidar, time)
    rows = sweep.returned & (labels.instances == simulator.instances["target"])
    times = time + sweep.times[rows].astype(float)
    return to_parent(simulator.ego.at(times) @ lidar.ego_from_sensor, sweep.points()[rows]), times


def _gaps(simulator: Simulator, time: float) -> tuple[float, float]:
    """Along the route, to the middle of the box's nearest face, and to the nearest twentieth of the returns."""
    vehicle, track = Vehicle.of(simulator), simulator.actor("target")
    line, box = ReferenceLine.of(simulator, vehicle), track.trajectory.at(time)
    start = float(line.station_at(time))
    bumper = line.station_of(vehicle.corners(simulator.ego.at(time))[[0, 3]].mean(axis=0), start)
    faces = to_parent(box, (np.concatenate([np.eye(3)[:2], -np.eye(3)[:2]]) - (0, 0, 1)) * track.size / 2)
    points, times = _returns(simulator, time)
    points -= track.trajectory.velocities_at(time)[:3] * (times - time)[:, None]
    by_box, by_lidar = ([line.station_of(each[:2], start) - bumper for each in group] for group in (faces, points))
    return min(by_box), float(np.quantile(by_lidar, 0.05))


def _speeds(simulator: Simulator, time: float, crossing: bool) -> tuple[float, float]:
    """Of the box's centre, and of the returns: their rearmost twentieth, or the middle of one that crosses."""
    trajectory, places = simulator.actor("target").trajectory, []
    for moment in (time - INTERVAL, time):
        points, times = _returns(simulator, moment)
        along = to_child(trajectory.at(time - INTERVAL / 2), points)[:, 0]
        places.append((np.quantile(along, [0.05, 0.95] if crossing else [0.05]).mean(), np.median(times)))
    metres, seconds = np.subtract(places[1], places[0])
    return float(np.linalg.norm(trajectory.velocities_at(time - INTERVAL / 2)[:3])), metres / seconds


def _lowest(simulator: Simulator, time: float) -> float:
    """The height above the road of the target's lowest return in ten sweeps."""
    points = np.concatenate([_returns(simulator, each)[0] for each in np.linspace(time - INTERVAL, time + 0.8, 10)])
    return float(np.quantile(points[:, 2] - Road.of(simulator).heights(points[:, :2]), 0.002))


if __name__ == "__main__":
    tyro.cli(main)
