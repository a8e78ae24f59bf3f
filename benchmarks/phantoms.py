"""What a perception stack would trip over in a run: returns in the empty lane, and what a removed car leaves behind.

python benchmarks/phantoms.py RUN
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from splatad_ns.drive.lane import Lane, road_height
from splatad_ns.drive.log import DriveLog, SweepCapture, Track
from splatad_ns.drive.motion import compensate
from splatad_ns.drive.tracks import inside_box
from splatad_ns.plugin.config_file import data_of
from splatad_ns.sensors import Lidar, Sweep
from splatad_ns.simulation import Simulator
from splatad_ns.simulation.sensors import lidar_model
from splatad_ns.training.sky_masks import SkyMasks

AROUND = (1.0, 0.5, 0.3)
"""Metres before, beside and above a box in which its object's returns are looked for."""
CLEARANCE = 0.3
"""Metres at the bottom of a box, which hold the road."""
FEWEST_RETURNS = 500


def world_points(simulator: Simulator, lidar: Lidar, sweep: Sweep, time: float) -> tuple[np.ndarray, np.ndarray]:
    sweep = sweep.take(sweep.returned)
    return compensate(sweep, lidar, simulator.ego, time), time + sweep.times.astype(float)


def in_lane(simulator: Simulator, capture: SweepCapture, lidar: Lidar, sweep: Sweep) -> int:
    """The returns in the lane ahead that belong to no actor."""
    recording, road = simulator.scene.recording, road_height(capture.sensor, capture.load())
    lane = Lane(simulator.ego, recording.sensors, road, (capture.time, max(capture.time, recording.ego.times[-1])))
    points, times = world_points(simulator, lidar, sweep, capture.time)
    inside = lane.holds(points)
    for track in simulator.actors.values():
        inside &= ~inside_box(track, points, times)[0]
    return int(inside.sum())


def on_car(simulator: Simulator, car: Track, others: list[Track], captures: list[SweepCapture]) -> int:
    count = 0
    for capture in captures:
        lidar = simulator.lidars[capture.sensor.name]
        points, times = world_points(simulator, lidar, simulator.render_lidar(lidar, capture.time), capture.time)
        near = inside_box(car, points, times, AROUND)[0]
        points, times = points[near], times[near]
        own = ~np.any([inside_box(other, points, times)[0] for other in others], axis=0) if others else slice(None)
        count += int((inside_box(car, points[own], times[own], AROUND)[1][:, 2] > CLEARANCE - car.size[2] / 2).sum())
    return count


def report_lane(simulator: Simulator, log: DriveLog) -> None:
    for name in ("real", "simulated", "simulated pandar64"):
        counts = []
        for capture in log.sweeps:
            lidar = simulator.lidars[capture.sensor.name]
            lidar = lidar_model("pandar64", lidar.ego_from_sensor) if "pandar64" in name else lidar
            sweep = capture.load() if name == "real" else simulator.render_lidar(lidar, capture.time)
            counts.append(in_lane(simulator, capture, lidar, sweep))
        print(f"Returns in the lane ahead, {name}: {np.mean(counts):.2f} a sweep, at most {max(counts)}")


def report_removals(simulator: Simulator, log: DriveLog) -> None:
    labelled = {track.id: track for track in log.tracks}
    for car in (
        simulator.actor(t.id) for t in simulator.scene.recording.actors if t.id in labelled and not t.deformable
    ):
        first, last = labelled[car.id].trajectory.times[[0, -1]]
        captures = [capture for capture in log.sweeps if first <= capture.time <= last]
        others = [track for name, track in simulator.actors.items() if name != car.id and name in labelled]
        if (before := on_car(simulator, car, others, captures)) >= FEWEST_RETURNS:
            after = on_car(simulator.remove_actor(car.id), car, others, captures)
            print(f"Removing {car.id} leaves {after} of its {before} returns: {after / before:.1%}")


def report_sky(simulator: Simulator, log: DriveLog) -> None:
    sky = SkyMasks(replace(log, ego=simulator.ego))
    depths = np.concatenate([simulator.render_camera(c.sensor.name, c.time).depth[sky.of(c)] for c in log.images])
    print(f"Of {len(depths):,} pixels of open sky, {np.mean(depths == 0):.1%} have depth 0")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a run's folder")
    run = parser.parse_args().run
    loaded = Simulator.load(run)
    data = data_of(run, loaded.scene.recording)
    report_lane(loaded, data.log)
    report_removals(loaded, data.scored)
    report_sky(loaded, data.scored)
