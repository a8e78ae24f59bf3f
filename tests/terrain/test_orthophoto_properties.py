"""Any valid orthophoto gives the colour of each place, and any damaged one is read or refused by name."""

import numpy as np
import pytest
import rasterio
from hypothesis import strategies as st
from properties import for_all
from pyproj import CRS, Transformer
from rasterio import Affine
from spoiled import JUNK_FLOATS, cut, unless_refused, with_a_wrong_byte

from splatad_ns.errors import TerrainError
from splatad_ns.terrain.build.orthophoto import Orthophoto
from splatad_ns.terrain.map_frame import MapFrame
from terrain import village

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::PendingDeprecationWarning")

FRAME, UTM = MapFrame(village.TRUE_METRES, village.MIDDLE), "EPSG:32632"
CORNERS = np.array([(-10.0, -10), (10, -10), (-10, 10), (10, 10)])
QUARTERS = np.array([(200, 30, 40), (20, 210, 60), (50, 70, 220), (240, 230, 10)])
"""The colours towards each of the corners."""
MAPS = {UTM: 1, "EPSG:3857": 1, "EPSG:4326": 1e-5, "+proj=tmerc +lon_0=8 +datum=WGS84 +units=ft": 3}
"""With about a metre, in the unit of each."""
WORLD_FILE = ["1", "0", "0", "-1", "499980", "5316320"]


def write(path, crs=UTM, turn=0.0, flip=-1, size=1.0, kind=("uint8", 255), stated=True):
    onto = Transformer.from_crs(village.TRUE_METRES, crs, always_xy=True)
    side, pixel = round(48 / size), size * MAPS[crs]
    cos, sin = np.cos(turn), np.sin(turn)
    axes = np.array([[cos, -sin], [sin, cos]]) * (pixel, flip * pixel)
    matrix = np.column_stack([axes, onto.transform(0, 0) - axes @ (side / 2, side / 2)])
    rows, columns = np.indices((side, side)) + 0.5
    x, y = onto.transform(*np.tensordot(matrix, [columns, rows, np.ones_like(rows)], 1), direction="INVERSE")
    quarters, (dtype, white) = (x > 0) + 2 * (y > 0), kind
    planes = np.moveaxis(QUARTERS[quarters], -1, 0) * white / 255 if white else quarters[None]
    profile = {"width": side, "height": side, "count": len(planes), "dtype": dtype, "transform": Affine(*matrix.flat)}
    with rasterio.open(path, "w", crs=crs if stated else None, **profile) as file:
        file.write(planes.astype(dtype))
        if not white:
            file.write_colormap(1, dict(enumerate(map(tuple, QUARTERS))))
    return path


def colours(path, crs=UTM):
    return Orthophoto(path, FRAME, CRS(crs), CORNERS, 1.0).colours(CORNERS / 2)


KINDS = [("uint8", 255), ("uint8", None), ("uint16", 255), ("uint16", 4095), ("uint16", 65535), ("float32", 1)]
"""Types and their white, or `None` for a palette."""


@pytest.mark.parametrize("kind", KINDS, ids=str)
@for_all(
    crs=st.sampled_from(list(MAPS)),
    turn=st.floats(-3.2, 3.2),
    flip=st.sampled_from([-1, 1]),
    size=st.floats(0.3, 2),
    stated=st.booleans(),
    examples=4,
)
def test_any_projection_turn_and_depth_gives_each_place_its_colour(tmp_path_factory, kind, **form):
    path = write(tmp_path_factory.mktemp("photo") / "a.tif", kind=kind, **form)
    assert 255 * colours(path, UTM if form["stated"] else form["crs"]) == pytest.approx(QUARTERS, abs=1)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    write(folder / "a.tif", size=2), write(folder / "b.tif", size=2, kind=KINDS[1])
    write(folder / "c.png"), write(folder / "d.jpg")
    return {name: (folder / name).read_bytes() for name in ("a.tif", "b.tif", "c.png", "d.jpg")}


def assert_read_or_refused(path):
    with unless_refused(path.name):
        found = colours(path)
        assert (np.isnan(found) | ((found >= 0) & (found < 1.001))).all()


@for_all(st.data(), examples=40)
def test_a_damaged_picture_is_read_or_refused_by_name(samples, tmp_path_factory, data):
    name = data.draw(st.sampled_from(list(samples)))
    path, content = tmp_path_factory.mktemp("damaged") / name, samples[name]
    path.with_suffix(".wld").write_text("\n".join(WORLD_FILE))
    path.write_bytes(data.draw(cut(content) | with_a_wrong_byte(content, 0, min(len(content), 450))))
    assert_read_or_refused(path)


@for_all(st.dictionaries(st.integers(0, 5), JUNK_FLOATS.map(str) | st.sampled_from(["", "1", "east"]), max_size=3))
def test_a_damaged_world_file_is_read_or_refused_by_name(samples, tmp_path_factory, changes):
    (path := tmp_path_factory.mktemp("world") / "a.png").write_bytes(samples["c.png"])
    path.with_suffix(".pgw").write_text("\n".join(changes.get(i, line) for i, line in enumerate(WORLD_FILE)))
    assert_read_or_refused(path)


@pytest.mark.parametrize(("line", "value"), [(0, "nan"), (4, "inf"), (1, "-1")])
def test_a_world_file_that_is_no_map_is_named(line, value, samples, tmp_path):
    (tmp_path / "a.png").write_bytes(samples["c.png"])
    lines = ["1", "0", "1", *WORLD_FILE[3:]]
    (tmp_path / "a.pgw").write_text("\n".join([*lines[:line], value, *lines[line + 1 :]]))
    with pytest.raises(TerrainError, match=r"a.png does not say where it lies"):
        colours(tmp_path / "a.png")


@pytest.mark.parametrize("text", ["\r\n".join(WORLD_FILE), ",0\n".join(WORLD_FILE), " \n\n".join(WORLD_FILE)], ids=repr)
def test_a_world_file_may_have_any_line_ends_and_decimal_commas(text, samples, tmp_path):
    (tmp_path / "a.png").write_bytes(samples["c.png"])
    (tmp_path / "a.pgw").write_bytes(text.encode())
    assert 255 * colours(tmp_path / "a.png") == pytest.approx(QUARTERS, abs=1)
