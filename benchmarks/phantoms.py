"""What a perception stack would trip over in a run: returns in the empty lane, in free space and from the sky, and what
a removed car leaves behind.

python benchmarks/phantoms.py RUN
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.ndimage import binary_erosion

from splatad_ns.drive.free_space import FreeSpace
from splatad_ns.drive.lane import Lane, road_height
from splatad_ns.drive.log import DriveLog, SweepCapture, Track
from splatad_ns.drive.motion import compensate
from splatad_ns.drive.tracks import inside_box
from splatad_ns.evaluation.metrics import stand_alone
from splatad_ns.geometry import Trajectory
from splatad_ns.plugin.config_file import data_of
from splatad_ns.sensors import Lidar, Sweep
from splatad_ns.simulation import Simulator
from splatad_ns.simulation.sensors import lidar_model
from splatad_ns.training.carving import DROPPED_REACH
from splatad_ns.training.sky_masks import SkyMasks

AROUND = (1.0, 0.5, 0.3)
"""Metres before, beside and above a box in which its object's returns are looked for."""
CLEARANCE = 0.3
"""Metres at the bottom of a box, which hold the road."""
FEWEST_RETURNS = 500
WITNESSES = 5
"""The real sweeps, nearest in time, whose rays and returns tell whether a simulated return is a phantom."""
ALONG = (10.0, 20.0, 40.0, 80.0, 1000.0)
"""Metres along a ray at which it must be in front of the open sky to be aimed at it."""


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


def phantoms_of(points: np.ndarray, ranges: np.ndarray, witnesses: list[FreeSpace]) -> np.ndarray:
    """Which returns of any lidar lie where real rays passed, away from all real returns."""
    found = np.any([each.holds(points) for each in witnesses], axis=0)
    found[found] = stand_alone(points[found], ranges[found], np.concatenate([each.points for each in witnesses]))
    return found


def aimed_at_sky(sweep: Sweep, lidar: Lidar, ego: Trajectory, time: float, log: DriveLog, sky: SkyMasks) -> np.ndarray:
    """Which rays run in front of the open sky in one of the images nearest in time."""
    along = [compensate(replace(sweep, ranges=np.full_like(sweep.ranges, r)), lidar, ego, time) for r in ALONG]
    aimed = np.zeros(len(sweep.ranges), bool)
    for image in sorted(log.images, key=lambda image: abs(image.time - time))[: len(log.cameras)]:
        open_sky, votes = binary_erosion(sky.of(image), iterations=2, border_value=1), np.zeros(len(aimed), int)
        for points in along:
            seen, pixels = log.pixels_of(points, image)
            votes[seen] += open_sky[pixels]
        aimed |= votes == len(ALONG)
    return aimed


def report_new_lidar(simulator: Simulator, log: DriveLog) -> None:
    log = replace(log, ego=simulator.ego)
    spaces, sky = {capture: FreeSpace(capture, log.ego, DROPPED_REACH) for capture in log.sweeps}, SkyMasks(log)
    for left in (0, 3):
        shifted, counts, skyward = simulator.shift_ego(left=left), [], []
        for capture in log.sweeps[1::2]:
            lidar = lidar_model("pandar64", simulator.lidars[capture.sensor.name].ego_from_sensor)
            sweep = shifted.render_lidar(lidar, capture.time)
            points, _ = world_points(shifted, lidar, sweep, capture.time)
            nearest = sorted(log.sweeps, key=lambda other: abs(other.time - capture.time))[:WITNESSES]
            counts.append(phantoms_of(points, sweep.ranges[sweep.returned], [spaces[each] for each in nearest]).sum())
            skyward.append(sweep.returned[aimed_at_sky(sweep, lidar, shifted.ego, capture.time, log, sky)])
        returned = np.concatenate(skyward)
        print(f"pandar64, {left} m to the left: {np.mean(counts):.1f} phantoms a sweep", end="; ")
        print(f"{returned.mean():.2%} of the {len(returned):,} rays aimed at the sky return")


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
    cameras = simulator.trained_cameras
    depths = np.concatenate(
        [simulator.render_camera(cameras[c.sensor.name], c.time).depth[sky.of(c)] for c in log.images]
    )
    print(f"Of {len(depths):,} pixels of open sky, {np.mean(depths == 0):.1%} have depth 0")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a run's folder")
    run = parser.parse_args().run
    loaded = Simulator.load(run)
    data = data_of(run, loaded.scene.recording)
    report_lane(loaded, data.log)
    report_new_lidar(loaded, data.log)
    report_removals(loaded, data.scored)
    report_sky(loaded, data.scored)
