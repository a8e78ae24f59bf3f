"""What the panel's controls do, against the simulator's own output."""

import math
import shutil
import sys
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import matplotlib
import numpy as np
import pytest
import torch
from viewing import CAR, CAR_LABEL, Page, resembles, serving, small, train_street

from splatad_ns.drive.drive_json.reader import read_drive
from splatad_ns.drive.motion import compensate
from splatad_ns.plugin import model
from splatad_ns.plugin.outputs import Request
from splatad_ns.plugin.viewer_panel.clouds import PLAIN
from splatad_ns.simulation import SimulationError, Simulator, lidar_model
from splatad_ns.simulation.scenario import Scenario
from splatad_ns.viewer.events import Events
from splatad_ns.viewer.session import Edit, EditSession

TIME = 0.21


@pytest.fixture
def simulator(street):
    return Simulator.load(street, "cpu")


@pytest.fixture
def run(street, tmp_path):
    return shutil.copytree(street, tmp_path / "run")


@pytest.fixture
def page(ns, run):
    with serving(ns, run) as port, Page.at(port) as page:
        page.set("Time (s)", TIME)
        page.until(lambda: page.control("Time")["value"] > 0.5)
        yield page


def cloud_of(simulator, lidar=None, time=TIME):
    lidar = lidar or simulator.lidars["top"]
    sweep = simulator.render_lidar(lidar, time)
    return compensate(sweep, lidar, simulator.ego, time)[sweep.returned]


def is_at(page, kind, node, position):
    return np.allclose(page.get(kind, node)["position"], 10 * position, atol=0.01)


def test_the_view_follows_the_chosen_camera_and_takes_its_appearance(page, simulator):
    first, second = simulator.cameras.values()
    page.set("View from", f"{second.name} (camera)")
    # As the viewer renders it once the view is still: 512 pixels wide, with no rolling shutter.
    lens = {name: getattr(second, name) * 512 / second.width for name in ("fx", "fy", "cx", "cy")}
    still = replace(second, name="", width=512, height=298, readout_time=0, **lens)
    own, others = (small(simulator.render_camera(still, TIME, like=each.name).rgb) for each in (second, first))
    page.until(lambda: resembles(page.picture(), own, others))

    def is_on_the_camera(time):
        return is_at(page, "SetCameraPositionMessage", None, (simulator.ego.at(time) @ second.ego_from_sensor)[:3, 3])

    page.until(lambda: is_on_the_camera(TIME))
    page.set("Follow", False)
    page.set("Simulated")
    page.until(lambda: page.cloud("simulated")[0].size)
    page.set("Time (s)", 0.1)
    earlier = cloud_of(simulator, time=0.1)
    page.until(lambda: page.shows_cloud("simulated", earlier))
    assert is_on_the_camera(TIME)
    page.set("Jump to view")
    page.until(lambda: is_on_the_camera(0.1))


def test_the_one_timeline_plays_in_a_loop_and_takes_no_time_outside_the_log(page, simulator):
    (start, end), slider, stock = simulator.span, page.control("Time (s)"), page.control("Time")
    assert (slider["min"], slider["max"]) == pytest.approx((start, end), abs=0.005) and not stock["visible"]
    page.set("Time (s)", 99.0)
    page.until(lambda: stock["value"] == 1)
    page.set("Time (s)", math.nan)
    page.set("Speed", "0.25×")
    page.set("Play")
    page.until(lambda: slider["value"] < 0.1)
    page.until(lambda: slider["value"] > 0.1)
    page.set("Pause")
    page.until(lambda: page.control("Play")["visible"])
    page.until(lambda: abs(start + stock["value"] * (end - start) - slider["value"]) < 0.006)
    assert not page.notices


