"""Point clouds and images of any content, in each format, whole and damaged."""

import numpy as np
import plyfile
import pypcd4
import pytest
from hypothesis import strategies as st
from layouts import drawn
from layouts.damage import damaged_content
from own_rig import record
from PIL import Image
from properties import for_all

from splatad_ns.drive.files import image_size, read_image, reading
from splatad_ns.errors import InputError
from splatad_ns.formats.point_clouds import read_cloud, write_pcd, write_ply


def ply(**options):
    return lambda path, columns: plyfile.PlyData(
        [plyfile.PlyElement.describe(record(**columns), "vertex")], **options
    ).write(path)


def pcd(encoding):
    def write(path, columns):
        types = [column.dtype for column in columns.values()]
        pypcd4.PointCloud.from_points(list(columns.values()), list(columns), types).save(
            path, pypcd4.Encoding(encoding)
        )

    return write


CLOUDS = {
    "ours.ply": write_ply,
    "big-endian.ply": ply(byte_order=">"),
    "text.ply": ply(text=True),
    "ours.pcd": write_pcd,
    "binary.pcd": pcd("binary"),
    "text.pcd": pcd("ascii"),
    "named.npy": lambda path, columns: np.save(path, record(**columns)),
    "plain.npy": lambda path, columns: np.save(path, np.asfortranarray(np.column_stack(list(columns.values())))),
    "plain.bin": lambda path, columns: np.column_stack(list(columns.values())).astype("<f4").tofile(path),
}
IMAGES = ["image.png", "image.jpg", "image.bmp", "image.tiff", "image.webp"]


@st.composite
def clouds(draw):
    """Eighths, which every type of float and every text format holds exactly."""
    count, rng = draw(st.integers(1, 40)), draw(drawn.seeds)
    others = draw(st.lists(st.sampled_from(["Intensity", "ring", "t", "normal_x"]), unique=True))
    columns = {}
    for name in draw(st.permutations([*"xyz", *others])):
        kind = np.dtype(draw(st.sampled_from(["f4", "f8", "u1", "i2", "u2", "i4", "u4"])))
        columns[name] = (rng.integers(-2000 * (kind.kind != "u"), 2000, count) / 8).astype(kind)
    return columns


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


def assert_names(error, path):
    assert str(path) in str(error) and len(str(error).splitlines()) == 1


@pytest.mark.parametrize("name", CLOUDS)
@for_all(columns=clouds(), examples=10)
def test_a_cloud_comes_back_by_lower_case_name(folder, name, columns):
    CLOUDS[name](folder / name, columns)
    found = read_cloud(folder / name, list(columns) if "plain" in name else None)
    assert {key: column.tolist() for key, column in found.items()} == {
        k.lower(): c.tolist() for k, c in columns.items()
    }


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CLOUDS)
@for_all(data=st.data(), examples=20)
def test_a_damaged_cloud_is_read_or_named(folder, name, data):
    CLOUDS[name](path := folder / name, {axis: np.arange(30, dtype="f4") % 3 for axis in ("x", "y", "z", "intensity")})
    path.write_bytes(damaged_content(data.draw, path))
    try:
        with reading(path):
            columns = read_cloud(path)
    except InputError as error:
        assert_names(error, path)
    else:
        assert len({column.shape for column in columns.values()}) <= 1


@for_all(drawn.seeds, st.integers(1, 9), st.integers(1, 9), st.sampled_from(["1", "L", "LA", "P", "RGB", "RGBA"]))
def test_an_image_of_any_mode_comes_back_as_rgb(folder, rng, width, height, mode):
    levels, palette = (
        rng.integers(256, size=(height, width, 4), dtype="u1"),
        rng.integers(256, size=(256, 3), dtype="u1"),
    )
    grey = levels[..., :1].repeat(3, axis=2)
    expected = {"1": 255 * (grey > 127), "L": grey, "LA": grey, "P": palette[grey[..., 0]]}.get(mode, levels[..., :3])
    image = Image.fromarray(
        grey[..., 0] > 127 if mode == "1" else levels[..., : len(mode)] if len(mode) > 1 else grey[..., 0]
    )
    if mode == "P":
        image.putpalette(palette.tobytes())
    assert image.mode == mode
    image.save(path := folder / "mode.png")
    assert image_size(path) == (width, height)
    np.testing.assert_array_equal(read_image(path), expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", IMAGES)
@for_all(data=st.data(), examples=20)
def test_a_damaged_image_is_read_or_named(folder, name, data):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype="u1")).save(path := folder / name)
    path.write_bytes(damaged_content(data.draw, path))
    try:
        width, height = image_size(path)
        assert read_image(path).shape == (height, width, 3)
    except InputError as error:
        assert_names(error, path)
