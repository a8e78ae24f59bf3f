"""Tiles and orthophotos as they come: each gives the same terrain, or a message that names the cause."""

import laspy
import numpy as np
import pytest
import rasterio
import torch
from laspy.vlrs.known import GeoKeyEntryStruct
from PIL import Image
from pyproj import Transformer
from rasterio.transform import from_bounds

from splatad_ns.errors import TerrainError
from splatad_ns.kernels.packets import Template
from splatad_ns.terrain.build import tiles
from splatad_ns.terrain.build.build import build_terrain
from splatad_ns.terrain.build.points import Points, Role
from splatad_ns.terrain.placed import Placed
from terrain import village
from terrain.village import from_above

FOOT = 0.3048
IN_FEET = "+proj=tmerc +lon_0=9 +lat_0=47 +x_0=5000 +datum=WGS84 +units=ft"
X, Y = np.random.default_rng(2).uniform((-28, -22), (28, 22), (500, 2)).T


def assert_alike(terrain, placed, colours=True):
    (heights, _, albedo), (expected, _, expected_albedo) = (
        from_above(each, X, Y) for each in (Placed(terrain), placed)
    )
    assert terrain.frame.middle == pytest.approx(village.MIDDLE, abs=2e-6)
    assert np.percentile(np.abs(heights - expected), 90) < 0.04
    assert not colours or np.median(np.abs(albedo - expected_albedo)) < 0.01


def with_keys(path, keys):
    tile = laspy.read(path)
    directory = tile.header.vlrs.get("GeoKeyDirectoryVlr")[0]
    directory.geo_keys = [key for key in directory.geo_keys if key.id not in keys]
    directory.geo_keys += [GeoKeyEntryStruct(key, 0, 1, value) for key, value in keys.items()]
    directory.geo_keys_header.number_of_keys = len(directory.geo_keys)
    tile.write(path)
    return path


def assert_same(terrain, placed):
    assert torch.equal(terrain.packets.records, placed.terrain.packets.records)
    assert torch.equal(terrain.packets.neighbours, placed.terrain.packets.neighbours)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.las", {"version": "1.1"}),
        ("a.LAZ", {"version": "1.2", "white": 255}),
        ("ä b.las", {"version": "1.3"}),
        ("a.laz", {"crs": "EPSG:4326"}),
        ("a.las", {"crs": "EPSG:4326", "version": "1.2"}),
        ("a.las", {"crs": "EPSG:3857"}),
        ("a.las", {"crs": "EPSG:31467"}),  # northing first, on another datum
        ("a.las", {"crs": IN_FEET, "z_unit": FOOT}),
        ("a.las", {"crs": "EPSG:32632+8228", "z_unit": FOOT}),
    ],
    ids=str,
)
def test_any_version_projection_and_unit_gives_the_same_true_metres(name, options, placed, tmp_path):
    terrain = build_terrain([village.write(tmp_path / name, **options)])
    if options.get("crs") == "EPSG:31467":
        assert terrain.bounds.numpy() == pytest.approx(placed.terrain.bounds.numpy(), abs=1.1)
        assert terrain.frame.transformer_from("EPSG:4326").transform(*village.MIDDLE) == pytest.approx((0, 0), abs=0.2)
    else:
        assert_alike(terrain, placed, colours=options.get("version") != "1.1")


@pytest.mark.parametrize(("key", "value"), [(4099, 9002), (4096, 8228)])
def test_an_old_header_may_give_heights_a_unit_of_their_own(key, value, placed, tmp_path):
    path = with_keys(village.write(tmp_path / "a.las", version="1.2", z_unit=FOOT), {key: value})
    assert_alike(build_terrain([path]), placed)


@pytest.mark.parametrize(
    ("unit", "keys", "z_unit"),
    [("us-ft", {3076: 9003}, 1200 / 3937), ("ft", {3076: 9002, 4099: 9001}, 1), ("m", {3076: 9001, 4099: 9002}, FOOT)],
)
def test_an_old_header_may_give_a_metric_code_another_unit(unit, keys, z_unit, placed, tmp_path):
    crs = f"+proj=utm +zone=32 +datum=WGS84 +units={unit}"
    path = village.write(tmp_path / "a.las", crs=crs, version="1.2", z_unit=z_unit, stated="EPSG:32632")
    assert_alike(build_terrain([with_keys(path, keys)]), placed)


def test_a_unit_that_is_unknown_or_overruled_is_named(tmp_path):
    path = with_keys(village.write(tmp_path / "a.las", village.scan(1), version="1.2"), {3076: 32767})
    with pytest.raises(TerrainError, match=r"a.las has no usable projection: its GeoKey 3076"):
        tiles.Tile.open(path, None)
    with pytest.warns(UserWarning, match="state the unit foot, and are read in that of --crs: metre"):
        assert tiles.Tile.open(with_keys(path, {3076: 9002}), "EPSG:32632").crs.to_epsg() == 32632


