"""A whole rig in one call."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from splatad_ns.scene.decoders import CameraDecoder
from splatad_ns.simulation import SimulationError, Simulator, pose

TIME = 0.4


@pytest.fixture(scope="module")
def simulator(small_run):
    simulator = Simulator.load(small_run[0], "cpu")
    simulator.scene.rig.delays += 0.02
    return simulator.move_actor("turning", left=1)


def assert_same(found, expected):
    for name, value in vars(expected).items():
        np.testing.assert_array_equal(getattr(found, name), value, err_msg=name)


@pytest.mark.parametrize("given_pose", [False, True])
@pytest.mark.parametrize("lighting", [None, "dusk"])
def test_it_gives_what_the_single_calls_give(simulator, lighting, given_pose):
    simulator = simulator.with_lighting(lighting)
    where = (simulator.ego.at(TIME) @ pose(y=1), (4, 0, 0), (0, 0, 0.2)) if given_pose else ()
    rig = simulator.render_rig(TIME, *where)
    assert list(rig) == [*simulator.cameras, *simulator.lidars]
    for name in simulator.cameras:
        assert_same(rig[name], simulator.render_camera(name, TIME, *where))
    assert_same(rig["top"], simulator.render_lidar("top", TIME, *where))
    assert rig["front"].time == pytest.approx(TIME + (0 if given_pose else simulator.camera_delay("front")))


def test_depth_alone_is_the_same_and_is_not_decoded(simulator, monkeypatch):
    whole = simulator.render_camera("front", TIME)
    monkeypatch.delattr(CameraDecoder, "forward")
    photo = simulator.with_lighting("night").render_rig(TIME, sensors="front", outputs="depth")["front"]
    assert photo.rgb is photo.alpha is photo.normals is None
    assert whole.depth.any() and np.array_equal(photo.depth, whole.depth)


def test_tensors_hold_the_same(simulator):
    rig, tensors = simulator.render_rig(TIME), simulator.render_tensors(TIME, outputs=["rgb", "normals"])
    assert list(tensors["front"]) == ["rgb"] and torch.equal(tensors["front"]["rgb"], torch.tensor(rig["front"].rgb))
    assert np.array_equal(tensors["top"]["intensities"].numpy(), rig["top"].intensities)
    np.testing.assert_allclose(tensors["top"]["points"].numpy(), rig["top"].points(), atol=1e-4)


def test_what_cannot_be_given_is_refused(simulator):
    with pytest.raises(SimulationError, match="no 'colour'"):
        simulator.render_rig(TIME, outputs=["colour"])
    with pytest.raises(SimulationError, match="named 'front'"):
        simulator.render_rig(TIME, sensors=["front", replace(simulator.cameras["front"], readout_time=0)])
    with pytest.raises(SimulationError, match="rear"):
        simulator.render_rig(TIME, sensors=["rear"])
