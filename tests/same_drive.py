"""Compares a log that was written to files and read back with the one that was written.

The two may count times and positions from different origins, and may give the vehicle different frames.
"""

import numpy as np

from splatad_ns.drive.motion import compensate


def clock_offset(found, truth):
    """Add it to a time of `found` to get that of `truth`."""
    return (found.origin.time_ns - truth.origin.time_ns) / 1e9


def moved(poses, found, truth):
    """Poses in the world of `found`, in that of `truth`."""
    poses = poses.copy()
    poses[..., :3, 3] += np.subtract(found.origin.position, truth.origin.position)
    return poses


def assert_same_captures(found, truth, seconds=1e-6, metres=1e-6):
    """Sensors, frames, times and poses. `metres` also bounds the entries of the rotations."""
    assert [(c.sensor.name, c.frame) for c in found.captures] == [(c.sensor.name, c.frame) for c in truth.captures]
    for ours, theirs in zip(found.captures, truth.captures, strict=True):
        assert abs(ours.time + clock_offset(found, truth) - theirs.time) <= seconds
        pose = moved(found.world_from_sensor(ours), found, truth)
        np.testing.assert_allclose(pose, truth.world_from_sensor(theirs), rtol=0, atol=metres)


def assert_same_images(found, truth, levels=0.0):
    """`levels` bounds the mean difference of the pixels, of 255."""
    for ours, theirs in zip(found.images, truth.images, strict=True):
        for name in ("width", "height", "fx", "fy", "cx", "cy", "readout_time"):
            assert abs(getattr(ours.sensor, name) - getattr(theirs.sensor, name)) < 1e-6, name
        assert ours.sensor.readout_direction == theirs.sensor.readout_direction
        assert np.abs(ours.load().astype(int) - theirs.load()).mean() <= levels


def assert_same_returns(found, truth, seconds=1e-6, metres=1e-4, intensity=1e-6):
    """Each return's ring, time, intensity and place in the world. Both list them by ring, then by time."""
    shift = np.subtract(found.origin.position, truth.origin.position)
    for ours, theirs in zip(found.sweeps, truth.sweeps, strict=True):
        a, b = (sweep.take(sweep.returned) for sweep in (ours.load(), theirs.load()))
        assert len(b.rings) > 0
        np.testing.assert_array_equal(a.rings, b.rings)
        late = ours.time + clock_offset(found, truth) - theirs.time
        np.testing.assert_allclose(a.times + late, b.times, rtol=0, atol=seconds)
        np.testing.assert_allclose(a.intensities, b.intensities, rtol=0, atol=intensity)
        points = compensate(a, ours.sensor, found.ego, ours.time) + shift
        np.testing.assert_allclose(points, compensate(b, theirs.sensor, truth.ego, theirs.time), rtol=0, atol=metres)


def assert_same_tracks(found, truth, metres=1e-6):
    """Each box is where the true object was at the time that the box was given."""
    true_tracks = {track.id: track for track in truth.tracks}
    assert true_tracks and sorted(track.id for track in found.tracks) == sorted(true_tracks)
    for track in found.tracks:
        other = true_tracks[track.id]
        assert track.deformable == other.deformable
        np.testing.assert_allclose(track.size, other.size, rtol=0, atol=metres)
        expected = other.trajectory.at(track.trajectory.times + clock_offset(found, truth))
        np.testing.assert_allclose(moved(track.trajectory.world_from_body, found, truth), expected, rtol=0, atol=metres)