def test_tiles_their_order_and_chunks_leave_no_trace(placed, tile, tmp_path, monkeypatch):
    whole = laspy.read(tile)
    quarter = 2 * (whole.x > np.median(whole.x)) + (whole.y > np.median(whole.y))
    for number in range(5):  # the last is empty
        laspy.LasData(whole.header.copy(), whole.points[quarter == number].copy()).write(tmp_path / f"{number}.laz")
    (tmp_path / "._0.laz").write_bytes(b"left by macOS")
    monkeypatch.setattr(tiles, "CHUNK_POINTS", 1000)
    assert_same(build_terrain([tmp_path / "3.laz", tmp_path]), placed)


def test_a_missing_strip_is_closed_with_ground(tmp_path):
    kept = np.abs((points := village.scan())[0][:, 0] + 3) > 4
    placed = Placed(build_terrain([village.write(tmp_path / "a.las", tuple(each[kept] for each in points))]))
    y = np.linspace(-23, 23, 50)
    assert np.abs(placed.ground_at(np.column_stack([0 * y - 3, y])) - village.ground(-3, y)).max() < 0.25
    assert not placed.terrain.counts()[Template.WATER] > 120


def test_noise_and_withheld_points_are_dropped(placed, tmp_path):
    positions, classes, colours = village.scan()
    stray = positions[::20] + np.array([0, 0, 4])
    kinds = np.resize(np.array([7, 18, 6], np.uint8), len(stray))
    points = np.vstack([positions, stray]), np.append(classes, kinds), np.vstack([colours, colours[::20]])
    withheld = np.append(np.zeros(len(classes), bool), kinds == 6)
    assert_same(build_terrain([village.write(tmp_path / "a.las", points, withheld=withheld)]), placed)


def test_downsampling_keeps_one_real_point_in_each_cell_and_counts_the_rest():
    positions = np.random.default_rng(0).uniform(-3, 3, (4000, 3))
    downsampled = Points(
        positions, np.resize(np.uint8([Role.GROUND, Role.FOLIAGE]), 4000), np.ones((4000, 7))
    ).downsampled(1.5)
    assert np.bincount(downsampled.roles)[[Role.GROUND, Role.FOLIAGE]].tolist() == [16, 64]
    assert np.isin(downsampled.positions, positions).all() and downsampled.sums[:, 0].sum() == 4000


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("kept", [0, 3, 100, 400, 0.5, -36, -1])
def test_a_tile_that_is_cut_short_is_named(suffix, kept, tmp_path):
    content = (path := village.write(tmp_path / f"cut{suffix}", village.scan(1))).read_bytes()
    path.write_bytes(content[: int(kept * len(content)) if kept == 0.5 else kept])
    with pytest.raises(TerrainError, match=rf"cut{suffix} (is cut short|is no LAS)"):
        build_terrain([path])


@pytest.mark.parametrize("stated", [None, "EPSG:4326", "EPSG:4978"])
def test_without_a_usable_projection_one_can_be_given(stated, placed, tmp_path):
    path = village.write(tmp_path / "lost.las", stated=stated)
    with pytest.raises(TerrainError, match=r"lost.las has no usable projection.*--crs"):
        build_terrain([path])
    assert_same(build_terrain([path], crs=" epsg:32632"), placed)
    local = build_terrain([path], crs="Local")
    assert local.frame.crs is None and local.frame.middle[0] == 500_000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"paths": ["gone.laz"]}, "gone.laz is missing"),
        ({"paths": ["."]}, "holds no .las"),
        ({"spacing": 0.0}, "--spacing is 0"),
        ({"spacing": float("nan")}, "--spacing is nan"),
        ({"crs": "Lambert"}, "no known projection"),
        ({"orthophoto": "gone.tif"}, "gone.tif is missing"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message, tile, tmp_path):
    paths = [tmp_path / name for name in arguments.get("paths", [tile])]
    photo = {"orthophoto": tmp_path / arguments["orthophoto"]} if "orthophoto" in arguments else {}
    with pytest.raises(TerrainError, match=message):
        build_terrain(**arguments | {"paths": paths} | photo)


def test_tiles_far_apart_are_refused_before_a_point_is_read(tile, tmp_path, monkeypatch):
    positions, classes, colours = village.scan(1)
    far = village.write(tmp_path / "far.las", (positions + np.array([5000, 5000, 0]), classes, colours))
    monkeypatch.delattr(tiles.Tile, "read")
    with pytest.raises(TerrainError, match=r"span 5,06\d by 5,04\d m.*limit"):
        build_terrain([tile, far])


def test_a_header_without_bounds_is_named(tmp_path):
    content = bytearray((path := village.write(tmp_path / "a.las", village.scan(1))).read_bytes())
    content[179:227] = bytes(48)
    path.write_bytes(content)
    with pytest.raises(TerrainError, match="bounds in its header are wrong"):
        build_terrain([path])


