"""Reading, rendering and relighting the files of other programs."""

import numpy as np
import pytest
import torch
from splat_files import HARMONIC, ball, write_ply, write_splat
from stage import FACING_FORWARD

from splatad_ns.formats.point_clouds import write_ply as write_cloud
from splatad_ns.formats.splat_file import read_splats, write_splats
from splatad_ns.kernels import rasterization
from splatad_ns.lighting.frustum import Frustum
from splatad_ns.sensors import Pinhole
from splatad_ns.simulation import Lighting, Point, SimulationError, pose
from splatad_ns.simulation.baking import snapshot
from splatad_ns.simulation.splat_scene import SplatScene

LENS = Pinhole.centred(64, 64, 80)


def view(distance=4.0, centre=(0, 0, 0)):
    return Frustum.of(LENS, pose(*centre) @ pose(-distance) @ FACING_FORWARD)


def picture(path, up="-y"):
    return SplatScene.load(path, up, "cpu").render(view())


@pytest.fixture
def plain(tmp_path):
    return write_ply(tmp_path / "plain.ply", ball())


@pytest.mark.parametrize("degree", [0, 1, 3])
def test_it_is_drawn_as_gsplats_call_draws_it(tmp_path, degree):
    columns, rng, count = ball(degree=degree), np.random.default_rng(1), degree * (degree + 2)
    columns |= {name: rng.normal(0, 0.4, 3000) for name in columns if name.startswith(("f_rest", "rot"))}
    columns["scale_0"] = columns["scale_0"] + 1

    def table(*names):
        return torch.tensor(np.column_stack([columns[name] for name in names])).float()

    harmonics = [table(f"f_dc_{c}", *(f"f_rest_{c * count + k}" for k in range(count))) for c in range(3)]
    world_from_file = torch.tensor([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
    expected, _, _ = rasterization(
        *(table(*"xyz"), table(*(f"rot_{i}" for i in range(4))), table(*(f"scale_{i}" for i in range(3))).exp()),
        *(table("opacity")[:, 0].sigmoid(), torch.stack(harmonics, dim=-1)),
        (torch.tensor(view().view_from_world).float() @ world_from_file)[None],
        *(torch.tensor([[[80.0, 0, 32], [0, 80, 32], [0, 0, 1]]]), 64, 64),
        sh_degree=degree,
    )
    assert (picture(write_ply(tmp_path / "a.ply", columns)) - expected[0].clamp(0, 1)).abs().mean() < 1e-4


@pytest.mark.parametrize(
    "write",
    [
        lambda path: write_ply(path, ball(), text=True),
        lambda path: write_ply(path, ball(), byte_order=">"),
        lambda path: write_ply(path, ball(), dtype="f8"),
        lambda path: write_ply(path, dict(reversed(ball().items())) | {"red": np.zeros(3000)}),
        lambda path: write_ply(path.with_suffix(".PLY"), ball()),
        lambda path: write_splat(path.with_suffix(".splat"), ball()),
    ],
    ids=["text", "big-endian", "doubles", "other columns", "capitals", "splat"],
)
def test_every_encoding_gives_the_same_picture(tmp_path, plain, write):
    torch.testing.assert_close(picture(write(tmp_path / "a.ply")), picture(plain), atol=0.01, rtol=0)


def test_a_text_file_from_windows_is_read(tmp_path, plain):
    path = write_ply(tmp_path / "a.ply", ball(), text=True)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    torch.testing.assert_close(picture(path), picture(plain))


@pytest.mark.parametrize("up", ["x", "y", "z", "-x", "-y", "-z"])
def test_the_axis_that_is_named_is_up(tmp_path, up):
    axis = np.eye(3)["xyz".index(up[-1])] * (-1 if "-" in up else 1)
    shown = picture(write_ply(tmp_path / "a.ply", ball(up=axis)), up)
    assert shown[20, 32, 0] > 0.8 > 0.55 > shown[44, 32, 0] > 0.45


@pytest.mark.parametrize(("up", "axis", "height"), [("-y", 1, 1.0), ("z", 2, -1.0)])
def test_without_a_name_up_is_away_from_the_floor(tmp_path, up, axis, height):
    floor = ball(1000, radius=2) | {"xyz"[axis]: height, f"scale_{axis}": -7, "rot_1": 0, "rot_2": 0, "rot_3": 0}
    columns = {name: np.append(values, np.broadcast_to(floor[name], 1000)) for name, values in ball().items()}
    assert SplatScene.load(write_ply(tmp_path / "a.ply", columns)).up == up


def test_an_export_has_minus_y_up_and_looks_as_one_with_z_up_does(street, tmp_path):
    shown, camera = snapshot(street.scene, 0.4), Frustum.of(LENS, street.ego.at(0.4) @ pose(z=1.5) @ FACING_FORWARD)
    count = write_splats(tmp_path / "a.ply", shown)
    write_splats(tmp_path / "z.ply", shown, "z")
    usual, level = (SplatScene.load(tmp_path / name, device="cpu") for name in ("a.ply", "z.ply"))
    assert (len(usual), usual.up, level.up) == (count, "-y", "z")
    x, y, z = read_splats(tmp_path / "z.ply").means.T
    assert torch.equal(read_splats(tmp_path / "a.ply").means, torch.column_stack([x, -z, y]))
    assert level.render(camera).std() > 0.1 and (usual.render(camera) - level.render(camera)).abs().mean() < 1e-4


def without(columns, *names):
    return {name: values for name, values in columns.items() if name not in names}


@pytest.mark.parametrize("third", [None, -np.inf, -3e38])
def test_flat_gaussians_are_shown_as_thin_ones(tmp_path, third):
    thin = ball(200) | {"scale_2": np.full(200, -12)}
    flat = without(thin, "scale_2") if third is None else thin | {"scale_2": np.full(200, third)}
    scene = SplatScene.load(write_ply(tmp_path / "flat.ply", flat), "-y", "cpu")
    expected = picture(write_ply(tmp_path / "thin.ply", thin))
    assert len(scene) == 200 and expected.max() > 0.3
    torch.testing.assert_close(scene.render(view()), expected, atol=0.005, rtol=0)
    assert scene.render(view(), Lighting(lights=[Point(position=(-3, 0, 0))])).isfinite().all()


def test_one_scale_makes_spheres(tmp_path, plain):
    spheres = write_ply(tmp_path / "a.ply", without(ball(), "scale_1", "scale_2"))
    assert torch.equal(read_splats(spheres).scales, read_splats(plain).scales)


@pytest.mark.parametrize(("kind", "white"), [("u1", 255), ("f4", 1)])
def test_plain_colours_stand_in_for_harmonics(tmp_path, plain, kind, white):
    columns = {name: values.astype("f4") for name, values in ball().items()}
    for index, name in enumerate(("red", "green", "blue")):
        columns[name] = (white * (0.5 + HARMONIC * columns.pop(f"f_dc_{index}"))).astype(kind)
    write_cloud(tmp_path / "a.ply", columns)
    torch.testing.assert_close(picture(tmp_path / "a.ply"), picture(plain), atol=0.005, rtol=0)


def test_the_filter_of_mip_splatting_widens_and_fades(tmp_path):
    splats = read_splats(write_ply(tmp_path / "a.ply", ball(2) | {"filter_3D": np.array([0.03, 0])}))
    np.testing.assert_allclose(splats.scales.exp(), [[0.05] * 3, [0.04] * 3], 1e-5)
    np.testing.assert_allclose(splats.opacities.sigmoid(), np.array([0.8**3, 1]) / (1 + np.exp(-3)), 1e-5)


def test_gaussians_that_are_not_finite_or_astronomical_are_left_out(tmp_path):
    columns = ball(10) | {"x": np.array([np.nan, np.inf, 1e20, *range(7)]), "opacity": np.full(10, np.inf)}
    columns["scale_1"] = np.array([0] * 9 + [99])
    assert read_splats(write_ply(tmp_path / "a.ply", columns)).means[:, 0].tolist() == list(range(6))


@pytest.mark.parametrize("unit", [0.01, 1.0, 50.0])
def test_the_lit_side_follows_the_lamp_in_any_unit(tmp_path, unit):
    scene = SplatScene.load(write_ply(tmp_path / "a.ply", ball(radius=unit)), "-y", "cpu")
    for side in (1, -1):
        lamp = Point(position=(-unit, 4 * side * unit, 0), intensity=16 * unit**2, range=15 * unit)
        shown = scene.render(view(4 * unit), Lighting(recorded=0, lights=[lamp]))
        lit, dark = shown[38, [32 - 13 * side, 32 + 13 * side], 1]
        assert lit > 0.35 and dark < 0.05


def test_a_real_file_is_read_and_lit_from_either_side(test_data):
    scene = SplatScene.load(test_data / "splats" / "fox.ply", device="cpu")
    camera, radius, sides = view(4 * scene.radius, scene.centre), scene.radius, []
    for side in (1, -1):
        lamp = Point(position=scene.centre + radius * np.array([-1, 3 * side, 0]), intensity=9 * radius**2)
        sides.append(scene.render(camera, Lighting(recorded=0, lights=[lamp])).sum(dim=(0, 2)).numpy())
    left, right = (np.average(np.arange(64), weights=each) for each in sides)
    assert (len(scene), scene.up) == (50_000, "z") and left + 4 < right


def cut(path, length):
    path.write_bytes(path.read_bytes()[:length])
    return path


def filled(path, content):
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: path, "is not a file"),
        (lambda path: filled(path, b""), "not a splat file: it does not begin as a PLY"),
        (lambda path: filled(path, b"<html>Not found</html>"), "not a splat file: it does not begin as a PLY"),
        (lambda path: write_ply(path, {axis: np.zeros(3) for axis in "xyz"}), "not a splat file: it lacks opacity"),
        (lambda path: write_ply(path, {"packed_position": np.zeros(3)}), "compressed"),
        (lambda path: write_ply(path, ball(3) | {"f_anchor_feat_0": np.zeros(3)}), "Scaffold-GS"),
        (lambda path: write_ply(path, ball(3) | {"trbf_center": np.zeros(3)}), "Spacetime Gaussians"),
        (lambda path: write_ply(path, without(ball(3), "scale_1")), "it lacks scale_1"),
        (lambda path: write_ply(path, ball(3), dtype="i2"), "its x is quantised"),
        (
            lambda path: filled(path, write_ply(path, ball(3)).read_bytes().replace(b"vertex", b"vertex_road")),
            "no element named vertex, only vertex_road",
        ),
        (lambda path: write_ply(path, ball(3) | {"f_rest_0": np.zeros(3)}), "1 f_rest values"),
        (lambda path: write_ply(path, ball(3) | {"opacity": np.full(3, -20)}), "no Gaussian that could be seen"),
        (lambda path: write_ply(path, ball(0)), "no Gaussian that could be seen"),
        (lambda path: cut(write_ply(path, ball(10)), 100), "cut short: its header has no end"),
        (lambda path: cut(write_ply(path, ball(10)), -60), "cut short: it has 8 of its 10 Gaussians"),
        (lambda path: cut(write_ply(path, ball(10), text=True), -30), "cut short: it has 9 of its 10 Gaussians"),
        (
            lambda path: filled(path, write_ply(path, ball(10)).read_bytes().replace(b"x 10", b"x 9000000000")),
            "the limit is 50,000,000",
        ),
        (
            lambda path: cut(write_splat(path.with_suffix(".splat"), ball(10)), -5),
            "cut short: it ends within Gaussian 10",
        ),
        (lambda path: filled(path.with_suffix(".splat"), b"some text " * 32), "not a splat file: its bytes"),
    ],
)
def test_a_file_that_cannot_be_shown_says_why(tmp_path, write, message):
    with pytest.raises(SimulationError, match=message) as caught:
        read_splats(path := write(tmp_path / "a.ply"))
    assert str(caught.value).startswith(str(path))


@pytest.mark.parametrize("text", [False, True])
def test_a_file_cut_anywhere_is_called_cut_short(tmp_path, text):
    whole = write_ply(tmp_path / "a.ply", ball(2), text=text).read_bytes()
    for length in range(3, len(whole) - (3 if text else 0)):  # within its last number, a text is still whole
        with pytest.raises(SimulationError, match="cut short"):
            read_splats(filled(tmp_path / "a.ply", whole[:length]))
