"""Any valid set of tiles gives its points back in true metres, and any damaged one is read or refused by name."""

import struct
from functools import cache

import laspy
import numpy as np
import pytest
from hypothesis import strategies as st
from laspy.vlrs.vlrlist import VLRList
from properties import for_all
from pyproj import CRS, Transformer
from spoiled import cut, overwritten, unless_refused, with_a_wrong_byte, with_a_wrong_field

from splatad_ns.errors import TerrainError
from splatad_ns.terrain.build.build import build_terrain, read_points
from splatad_ns.terrain.build.points import INTENSITY, Role
from splatad_ns.terrain.build.tiles import HIGHEST, frame_of, open_tiles, write_tile
from splatad_ns.terrain.file import load_terrain, save_terrain
from splatad_ns.terrain.placed import Placed
from splatad_ns.terrain.tour import Route, open_walk
from terrain import village

FOOT, SURVEY_FOOT = 0.3048, 1200 / 3937
MAPS = [
    ("EPSG:32632", 1.0),
    ("EPSG:32633", 1.0),
    ("EPSG:3857", 1.0),
    ("EPSG:4326", 1.0),
    ("EPSG:32632+8228", FOOT),
    ("+proj=tmerc +lon_0=8 +lat_0=47 +x_0=5000 +datum=WGS84 +units=us-ft", SURVEY_FOOT),
]
"""With the metres to a unit of height. The last two need WKT, and so LAS 1.4."""
LAYOUTS = [("1.1", 1), ("1.2", 0), ("1.2", 3), ("1.3", 2), ("1.4", 6), ("1.4", 7), ("1.4", 8)]
ROLES = {
    1: Role.UNKNOWN,
    2: Role.GROUND,
    5: Role.FOLIAGE,
    6: Role.BUILDING,
    9: Role.WATER,
    11: Role.ROAD,
    17: Role.BRIDGE,
}
SEEDS = st.integers(0, 2**32)


def read(paths, crs=None):
    tiles = open_tiles(paths, crs)
    return read_points(tiles, frame := frame_of(tiles), 1.0), frame


@cache
def onto(crs):
    return Transformer.from_crs(village.TRUE_METRES, CRS(crs).to_2d(), always_xy=True)


@st.composite
def formats(draw):
    version, point_format = draw(st.sampled_from(LAYOUTS))
    return version, point_format, *draw(st.sampled_from(MAPS if version == "1.4" else MAPS[:4]))


