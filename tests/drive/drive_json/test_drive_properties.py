"""Any log comes back from a drive.json, however that is spelt. A damaged one is usable, or an error names the file."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hall import make_lidar, pose
from hypothesis import strategies as st
from layouts import drawn
from layouts.damage import assert_usable, assert_usable_or_named
from own_rig import Rig, record, street, xyz
from PIL import Image
from properties import for_all
from same_drive import assert_same_captures, assert_same_images, assert_same_tracks

from splatad_ns.drive.drive_json.reader import read_drive
from splatad_ns.drive.drive_json.writer import write_capture, write_index
from splatad_ns.drive.log import DriveLog, ImageCapture, Origin, SweepCapture, Track
from splatad_ns.sensors import Camera, Sweep

names = st.text(st.characters(codec="utf-8"), min_size=1, max_size=80) | st.sampled_from(["..", "a/b", "前" * 80])


def random_sweep(lidar, rng, returned):
    """All rings fire together."""
    rings, firings = np.divmod(np.arange(len(returned)), len(returned) // len(lidar.elevations))
    times = (firings - firings.mean()) * lidar.azimuth_step / abs(lidar.spin_rate)
    beams = np.array(lidar.elevations)[rings], np.array(lidar.heights)[rings]
    ranges, intensities = rng.uniform([[1], [0]], [[200], [1]], (2, len(rings))).astype("f4") * returned
    return Sweep(*np.float32([lidar.spin_rate * times, *beams, times]), rings.astype("i2"), ranges, intensities)


@st.composite
def logs(draw):
    ego, rng = draw(drawn.trajectories(most=3)), draw(drawn.seeds)
    camera_name, lidar_name, track_id = draw(st.lists(names, min_size=3, max_size=3, unique=True))
    readout = draw(st.floats(0, 0.05)), draw(st.sampled_from(["top_to_bottom", "right_to_left"]))
    camera = Camera(camera_name, draw(drawn.poses(2)), 5, 3, *draw(drawn.lenses), *readout)
    lidar = replace(make_lidar(2, 4, draw(st.booleans())), name=lidar_name, ego_from_sensor=draw(drawn.poses(2)))
    pixels, mask = rng.integers(256, size=(3, 5, 3), dtype="u1"), draw(st.sampled_from([None, np.eye(3, 5) == 0]))
    images, sweeps = [], []
    for frame, time in enumerate(ego.times, draw(st.integers(0, 10**6))):
        sweep = random_sweep(lidar, rng, ~np.isin(range(8), list(draw(st.sets(st.integers(0, 7))))))
        images.append(ImageCapture(camera, frame, time, lambda: pixels, mask))
        sweeps.append(SweepCapture(lidar, frame, time, lambda sweep=sweep: sweep))
    track = Track(track_id, draw(names), draw(drawn.sizes), draw(drawn.trajectories(1, 2)), draw(st.booleans()))
    origin = Origin(draw(drawn.epochs_ns), tuple(draw(drawn.map_positions)))
    return DriveLog(draw(names) * 2, ego, (camera,), (lidar,), tuple(images), tuple(sweeps), (track,), origin)


@for_all(logs(), st.sampled_from(["ply", "pcd"]))
def test_what_is_written_is_read_back(tmp_path_factory, log, clouds):
    folder = tmp_path_factory.mktemp("drive")
    entries = {s.name: [write_capture(c, folder, clouds) for c in log.captures if c.sensor is s] for s in log.sensors}
    found = read_drive(write_index(log, entries, folder))
    assert (found.name, found.origin, found.tracks[0].label) == (log.name[:80], log.origin, log.tracks[0].label)
    assert_same_captures(found, log)
    assert_same_images(found, log)
    assert_same_tracks(found, log)
    np.testing.assert_array_equal(found.images[0].mask, log.images[0].mask)
    for ours, theirs in zip(found.sweeps, log.sweeps, strict=True):
        for name, column in vars(ours.load()).items():
            np.testing.assert_allclose(column, getattr(theirs.load(), name), rtol=1e-6, atol=1e-6, err_msg=name)


def shuffled(value, rng):
    """Keys and dated entries, at every level."""
    if isinstance(value, dict):
        return {key: shuffled(value[key], rng) for key in rng.permutation(list(value)).tolist()}
    if isinstance(value, list) and isinstance(value[0], dict):
        return [shuffled(value[index], rng) for index in rng.permutation(len(value))]
    return value


def respelt(entry, matrix, rng):
    (w, x, y, z), sign = entry.pop("quaternion_wxyz"), rng.choice([-1, 1])
    spellings = [
        {"position": matrix[:3, 3].tolist(), "quaternion_wxyz": (sign * np.array([w, x, y, z])).tolist()},
        {"position": matrix[:3, 3].tolist(), "quaternion_xyzw": [x, y, z, w]},
        {"matrix": matrix[: rng.choice([3, 4])].tolist()},
    ]
    del entry["position"]
    entry |= spellings[rng.integers(3)]


@for_all(
    logs(), drawn.seeds, st.sampled_from(["s", "ms", "us", "ns"]), st.sampled_from(["utf-8-sig", "utf-16"]), examples=15
)
def test_order_units_pose_forms_and_encoding_change_nothing(tmp_path_factory, log, rng, unit, encoding):
    rig = Rig(tmp_path_factory.mktemp("drive"), log)
    origin, nanoseconds = rig.json.pop("origin"), {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}[unit]
    for entry in rig.every_dated():
        stamp = origin["time_ns"] + round(entry["time"] * 1e9)
        entry["time"] = stamp if unit == "ns" else stamp / nanoseconds
    true = pose(origin["position"]) @ np.concatenate(
        [log.ego.world_from_body, log.tracks[0].trajectory.world_from_body]
    )
    for entry, matrix in zip(rig.every_world_pose(), true, strict=True):
        respelt(entry, matrix, rng)
    text = json.dumps(shuffled(rig.json | {"time_unit": unit}, rng), indent=1, ensure_ascii=False)
    rig.path.write_text(text, encoding, newline="\r\n")
    found, seconds = read_drive(rig.path), 1e-9 if unit == "ns" else 1e-6  # a float's step in 2033 is 0.24 µs
    assert_same_captures(found, log, seconds, metres=1e-6)
    assert_same_tracks(found, log, metres=1e-3)


@for_all(drawn.seeds, st.integers(1, 255), st.sampled_from(["L", "RGB", "P"]), examples=10)
def test_a_mask_keeps_what_is_bright_at_any_level(rigs, rng, white, mode):
    rig, shown = rigs["stated"], np.append(True, rng.random(8 * 12 - 1) < 0.5).reshape(8, 12)
    Image.fromarray((shown * white).astype("u1")).convert(mode).save(rig.folder / "mask.png")
    np.testing.assert_array_equal(read_drive(rig.path).images[0].mask, shown)


@pytest.fixture(scope="module")
def rigs(tmp_path_factory):
    """One that states its lidar's model, and two that leave it to be fitted."""
    log = street(frames=2, width=12, height=8, cameras=1, beams=3, columns=60)
    log = replace(log, tracks=log.tracks[:1])
    stated, timed, bare = (Rig(tmp_path_factory.mktemp("rig"), log) for _ in range(3))
    Image.new("L", (12, 8), 255).save(stated.folder / "mask.png")
    stated.camera["mask"] = "mask.png"
    timed.camera["distortion"] = {"model": "pinhole", "coefficients": [-0.1, 0.01, 0, 0]}
    timed.store_sweeps(
        lambda path, s, _: np.save(path, record(**xyz(s.points()), i=s.intensities, ring=s.rings, t=s.times)), ".npy"
    )
    bare.store_sweeps(
        lambda path, s, _: np.column_stack([s.points(), s.intensities]).astype("<f4").tofile(path),
        ".bin",
        keep=("elevations_deg", "clockwise"),
        start_azimuth_deg=180,
        compensated=True,
    )
    for rig in (stated, timed, bare):
        assert_usable(rig.read())
    return {"stated": stated, "timed": timed, "bare": bare}


@pytest.mark.parametrize(
    ("kind", "pattern", "partners"),
    [
        *((kind, "drive.json", ["rig"]) for kind in ("stated", "timed", "bare")),
        ("stated", "*/*.ply", []),
        ("stated", "**/*.png", []),
        ("timed", "*.npy", ["drive.json: no model fits"]),
        ("bare", "*.bin", ["drive.json: no model fits"]),
    ],
)
@for_all(data=st.data(), examples=20)
def test_a_damaged_file_is_read_or_named(rigs, kind, pattern, partners, data):
    rig = rigs[kind]
    path = data.draw(st.sampled_from(sorted(rig.folder.glob(pattern))))
    assert_usable_or_named(data, path, lambda: read_drive(rig.path), partners)