def test_the_clouds_are_the_simulated_and_the_nearest_recorded_sweep(page, simulator, street):
    lidar = simulator.lidars["top"]
    nearest = min(read_drive(street.parents[2] / "rig" / "drive.json").sweeps, key=lambda c: abs(c.time - TIME))
    sweep = (whole := nearest.load()).take(whole.returned)
    recorded = compensate(sweep, lidar, simulator.ego, nearest.time)
    heights = recorded[:, 2] - (simulator.ego.at(nearest.time) @ lidar.ego_from_sensor)[2, 3]
    page.set("Recorded")
    page.until(lambda: page.shows_cloud("recorded", recorded))
    for colouring, colours, shares in (
        ("intensity", "viridis", sweep.intensities),
        ("range", "turbo", sweep.ranges / 60),
        ("height", "turbo", (heights + 3) / 5),
    ):
        page.set("Colour by", colouring)
        wanted = matplotlib.colormaps[colours](shares, bytes=True)[:, :3]
        page.until(lambda wanted=wanted: np.array_equal(page.cloud("recorded")[1], wanted))

    page.set("Simulated")
    page.set("Sensor", "hdl-32e (preset)")
    preset = cloud_of(simulator, lidar_model("hdl-32e", lidar.ego_from_sensor))
    page.until(lambda: page.shows_cloud("simulated", preset) and (page.cloud("recorded")[1] == PLAIN).all())
    page.set("Simulated", False)
    page.until(lambda: not page.cloud("simulated")[0].size)


def test_a_saved_scenario_reproduces_the_edits_and_overwrites_nothing(page, simulator, run):
    page.set("Simulated")
    page.select("007 (car)")
    page.set("Hide")
    page.until(lambda: not page.has_handles())
    page.select(f"{CAR} ({CAR_LABEL})")
    turn = [math.cos(math.radians(15)), 0.0, 0.0, math.sin(math.radians(15))]
    page.send("TransformControlsUpdateMessage", name="/selected/handles", wxyz=turn, position=[-10.0, 25.0, 0.0])
    edited = simulator.remove_actor("007").move_actor(CAR, forward=-1, left=2.5, yaw=math.radians(30))
    with_edits, without = cloud_of(edited), cloud_of(simulator)
    page.until(lambda: page.shows_cloud("simulated", with_edits))
    assert not page.shows_cloud("simulated", without)
    assert [page.control(name)["value"] for name in ("Forward (m)", "Left (m)", "Turn left (°)")] == ["-1", "2.5", "30"]
    box = f"/actors/{list(simulator.actors).index(CAR)}"
    assert page.get("LabelMessage", f"{box}/label")["text"] == f"{CAR} ({CAR_LABEL})"
    assert is_at(page, "SetPositionMessage", box, edited.actor(CAR).trajectory.at(TIME)[:3, 3])

    (run / "scenario-1.yaml").write_text("mine")
    page.set("Save scenario")
    assert page.notice() == f"Saved {run / 'scenario-2.yaml'}" and (run / "scenario-1.yaml").read_text() == "mine"
    assert page.shows_cloud("simulated", cloud_of(Scenario.load(run / "scenario-2.yaml").apply(simulator)))
    page.set("Download scenario")
    page.until(lambda: page.get("FileTransferPart"))
    assert page.get("FileTransferPart")["content"] == (run / "scenario-2.yaml").read_bytes()

    page.set("Reset this actor")
    one_edit = cloud_of(simulator.remove_actor("007"))
    page.until(lambda: page.shows_cloud("simulated", one_edit))
    assert is_at(page, "SetPositionMessage", "/selected/handles", np.zeros(3))
    page.set("Reset all actors")
    page.until(lambda: page.shows_cloud("simulated", without))


def test_a_refused_edit_is_explained_and_loses_nothing(page, run):
    page.select(f"{CAR} ({CAR_LABEL})")
    for text, left in (("1.", 1), ("-", 0), ("2", 2)):
        page.set("Left (m)", text)
        page.until(lambda left=left: is_at(page, "SetPositionMessage", "/selected/handles", np.array([0, left, 0])))
        assert page.control("Left (m)")["value"] == text
    for text in ("1e9", "nan", "2,5"):
        page.set("Left (m)", text)
        assert "left" in page.notice()
        page.until(lambda: page.control("Left (m)")["value"] == "2")
    page.select("unseen (balloon)")
    page.set("Hide")
    assert "saw nothing of the parked actor 'unseen'" in page.notice()
    page.until(lambda: not page.control("Hide")["value"])
    page.set("Save scenario")
    page.notice()
    assert [(e.id, e.shift[0].left) for e in Scenario.load(run / "scenario-1.yaml").entry.actors] == [(CAR, 2)]


