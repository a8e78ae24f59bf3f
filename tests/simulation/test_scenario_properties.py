"""Scenario files and their ray files."""

import csv
import json

import numpy as np
import pytest
import yaml
from hall import pose
from hypothesis import strategies as st
from properties import for_all
from spoiled import garbled, spoiled, unless_refused
from stage import actor, stage

from splatad_ns.drive.ray_file import COLUMNS, read_rays
from splatad_ns.simulation import Scenario, Simulator
from splatad_ns.simulation.channels import channels

FULL = {
    "version": 2,
    "start": 0.2,
    "end": 0.6,
    "ego": {
        "poses": [{"time": 0, "position": [0, 0, 0]}, {"time": 1, "position": [5, 0, 0], "yaw_deg": 3}],
        "shift": [{"time": 0, "up": 1}, {"time": 1, "left": 1}],
    },
    "actors": [
        {"id": "b", "copy_of": "7", "delay": 0.1, "speed": 2, "shift": [{"time": 0}, {"time": 1, "yaw_deg": 9}]},
        {"id": "7", "remove": True},
    ],
    "cameras": [
        {"name": "wide", "like": "front", "width": 8, "fov_deg": 90, "rate": 5, "pitch_deg": 4, "readout_time": 0.01},
        {"name": "front", "fx": 50, "cx": 9, "ego_from_sensor": {"matrix": np.eye(4)[:3].tolist()}},
    ],
    "lidars": [
        {"name": "own", "elevations_deg": [0], "heights": [0], "azimuth_step_deg": 9, "divergence": [0.1, 0.1]},
        {"name": "flash", "rays": "rays.csv", "period": 0.2, "max_range": 50},
    ],
    "lighting": {"preset": "dusk", "lights": [{"type": "point", "position": [0, 0, 1], "fixed_to": "b"}]},
}
RAYS = b"azimuth_deg,elevation_deg,time\n0,-10,0.01\n90.5,5,-0.02\n"

names = st.sampled_from(["007", "no", "null", "~", "1e3", "a: b", "#", "\x85"]) | st.text(min_size=1, max_size=8)
metres, degrees = st.floats(-1e6, 1e6), st.floats(-90, 90)
positions = st.tuples(metres, metres, metres)


def entries(required, **optional):
    return st.fixed_dictionaries(required, optional=optional)


def timed(entry):
    return st.lists(entry, max_size=2).map(lambda found: [each | {"time": n / 3} for n, each in enumerate(found)])


route = {"poses": timed(entries({"position": positions}, yaw_deg=degrees)), "shift": timed(entries({}, left=metres))}
light = entries({"type": st.sampled_from(["point", "spot"]), "position": positions}, fixed_to=names)
scenarios = entries(
    {
        "actors": st.lists(entries({"id": names}, copy_of=names, speed=st.floats(0, 100), **route), max_size=2),
        "lighting": entries(
            {}, preset=st.sampled_from(["dusk", "night"]), sun=st.booleans(), lights=st.lists(light, max_size=1)
        ),
    },
    start=metres,
    ego=entries({}, **route),
    cameras=st.lists(entries({"name": st.just("c")}, like=names, width=st.integers(2, 999), cx=metres), max_size=1),
    lidars=st.lists(entries({"name": st.just("l")}, rays=names, position=positions), max_size=1),
    terrain=entries({"file": names}, refine=st.booleans()),
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("scenarios")).joinpath("rays.csv").write_bytes(RAYS)
    return folder


@pytest.fixture(scope="module")
def simulator():
    return Simulator(stage([[0, 0, 0], [12, -2, 0]], [1.0], [1, 0], actors=[actor(lambda time: pose((10, time, 0)))]))


def assert_usable(path, simulator):
    edited = (scenario := Scenario.load(path)).apply(simulator)
    for channel in channels(scenario, edited):
        motion = edited.viewpoint(channel.sensor, channel.times[0]).motion
        assert all(values.isfinite().all() for values in vars(motion).values())
    assert all(np.isfinite(track.trajectory.at(0.4)).all() for track in edited.actors.values())