@for_all(SEEDS, st.lists(formats(), min_size=1, max_size=3), st.sampled_from([255, 65535]), examples=8)
def test_tiles_in_any_mix_of_formats_give_their_points_in_true_metres(tmp_path_factory, seed, layouts, white):
    rng, folder, count = np.random.default_rng(seed), tmp_path_factory.mktemp("tiles"), 60
    x, y = 3.0 * np.array(np.divmod(rng.permutation(400)[:count], 20)) - 30  # so that downsampling leaves each one
    z, classes, colours = (
        rng.uniform(-50, 3000, count),
        rng.choice(list(ROLES), count),
        rng.integers(1, 256, (count, 3)),
    )
    coloured = np.zeros(count, bool)
    for number, (version, point_format, crs, z_unit) in enumerate(layouts):
        rows = np.arange(number, count, len(layouts))
        stored = np.array([*onto(crs).transform(x[rows], y[rows]), z[rows] / z_unit])
        header = laspy.LasHeader(version=version, point_format=point_format)
        header.scales = rng.choice([1e-4, 2.5e-4, 1e-3]) * np.array([*[1e-5 if crs == "EPSG:4326" else 1] * 2, 1])
        header.offsets = stored[:, 0] + header.scales * rng.uniform(-1e8, 1e8, 3)
        header.add_crs(CRS(crs))
        tile = laspy.LasData(header)
        (tile.x, tile.y, tile.z), tile.classification, tile.intensity = stored, classes[rows], rows
        if "red" in header.point_format.dimension_names:
            (tile.red, tile.green, tile.blue), coloured[rows] = colours[rows].T * (white // 255), True
        if version == "1.4" and rng.random() < 0.5:  # the projection may follow the points
            tile.evlrs = VLRList(tile.header.vlrs.extract("WktCoordinateSystemVlr"))
        tile.write(folder / f"{rng.integers(10)}-{number}{rng.choice(['.las', '.laz', '.LAZ'])}")

    points, frame = read([folder])
    points = points[np.argsort(points.mean(INTENSITY))]
    expected = np.column_stack([*frame.transformer_from(village.TRUE_METRES).transform(x, y), z])
    assert points.positions == pytest.approx(expected, abs=1e-3)
    assert points.roles.tolist() == [ROLES[each] for each in classes]
    assert points.colours() == pytest.approx(np.where(coloured[:, None], colours / 255, np.nan), nan_ok=True)


@for_all(SEEDS, st.integers(2, 5), st.floats(-1e6, 1e6), examples=10)
def test_however_points_are_dealt_into_tiles_the_same_ones_are_kept(tmp_path_factory, seed, parts, offset):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("dealt")
    positions = rng.uniform(0, 4, (300, 3)) + np.array([offset, -offset, 0])
    write_tile(folder / "whole.las", positions, rng.choice([2, 5, 6], 300), rng.random((300, 3)))
    whole, paths = laspy.read(folder / "whole.las"), [folder / f"{part}.las" for part in range(parts)]
    for path, rows in zip(paths, np.array_split(rng.permutation(300), parts), strict=True):
        laspy.LasData(whole.header.copy(), whole.points[rows].copy()).write(path)
    (found, frame), (expected, expected_frame) = read(paths, "local"), read([folder / "whole.las"], "local")
    assert frame == expected_frame and len(expected) < 250
    assert all(map(np.array_equal, vars(found).values(), vars(expected).values()))


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """The bytes of a small tile of each kind."""
    folder, points = tmp_path_factory.mktemp("samples"), tuple(each[:40] for each in village.scan(1))
    names = ("1.2.las", "1.2.laz", "1.4.las", "1.4.laz")
    return {name: village.write(folder / name, points, version=name[:3]).read_bytes() for name in names}


def points_start(content):
    return struct.unpack_from("<I", content, 96)[0]


def damaged(name, content):
    header = [(24, "B"), (25, "B"), (94, "H"), (96, "I"), (100, "I"), (104, "B"), (105, "H"), (107, "I")]
    header += [(offset, "d") for offset in range(131, 227, 8)] + [(235, "Q"), (243, "I"), (247, "Q")]
    start, end = points_start(content), len(content)
    # lazrs would fill up to 4 GB before it found that a layer's length in LAZ 1.4 is wrong.
    body = start + 100 if name == "1.4.laz" else start
    spans = (227, start), (start - 52, start + 8), (body, end), (end - 16, end)
    return st.one_of(
        cut(content), with_a_wrong_field(content, header), *(with_a_wrong_byte(content, *s) for s in spans)
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@for_all(st.data(), st.sampled_from([None, "local"]), examples=60)
def test_a_damaged_tile_is_read_or_refused_by_name(samples, tmp_path_factory, data, crs):
    name = data.draw(st.sampled_from(list(samples)))
    (path := tmp_path_factory.getbasetemp() / f"damaged-{name}").write_bytes(data.draw(damaged(name, samples[name])))
    with unless_refused(path.name):
        points, frame = read([path], crs)
        assert (np.abs(points.positions) <= HIGHEST).all() and np.isfinite(frame.middle).all()


def chunk_table(content):
    return struct.unpack_from("<q", content, points_start(content))[0]


@pytest.mark.parametrize(
    ("name", "place", "layout", "value", "message"),
    [
        ("1.2.las", lambda _: 100, "I", 2**32 - 1, "lists more than it holds"),
        ("1.4.las", lambda _: 243, "I", 2**32 - 1, "lists more than it holds"),
        ("1.4.las", lambda _: 243, "I", 1, "cut short or damaged"),
        ("1.2.las", lambda _: 147, "d", np.nan, "not finite"),
        ("1.2.las", lambda _: 171, "d", 1e9, r"1e\+09 m above or below"),
        ("1.2.laz", lambda content: points_start(content) - 40, "I", 2**31, "a chunk is longer"),
        ("1.2.laz", lambda content: points_start(content) - 20, "H", 0, "two sizes"),
        ("1.4.laz", lambda content: chunk_table(content) + 4, "I", 2**32 - 1, "more chunks than it holds"),
    ],
)
def test_a_count_or_a_scale_that_cannot_be_right_is_named(name, place, layout, value, message, samples, tmp_path):
    (tmp_path / name).write_bytes(overwritten(samples[name], place(samples[name]), layout, value))
    with pytest.raises(TerrainError, match=f"{name} .*{message}"):
        read([tmp_path / name])


def test_a_laz_that_was_written_to_a_pipe_is_read(samples, tmp_path):
    content = samples["1.2.laz"]
    piped = overwritten(content, points_start(content), "q", -1) + struct.pack("<q", chunk_table(content))
    (tmp_path / "a.laz").write_bytes(piped)
    assert read([tmp_path / "a.laz"])[0].sums[:, 0].sum() == 40


@st.composite
def scans(draw):
    """Heaps of points of any class, each flat, thin, upright or a single spot."""
    rng, heaps = np.random.default_rng(draw(SEEDS)), []
    for _ in range(draw(st.integers(1, 4))):
        count, sides = draw(st.sampled_from([1, 3, 12, 200])), [draw(st.sampled_from([0, 1, 5, 14])) for _ in "xyz"]
        positions = rng.uniform(0, (12, 12, 8)) + rng.random((count, 3)) * sides
        heaps.append(np.column_stack([positions, np.full(count, draw(st.sampled_from([*ROLES, 7])))]))
    return np.vstack(heaps)


@pytest.mark.filterwarnings("ignore:Only")
@for_all(scans(), st.sampled_from([0.5, 1.0, 8.0]), st.booleans(), examples=15)
def test_any_scan_gives_a_terrain_that_opens_and_has_ground(tmp_path_factory, scan, spacing, coloured):
    folder = tmp_path_factory.mktemp("scan")
    write_tile(
        folder / "a.las", scan[:, :3], scan[:, 3].astype(int), np.full((len(scan), 3), 0.4) if coloured else None
    )
    if (scan[:, 3] == 7).all():
        with pytest.raises(TerrainError, match="noise or withheld"):
            build_terrain([folder], spacing=spacing, crs="local")
        return
    save_terrain(build_terrain([folder], spacing=spacing, crs="local"), folder / "terrain")
    placed = Placed(load_terrain(folder / "terrain"))
    assert np.isfinite(Route.through(placed, open_walk(placed)).positions).all()


@pytest.mark.parametrize(
    ("positions", "class_", "spacing", "advice"),
    [
        ([(20.1, 5.7, 13.3), (20.1, 6, 4.5), (24, 5.8, 2.7)], 17, 8.0, "a denser scan"),
        ([(11.1, 8.9, 8.3), (13.9, 9, 14)], 1, 1.0, r"--spacing [2-8]\b"),
    ],
)
def test_a_few_points_on_no_surface_still_give_ground(positions, class_, spacing, advice, tmp_path):
    write_tile(tmp_path / "a.las", np.array(positions), np.full(len(positions), class_))
    with pytest.warns(UserWarning, match=advice):
        terrain = build_terrain([tmp_path], spacing=spacing, crs="local")
    assert len(terrain.drawn) and 2 < terrain.bounds[:, 2].mean() < 14
