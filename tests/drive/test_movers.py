import functools
from dataclasses import replace

import numpy as np
import pytest
from hall import pose, trajectory
from scipy.spatial.transform import Rotation

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.attachments import attach
from splatad_ns.drive.drive_json.reader import read_drive
from splatad_ns.drive.log import Track
from splatad_ns.drive.movers import find_movers
from splatad_ns.drive.registration import register
from splatad_ns.drive.selection import split
from splatad_ns.drive.tracks import extend, moving_tracks
from splatad_ns.geometry import rigid

HIDDEN = "overtaking-0"


@pytest.fixture(scope="module")
def log():
    log = split(Demo(frames=13, cameras=1).read())[0]
    return replace(log, sweeps=tuple(replace(c, load=functools.cache(c.load)) for c in log.sweeps))


def test_a_car_without_its_box_gets_one_that_follows_it(log):
    truth = next(track for track in log.tracks if track.id == HIDDEN)
    (found,) = find_movers(log, [track for track in log.tracks if track is not truth])
    ours, theirs = (track.trajectory.at([0.2, 1.0]) for track in (found, truth))
    assert np.linalg.norm(ours[:, :3, 3] - theirs[:, :3, 3], axis=1).max() < 0.8
    np.testing.assert_allclose(np.diff(ours[:, :3, 3], axis=0), np.diff(theirs[:, :3, 3], axis=0), atol=0.3)
    assert (ours[:, :3, 0] * theirs[:, :3, 0]).sum(axis=1).min() > 0.99
    assert not found.deformable


def test_a_car_is_followed_down_a_hill(log):
    hill = rigid(Rotation.from_euler("y", 6, degrees=True))

    def tilted(path):
        return replace(path, world_from_body=hill @ path.world_from_body)

    tracks = {track.id: replace(track, trajectory=tilted(track.trajectory)) for track in log.tracks}
    truth = tracks.pop(HIDDEN)
    (found,) = find_movers(replace(log, ego=tilted(log.ego), sweeps=log.sweeps[::2]), list(tracks.values()))
    ours, theirs = (track.trajectory.at([0.0, 1.2]) for track in (found, truth))
    np.testing.assert_allclose(np.diff(ours[:, :3, 3], axis=0), np.diff(theirs[:, :3, 3], axis=0), atol=0.3)
    np.testing.assert_allclose(ours[:, 2, 0], theirs[:, 2, 0], atol=0.03)


def test_parked_cars_poles_and_walls_are_left_alone(log):
    assert find_movers(log, moving_tracks(log)) == ()


def test_a_found_track_takes_no_name_in_use(log):
    known = [replace(track, id=f"unlabelled-{n}") for n, track in enumerate(log.tracks) if track.id != HIDDEN]
    (found,) = find_movers(log, known)
    assert found.id not in {track.id for track in known}


def test_too_few_sweeps_or_empty_ones_give_none(log):
    empty = [replace(c, load=lambda c=c: replace(c.load(), ranges=0 * c.load().ranges)) for c in log.sweeps]
    assert find_movers(replace(log, sweeps=log.sweeps[:2]), ()) == ()
    assert find_movers(replace(log, sweeps=tuple(empty)), ()) == ()


def test_a_nose_that_sticks_out_of_a_box_joins_its_actor(log):
    truth = next(track for track in log.tracks if track.id == HIDDEN)
    (length, *rest), poses = truth.size, truth.trajectory.world_from_body
    rear = replace(truth.trajectory, world_from_body=poses @ pose((-length / 4, 0, 0)))
    known = [replace(truth, size=(length / 2, *rest), trajectory=rear), *(t for t in log.tracks if t is not truth)]
    found = find_movers(log, known)
    assert len(found) == 1
    joined, *others = attach(known, found)
    assert others == known[1:] and joined.id == HIDDEN
    assert joined.size[0] == pytest.approx(length, abs=0.5)
    assert np.linalg.norm((joined.trajectory.at(0.6) - truth.trajectory.at(0.6))[:3, 3]) < 0.3


@pytest.mark.parametrize(("beside", "faster"), [(3.5, 0), (1.9, 3)], ids=["in the next lane", "brushing past"])
def test_a_mover_that_only_keeps_near_an_actor_stays_its_own(beside, faster):
    times = np.linspace(0, 1, 11)
    car = Track("car", "car", (4, 2, 1.5), trajectory(lambda t: pose((10 * t, 0, 0)), times))
    other = replace(car, id="other", trajectory=trajectory(lambda t: pose(((10 + faster) * t, beside, 0)), times))
    assert attach([car], [other]) == (car, other)


def test_a_vehicle_that_was_found_in_pieces_becomes_one_with_the_longest_track():
    cab = Track("cab", "unlabelled", (2.5, 2.5, 3), trajectory(lambda t: pose((20 * t, 0, 0)), np.linspace(0, 2, 11)))
    path = trajectory(lambda t: pose((20 * t - 8, 0, 0)), np.linspace(1, 2, 6))
    (truck,) = attach([], [replace(cab, id="trailer", size=(13, 2.5, 3), trajectory=path), cab])
    assert truck.size[0] == pytest.approx(15.75) and truck.trajectory.covers(0.1)


def test_the_oncoming_articulated_truck_on_the_highway_is_followed_at_its_speed(test_data):
    """Its flat side is 16 m long, and would fit anywhere along itself."""
    log = split(read_drive(test_data / "aimotive/drive.json"))[0]
    found = attach([], find_movers(register(log), [extend(track, 1.0) for track in log.tracks]))
    truck = max(found, key=lambda track: track.size[0])
    speeds = np.linalg.norm(truck.trajectory.velocities_at(truck.trajectory.times[1:-1])[:, :3], axis=1)
    assert 15.5 < truck.size[0] < 18 and np.abs(speeds - 24).max() < 1.5
