import math

import numpy as np
import pytest
import torch
from hypothesis import strategies as st
from properties import for_all
from splat_files import ball, write_ply, write_splat
from spoiled import garbled, unless_refused
from stage import FACING_FORWARD

from splatad_ns.formats.splat_columns import HARMONIC
from splatad_ns.formats.splat_file import Snapshot, read_splats, write_splats
from splatad_ns.lighting.frustum import Frustum
from splatad_ns.sensors import Pinhole
from splatad_ns.simulation import pose
from splatad_ns.simulation.splat_scene import SplatScene

ENCODINGS = [{}, {"text": True}, {"byte_order": ">"}, {"dtype": "f8"}]
VIEW = Frustum.of(Pinhole.centred(16, 16, 20), pose(-4) @ FACING_FORWARD)


@st.composite
def gaussians(draw, degrees=(0,)):
    """Their columns, in any order."""
    count, rng = draw(st.integers(1, 5)), np.random.default_rng(draw(st.integers(0, 999)))
    names = rng.permutation(list(ball(1, draw(st.sampled_from(degrees)))))
    columns = {str(name): rng.uniform(-1.5, 1.5, count) for name in names}
    length = np.linalg.norm(table(columns, "rot_", 4), axis=1)
    return columns | {f"rot_{i}": columns[f"rot_{i}"] / length for i in range(4)}


def table(columns, prefix, count):
    return np.column_stack([columns[f"{prefix}{i}"] for i in range(count)])


def assert_holds(splats, columns, tolerance):
    higher = sum(name.startswith("f_rest") for name in columns) // 3
    harmonics = [
        [columns[f"f_dc_{c}"], *(columns[f"f_rest_{c * higher + k}"] for k in range(higher))] for c in range(3)
    ]
    means, quats, scales = (
        np.transpose([columns[a] for a in "xyz"]),
        table(columns, "rot_", 4),
        table(columns, "scale_", 3),
    )
    for found, expected in zip(
        splats, (means, quats, scales, columns["opacity"], np.transpose(harmonics)), strict=False
    ):
        np.testing.assert_allclose(found.numpy(), expected, atol=tolerance)


def assert_shown_or_refused(path):
    with unless_refused(path):
        scene = SplatScene.load(path, device="cpu")
        assert len(scene) and math.isfinite(scene.radius) and scene.render(VIEW).isfinite().all()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("splats")


@for_all(columns=gaussians(range(5)), encoding=st.sampled_from(ENCODINGS))
def test_a_ply_reads_as_it_was_written(folder, columns, encoding):
    assert_holds(read_splats(write_ply(folder / "a.ply", columns, **encoding)), columns, 1e-6)


@for_all(columns=gaussians())
def test_a_splat_reads_as_it_was_written_to_within_a_byte(folder, columns):
    assert_holds(read_splats(write_splat(folder / "a.splat", columns)), columns, 0.015)


@for_all(columns=gaussians())
def test_an_export_reads_back(folder, columns):
    parts = {
        "means": np.transpose([columns[axis] for axis in "xyz"]),
        "quats": 3 * table(columns, "rot_", 4),
        "scales": table(columns, "scale_", 3),
        "opacities": columns["opacity"],
        "colours": 0.5 + HARMONIC * table(columns, "f_dc_", 3),
    }
    snapshot = Snapshot(**{name: torch.tensor(values).float() for name, values in parts.items()})
    write_splats(folder / "a.ply", snapshot, "z")
    assert_holds(splats := read_splats(folder / "a.ply"), columns, 1e-5)
    assert splats.up == "z"


@for_all(data=st.data(), kind=st.sampled_from(["binary", "text", "splat"]), examples=60)
def test_a_garbled_file_is_shown_or_refused_by_name(folder, data, kind):
    if kind == "splat":
        path = write_splat(folder / "a.splat", ball(3))
    else:
        path = write_ply(folder / "a.ply", ball(3), text=kind == "text")
    path.write_bytes(data.draw(garbled(path.read_bytes())))
    assert_shown_or_refused(path)


@for_all(
    column=st.sampled_from(list(ball(1, 1))), value=st.sampled_from([None, math.nan, math.inf, 0, 99, 3e38, -3e38])
)
def test_a_ply_with_a_spoiled_column_is_shown_or_refused_by_name(folder, column, value):
    columns = ball(3, 1) | {column: None if value is None else np.array([value, value, 0.5])}
    assert_shown_or_refused(write_ply(folder / "a.ply", {k: v for k, v in columns.items() if v is not None}))