@for_all(content=scenarios, flow=st.booleans(), encoding=st.sampled_from(["utf8", "utf-8-sig", "utf-16"]))
def test_a_scenario_reads_as_it_was_typed_and_as_it_was_saved(folder, content, flow, encoding):
    path, scenario = folder / "s.yaml", Scenario.of(content)
    path.write_text(yaml.safe_dump(json.loads(json.dumps(content)), default_flow_style=flow), encoding, newline="\r\n")
    assert Scenario.load(path).entry == scenario.entry
    path.unlink()
    scenario.save(path)
    assert Scenario.load(path).entry == scenario.entry.model_copy(update={"version": scenario.entry.lowest_version})


def test_the_scenario_that_is_damaged_below_is_usable(folder, simulator):
    (path := folder / "s.yaml").write_text(yaml.safe_dump(FULL))
    assert_usable(path, simulator)


@for_all(text=spoiled(FULL).map(yaml.safe_dump).map(str.encode) | garbled(yaml.safe_dump(FULL).encode()), examples=50)
def test_a_damaged_scenario_is_usable_or_refused_by_name(folder, simulator, text):
    (path := folder / "s.yaml").write_bytes(text)
    with unless_refused(path):
        assert_usable(path, simulator)


@for_all(
    rays=st.lists(st.tuples(st.floats(-360, 360), degrees, st.floats(-1, 1)), min_size=1, max_size=4),
    columns=st.permutations([*COLUMNS, "note"]),
    note=st.sampled_from(["", "a, b; c", 'the "left" one', "two\nlines", "a\n\ngap"]),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_rays_read_as_a_spreadsheet_wrote_them(folder, rays, columns, note, separator, quoting):
    with (path := folder / "r.csv").open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, columns, note, delimiter=separator, quoting=quoting)
        writer.writeheader()
        writer.writerows(dict(zip(COLUMNS, ray, strict=True)) for ray in rays)
    np.testing.assert_allclose(read_rays(path).T, np.array(rays) * (np.pi / 180, np.pi / 180, 1), atol=1e-12)


@for_all(text=garbled(RAYS), examples=60)
def test_damaged_rays_are_finite_or_refused_by_name(folder, text):
    (path := folder / "r.csv").write_bytes(text)
    with unless_refused(path):
        rays = read_rays(path)
        assert len(rays) == 3 and rays.size and np.isfinite(rays).all()


speeds = st.sampled_from([0, 1e-9, 3, 100])
timing = {"time": st.floats(0, 2), "gap": st.sampled_from([0, 9, 1000]), "speed_mps": speeds}
along, sides = {"left": st.floats(-30, 30), "deceleration": st.floats(0, 12)}, st.sampled_from(["left", "right"])
manoeuvres = (
    entries({"lead": entries(timing, **along)})
    | entries({"cut_in": entries(timing | {"side": sides}, duration=st.floats(0.1, 60), **along)})
    | entries({"cross": entries(timing | {"side": sides})})
)
waypoints = st.lists(st.tuples(st.integers(-30, 30), st.integers(-30, 30), st.just(0)), min_size=1, max_size=4)


@pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
@for_all(manoeuvre=manoeuvres, places=waypoints, ego=entries({}, speed_mps=speeds), yaw=st.sampled_from([None, 180]))
def test_a_manoeuvre_along_any_route_is_usable_or_refused_by_name(folder, simulator, manoeuvre, places, ego, yaw):
    times = np.linspace(0, 2, len(places)).tolist()
    poses = [{"time": time, "position": place, "yaw_deg": yaw} for time, place in zip(times, places, strict=True)]
    content = {"ego": ego | {"poses": poses}, "actors": [{"id": "7", **manoeuvre}]}
    (path := folder / "s.yaml").write_text(Scenario.of(content).text())
    with unless_refused(path):
        assert_usable(path, simulator)