def photograph(path, crs="EPSG:32632", west=-35, east=35, white=255, dtype="uint8", stated=True, **options):
    """Blue west of x = 0 and yellow east of it."""
    corners = Transformer.from_crs(village.TRUE_METRES, crs, always_xy=True).transform([west, east], [-30, 30])
    (left, right), (bottom, top) = corners
    eastern = np.linspace(west, east, 280) > 0
    pixels = np.where(eastern, np.array([[0.8], [0.7], [0.2]]), np.array([[0.2], [0.3], [0.8]]))[:, None].repeat(240, 1)
    profile = {"width": 280, "height": 240, "count": 3, "dtype": dtype, "crs": crs if stated else None}
    with rasterio.open(
        path, "w", transform=from_bounds(left, bottom, right, top, 280, 240), **profile, **options
    ) as file:
        file.write((pixels * white).astype(dtype))
    return path


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.tif", {}),
        ("a.tif", {"crs": "EPSG:4326"}),
        ("a.tif", {"crs": "EPSG:3857", "white": 65535, "dtype": "uint16"}),
        ("a.tif", {"white": 1, "dtype": "float32"}),
        ("a.jpg", {"stated": False, "worldfile": "yes", "quality": 98}),
    ],
    ids=str,
)
def test_an_orthophoto_in_any_form_colours_what_lies_under_it(name, options, tile, tmp_path):
    photo = photograph(tmp_path / name, **options)
    photo.with_name(f"{name}.aux.xml").unlink(missing_ok=True)
    house, hall = from_above(Placed(build_terrain([tile], photo)), [-14, 20], [12, 10], girth=2)[2]
    assert house == pytest.approx(0.8 * np.array([0.033, 0.073, 0.604]), rel=0.12)
    assert hall == pytest.approx(0.8 * np.array([0.604, 0.448, 0.033]), rel=0.12)


def test_beyond_the_orthophoto_the_points_give_the_colours(tile, tmp_path):
    with pytest.warns(UserWarning, match=r"5\d% of the scan lies outside"):
        placed = Placed(build_terrain([tile], photograph(tmp_path / "a.tif", west=1)))
    house, hall = from_above(placed, [-14, 20], [12, 10])[2]
    assert house[0] > 4 * house[2] and hall[1] > 4 * hall[2]


def test_an_orthophoto_that_cannot_serve_is_named(tile, tmp_path):
    Image.new("RGB", (9, 9)).save(tmp_path / "plain.png")
    (tmp_path / "text.tif").write_text("no picture")
    for name in ("cut.tif", "cut.jpg"):
        (tmp_path / name).write_bytes(photograph(tmp_path / name).read_bytes()[: 90_000 if name == "cut.tif" else -500])
    photograph(tmp_path / "far.tif", west=900, east=970)
    photograph(tmp_path / "void.tif", white=0, nodata=0)
    causes = {"plain.png": "does not say where", "far.tif": "lies outside", "void.tif": "lies outside"}
    for name in ("text.tif", "cut.tif", "cut.jpg", *causes):
        with pytest.raises(TerrainError, match=causes.get(name, "cut short, damaged or no image")) as error:
            build_terrain([tile], tmp_path / name)
        assert name in str(error.value)


def test_the_french_tiles_keep_the_ground_that_downsampling_left_out(test_data):
    folder = test_data / "aerial" / "ign"
    with pytest.warns(UserWarning, match="84% of the scan lies outside"):
        terrain = build_terrain([folder], folder / "test_data_rgb.tif")
    every = Points.joined([tile.read(terrain.frame, 0.2) for tile in tiles.open_tiles([folder], None)])
    left_out = every.positions[
        (every.roles == Role.GROUND) & ~np.isin(every.positions[:, 0], every.downsampled(1).positions[:, 0])
    ]
    errors = np.abs(Placed(terrain).ground_at(left_out[:, :2]) - left_out[:, 2])
    assert len(errors) > 50_000 and np.isfinite(errors).all() and np.median(errors) < 0.03


def test_autzen_has_its_true_size_in_metres(test_data):
    folder = test_data / "aerial" / "autzen"
    with pytest.warns(UserWarning, match="7% of the scan lies outside"):
        terrain = build_terrain([folder], folder / "autzen.jpg")
    feet = laspy.read(folder / "autzen_trim.laz").xyz
    points = tiles.open_tiles([folder], None)[0].read(terrain.frame, 0.01).positions
    assert np.linalg.norm(points.std(axis=0)[:2]) == pytest.approx(
        FOOT * np.linalg.norm(feet.std(axis=0)[:2]), rel=5e-4
    )
    assert terrain.bounds[:, 2].tolist() == pytest.approx(FOOT * np.array([406.26, 520.51]), abs=1)
    assert all(terrain.counts()[template] > 5000 for template in (Template.GRASS, Template.TREE, Template.WATER))
