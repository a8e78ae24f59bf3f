from dataclasses import replace

import numpy as np
import pytest
import torch

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.builtin import cast_rays
from splatad_ns.geometry import to_child
from splatad_ns.geometry.motion import Motion
from splatad_ns.scene.rig import Viewpoint
from splatad_ns.scene.scene import RenderedSweep
from splatad_ns.training.config import LossConfig
from splatad_ns.training.losses import Reconstruction
from splatad_ns.training.side_sweeps import from_beside
from splatad_ns.training.targets import SweepTarget

DRIVE = Demo(frames=2, cameras=0).drive()


@pytest.fixture(scope="module")
def recorded():
    log = DRIVE.log()
    capture = log.sweeps[1]
    viewpoint = Viewpoint(Motion.at_rest(torch.tensor(log.world_from_sensor(capture)).float()), capture.time, 0)
    return SweepTarget.of(capture.sensor, capture.load(), torch.device("cpu")), viewpoint


@pytest.mark.parametrize("arm", [(0, 3.0, 0), (1.0, -2.0, 0.3)])
def test_the_ranges_are_those_of_rays_cast_from_there(recorded, arm):
    truth, viewpoint = recorded
    beside, moved = from_beside(truth, viewpoint, np.array(arm))
    reached = to_child(viewpoint.motion.poses(), moved.motion.position.numpy())
    assert np.linalg.norm(reached) > 0.5 and np.abs(np.cross(reached, arm)).max() < 1e-3

    used = beside.ranges > 0
    poses = DRIVE.ego.at(viewpoint.time + truth.times[used].double().numpy()) @ DRIVE.lidar.ego_from_sensor
    directions = np.einsum("nij,nj->ni", poses[:, :3, :3], beside.rays.directions[used].numpy())
    cast = cast_rays(DRIVE.world, poses[:, :3] @ (*reached, 1), directions, viewpoint.time)
    errors = beside.ranges[used].numpy() - cast
    assert used.sum() > 0.7 * len(truth.returns) and not used[truth.ranges == 0].any()
    assert np.median(np.abs(errors)) < 0.01 and np.mean(errors > 1) < 0.03  # few pass through anything


def alley(ego_from_sensor, wall):
    """The road, two metres under a lidar, and a wall so many metres to its left."""
    elevations = np.radians(np.linspace(-15, 15, 16))
    lidar = replace(DRIVE.lidar, ego_from_sensor=ego_from_sensor, elevations=tuple(elevations), heights=(0.0,) * 16)
    fired = lidar.scan_pattern()
    _, y, z = ego_from_sensor[:3, :3] @ fired.directions().T
    ranges = 1 / np.max([-z / 2, y / wall, np.full_like(z, 1 / 60)], axis=0)
    truth = SweepTarget.of(lidar, replace(fired, ranges=(ranges * (ranges < 59)).astype("f4")), torch.device("cpu"))
    beside, moved = from_beside(
        truth, Viewpoint(Motion.at_rest(torch.eye(4)), 0, 0), (0, 3, 0) @ ego_from_sensor[:3, :3]
    )
    return truth.ranges, beside.ranges, ego_from_sensor[:3, :3] @ moved.motion.position.numpy()


@pytest.mark.parametrize("mounting", [np.eye(4), np.diag([1.0, -1, -1, 1])], ids=["upright", "upside down"])
def test_the_lidar_stops_short_of_a_wall_and_keeps_the_far_road(mounting):
    assert alley(mounting, wall=2.5)[2] == pytest.approx((0, 1.3, 0), abs=0.01)
    recorded, beside, reached = alley(mounting, wall=np.inf)
    assert reached == pytest.approx((0, 3, 0)) and (beside[recorded > 20] > 0).float().mean() > 0.9


def test_a_hidden_ray_is_not_taught_as_dropped(recorded):
    beside, _ = from_beside(*recorded, np.array([0, 3.0, 0]))
    outputs = torch.full((5, len(beside.ranges)), 0.5, requires_grad=True)
    ranges, intensities, drops, sight, agreement = outputs
    render = RenderedSweep(ranges, ranges, intensities, drops, drops < 0, sight, agreement)
    sum(Reconstruction(LossConfig(agreement=0.1)).of_sweep(render, beside).values()).backward()
    assert not outputs.grad[:, beside.ranges == 0].any() and not outputs.grad[2].any() and outputs.grad[0].any()
