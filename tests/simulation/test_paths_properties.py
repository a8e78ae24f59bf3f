import math

import numpy as np
import pytest
import torch
from hypothesis import strategies as st
from properties import for_all
from spoiled import spoiled

from splatad_ns.geometry.motion import Motion
from splatad_ns.simulation import SimulationError, Trajectory, paths

metres, angles, tilts = st.floats(-100, 100), st.floats(-math.pi, math.pi), st.floats(-1.5, 1.5)
poses = st.builds(paths.pose, metres, metres, metres, angles, tilts, angles)
TIMES = np.linspace(0, 4, 5)


def straight(start, speed):
    return Trajectory(TIMES, np.stack([start @ paths.pose(speed * time) for time in TIMES]))


@for_all(st.tuples(metres, metres, metres), angles, tilts, angles)
def test_a_pose_is_rigid_and_yaws_left_pitches_down_and_rolls_right(position, yaw, pitch, roll):
    pose = paths.pose(*position, yaw, pitch, roll)
    nose = math.cos(pitch) * math.cos(yaw), math.cos(pitch) * math.sin(yaw), -math.sin(pitch)
    np.testing.assert_allclose(pose[:, [0, 3]].T, [[*nose, 0], [*position, 1]], atol=1e-12)
    np.testing.assert_allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=1e-12)
    assert pose[2, 1] == pytest.approx(math.cos(pitch) * math.sin(roll), abs=1e-12)


@for_all(poses, poses, st.floats(0, 4))
def test_a_shift_is_in_the_bodys_own_frame(start, offset, time):
    path = straight(start, 9)
    np.testing.assert_allclose(path.offset_by(offset).at(time), path.at(time) @ offset, atol=1e-9)


@for_all(poses, st.floats(5, 30), st.booleans(), st.floats(-4, 4), st.floats(0, 4))
def test_a_steered_body_eases_between_its_shifts_and_never_skids(start, speed, reverses, left, time):
    path = straight(start, -speed if reverses else speed)
    steered = paths.steered(path, [1, 3], [(0, 0, 0, 0), (0, left, 0, 0)])
    share = np.clip((time - 1) / 2, 0, 1)
    offset = np.linalg.solve(path.at(time), steered.at(time))[:3, 3]
    np.testing.assert_allclose(offset, (0, left * share**2 * (3 - 2 * share), 0), atol=1e-3)
    assert abs(steered.at(time)[:3, 1] @ steered.velocities_at(time)[:3]) < 0.1


@for_all(poses, st.tuples(metres, metres, metres), st.floats(-3, 3), st.floats(-1, 5))
def test_an_even_motions_velocities_are_found_in_the_worlds_frame(start, velocity, turn, time):
    path = Trajectory(TIMES, np.stack([paths.pose(*np.multiply(velocity, t), yaw=turn * t) for t in TIMES]))
    placed = Trajectory(TIMES, start @ path.world_from_body)
    pose, velocities = placed.at(time), placed.velocities_at(time)
    np.testing.assert_allclose(velocities.reshape(2, 3), [velocity, (0, 0, turn)] @ start[:3, :3].T, atol=1e-6)
    motion = Motion.of(pose, velocities, torch.device("cpu"))
    np.testing.assert_allclose(motion.matrix(), pose, atol=1e-4)


@for_all(
    spoiled({"times": [0, 1], "world_from_body": [np.eye(4).tolist(), paths.pose(1, yaw=1).tolist()]}), examples=60
)
def test_a_spoiled_trajectory_is_usable_or_refused(parts):
    parts = parts if isinstance(parts, dict) else {}
    try:
        path = paths.checked(Trajectory(parts.get("times"), parts.get("world_from_body")))
    except SimulationError as error:
        assert "trajectory" in str(error)
    else:
        assert np.isfinite(path.at(0.5)).all() and np.isfinite(path.velocities_at(0.5)).all()