def test_edits_are_made_anew_when_training_changes_the_scene(simulator):
    scene, told, steps = simulator.scene, [], [0]
    session = EditSession(scene, nullcontext(), lambda: steps[0], told.append)
    session.edit("007", Edit(hidden=True))
    session.edit(CAR, Edit(left=1))
    for name, values in scene.gaussians.params.items():
        scene.gaussians.params[name] = torch.nn.Parameter(values[scene.gaussians.body_ids > 0])
    scene.gaussians.body_ids, steps[0] = scene.gaussians.body_ids[scene.gaussians.body_ids > 0], 1
    np.testing.assert_array_equal(cloud_of(session.edited()), cloud_of(Simulator(scene).move_actor(CAR, left=1)))
    assert list(session.edits) == [CAR] and len(told) == 1 and "'007'" in told[0]


def test_the_lighting_is_switched_on_and_off_and_saved_with_the_edits(page, simulator, run):
    day, night = (
        small(each.render_camera("front", TIME).rgb) for each in (simulator, simulator.with_lighting("night"))
    )
    page.set("Relight")
    page.until(lambda: resembles(page.picture(), night, day))
    page.set("Save scenario")
    assert page.notice().startswith("Saved")
    assert Scenario.load(run / "scenario-1.yaml").entry.lighting == simulator.with_lighting("night").lighting
    page.set("Relight", False)
    page.until(lambda: resembles(page.picture(), day, night))


def test_a_hidden_actor_keeps_its_shift_and_takes_no_bad_one(simulator):
    session = EditSession(simulator.scene, nullcontext(), lambda: 0, print)
    session.edit(CAR, Edit(hidden=True, left=1))
    with pytest.raises(SimulationError, match="left"):
        session.edit(CAR, Edit(hidden=True, left=math.inf))
    assert CAR not in session.edited().actors and session.edits == {CAR: Edit(hidden=True, left=1)}


def test_a_render_is_not_interrupted_while_it_applies_the_edits(simulator, monkeypatch):
    session, entered = EditSession(simulator.scene, nullcontext(), lambda: 0, print), set()
    session.edit(CAR, Edit(hidden=True))
    edited, lens, end = simulator.remove_actor(CAR), simulator.cameras["front"], simulator.span[1]
    monkeypatch.setattr(model, "view_of", lambda *_: (lens, replace(simulator.viewpoint(lens, end), time=99.0)))
    shown = SimpleNamespace(scene=simulator.scene, steps_taken=0, offered=None)
    shown.request = lambda: Request(session.edited(), ("relit",))
    before, trace = sys.gettrace(), lambda frame, *_: entered.add(frame.f_code.co_name)
    sys.settrace(trace)
    try:
        outputs, after = model.SplatADModel.get_outputs(shown, SimpleNamespace(camera_type=1)), sys.gettrace()
        outputs["relit"]
    finally:
        sys.settrace(before)
    assert after is trace and "get_outputs" in entered and not {"edited", "shade"} & entered
    np.testing.assert_allclose(255 * outputs["rgb"].detach(), edited.render_camera(lens, end).rgb, atol=1)


def test_a_lidar_only_scene_opens_on_its_cloud_without_the_dataset(ns, tmp_path, capsys):
    run = train_street(ns, tmp_path, ["top"], steps=4)
    shutil.rmtree(tmp_path / "rig")
    simulator = Simulator.load(run, "cpu")
    cloud = cloud_of(simulator, time=simulator.span[0])
    with serving(ns, run) as port, Page.at(port) as page:
        page.until(lambda: page.shows_cloud("simulated", cloud))
        assert page.control("Recorded")["disabled"] and np.ptp(page.picture(), axis=(0, 1)).max() == 0
    assert "recorded images and sweeps are not shown" in capsys.readouterr().out


def test_a_camera_only_scene_has_no_lidar_controls(ns, tmp_path):
    run = train_street(ns, tmp_path, ["front"], steps=4)
    photo = small(Simulator.load(run, "cpu").render_camera("front", TIME).rgb)
    with serving(ns, run) as port, Page.at(port) as page:
        page.set("Time (s)", TIME)
        page.until(lambda: np.corrcoef(page.picture().ravel(), photo.ravel())[0, 1] > 0.9)
        assert page.control("Actor") and not page.control("Simulated") and not page.notices


def test_each_dragged_thing_ends_where_it_last_reported():
    events, applied = Events(server=None), []
    for report in ("a1", "a2", "b1", "b2"):
        events.post_latest(report[0], lambda report=report: applied.append(report))
    events.attempt(events.take(0))
    assert applied == ["a2", "b2"]
