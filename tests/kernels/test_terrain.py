"""The terrain kernel, on packets made by hand, against the same shapes worked out in float64."""

import itertools
from dataclasses import replace

import emulator
import numpy as np
import pytest
import torch
from scipy import ndimage
from torch._subclasses.fake_tensor import FakeTensorMode

from kernels.test_cpu_builds import BUILDS, runnable, threads
from splatad_ns.kernels import backend as backends
from splatad_ns.kernels import packets as layout
from splatad_ns.kernels.packets import Packets, Template
from splatad_ns.kernels.terrain import trace_terrain

SIDE = 12
HEIGHTS = 0.25 * np.random.default_rng(0).standard_normal((SIDE, SIDE))
STAR = np.array([[0, 0, 3], [1.2, 0.1, 3.4], [-0.5, 1, 2.6], [0.1, -0.9, 4]]) + np.array([5, 5, 0])


def record(position, template, radius=0.5, first=0, second=0, seed=1):
    return np.concatenate(
        [position, [template, 0.2, 0.3, 0.1, 1, radius, seed], np.add([0] * 3, first), np.add([0] * 3, second)]
    )


def packets_of(*parts):
    """Each part is a list of (record, neighbours within the part, whether it is drawn)."""
    starts = np.cumsum([0, *map(len, parts)])
    rows = [
        (r, [start + n for n in links], drawn)
        for part, start in zip(parts, starts, strict=False)
        for r, links, drawn in part
    ]
    order = sorted(range(len(rows)), key=lambda row: not rows[row][2])
    place = {row: index for index, row in enumerate(order)}
    links = [[place[n] for n in rows[row][1]] + [-1] * (8 - len(rows[row][1])) for row in order]
    records = torch.tensor(np.array([rows[row][0] for row in order]), dtype=torch.float32)
    return Packets.bounded(records, torch.tensor(links, dtype=torch.int32), sum(row[2] for row in rows))


def sheet(template=lambda x, y: Template.ROAD, lift=0.0, **edges):
    part = []
    for y, x in np.ndindex(SIDE, SIDE):
        inner = 0 < x < SIDE - 1 and 0 < y < SIDE - 1
        around = [(y + j) * SIDE + x + i for j, i in itertools.product((-1, 0, 1), repeat=2) if i or j]
        cuts = {name: (a, b, c - a * x - b * y) for name, (a, b, c) in edges.items()}
        part.append(
            (record((x, y, HEIGHTS[y, x] + lift), template(x, y), seed=len(part), **cuts), around * inner, inner)
        )
    return part


def star(template, radius, shift=0):
    tips = [(record(tip + shift, template, radius), [], False) for tip in STAR[1:]]
    return [(record(STAR[0] + shift, template, radius, first=(0, 0, 1), second=(1, 0, 0)), [1, 2, 3], True), *tips]


def wall():
    start, end = record((2, 8, 6), Template.WALL, first=(-1, 0, 6), second=(0, 6, 0)), record((8, 8, 7), Template.WALL)
    return [(start, [1], True), (end, [], False)]


def everything():
    car = [(record((7, 3, 0.9), Template.CAR, 0.9, first=(2, 0.9, 0.75), second=(0.8, 0.6, 0)), [], True)]
    land, roof = sheet(lambda x, y: (x // 3 + y // 6) % 4), sheet(lambda x, y: Template.ROOF, 7, first=(0, -1, -7.5))
    crown = [star(Template.TREE, 0.55, shift) for shift in np.random.default_rng(1).normal(0, 0.8, (25, 3))]
    return packets_of(land, roof, wall(), car, star(Template.WOOD, 0.15, (-2, -1, -2)), *crown)


def fan(origin, target, width=37, height=22, spread=0.5):
    ahead = np.subtract(target, origin) / np.linalg.norm(np.subtract(target, origin))
    right = np.cross(ahead, (0, 0.01, 1))
    right /= np.linalg.norm(right)
    x, y = np.meshgrid(np.linspace(-spread, spread, width), np.linspace(-spread, spread, height))
    directions = ahead + x[..., None] * right + y[..., None] * np.cross(ahead, right)
    directions = torch.tensor(directions / np.linalg.norm(directions, axis=-1, keepdims=True)).float().permute(2, 0, 1)
    return torch.tensor(origin).float()[:, None, None].expand_as(directions), directions


def traced_on(device, packets, rays, **options):
    options = {name: value.to(device) if torch.is_tensor(value) else value for name, value in options.items()}
    traced = trace_terrain(packets.to(device), *(each.to(device) for each in rays), **options)
    return replace(traced, **{name: value.cpu() for name, value in vars(traced).items()})


def ends(rays, distances):
    return (rays[0] + rays[1] * distances).double().numpy()


def height_at(x, y):
    return ndimage.map_coordinates(HEIGHTS, [y, x], order=2, prefilter=False)


def capsules(points, reach, radius, blend):
    """The star's field."""
    offsets = np.moveaxis(points, 0, -1) - STAR[0]
    field = np.linalg.norm(offsets, axis=-1) - radius
    for spoke in reach * (STAR[1:] - STAR[0]):
        along = (offsets @ spoke / (spoke @ spoke)).clip(0, 1)
        other = np.linalg.norm(offsets - along[..., None] * spoke, axis=-1) - radius
        field = np.minimum(field, other) - (blend - np.abs(field - other)).clip(0) ** 2 / (4 * blend)
    return field


VIEW = fan((5.5, -3.0, 2.5), (5.5, 6, 2.5), 61, 45, 0.6)
DETAIL = {"spread": 0.003, "time": 0.7, "wind": (6.0, -2.0)}


@pytest.mark.parametrize(("width", "height"), [(37, 22), (150, 1), (3, 5)])
def test_a_sheet_is_the_closed_spline_through_its_points(width, height, device):
    rays = fan((5.3, 2.0, 9.0), (5.5, 5.5, 0), width, height, 0.28)
    traced = traced_on(device, packets_of(sheet()), rays)
    x, y, z = ends(rays, traced.distances)
    assert (traced.templates == Template.ROAD).all()
    assert np.abs(z - height_at(x, y)).max() < 2e-3
    slopes = [(height_at(x - dx, y - dy) - height_at(x + dx, y + dy)) / 2e-4 for dx, dy in 1e-4 * np.eye(2)]
    assert np.abs((traced.normals[:2] / traced.normals[2]).numpy() - slopes).max() < 5e-3


def test_a_roof_ends_at_its_edges_and_has_an_underside(device):
    roof = packets_of(sheet(lambda x, y: Template.ROOF, first=(0.6, 0.8, 8), second=(-1, 0, -3.3)))
    x, y = torch.meshgrid(*[torch.linspace(0.61, 10.4, 40)] * 2, indexing="xy")
    inside = (0.6 * x + 0.8 * y < 8) & (x > 3.3)
    for side, offset in ((1, 0), (-1, -layout.SHEET_THICKNESS)):
        rays = torch.stack([x, y, 0 * x + 5 * side]), torch.stack([0 * x, 0 * x, 0 * x - side])
        traced = traced_on(device, roof, rays)
        assert torch.equal(traced.distances > 0, inside)
        assert np.abs(ends(rays, traced.distances)[2] - height_at(x, y) - offset)[inside].max() < 1e-3
        assert (traced.normals[2][inside] * side > 0.5).all()


@pytest.mark.parametrize("y", [0.0, 16.0])
def test_a_wall_hangs_from_its_spoke_and_faces_the_ray(y, device):
    rays = fan((5.0, y, 3.0), (5, 8, 3), spread=0.73)
    traced = traced_on(device, packets_of(wall()), rays)
    x, _, z = ends(rays, expected := (8 - y) / rays[1][1])
    met = torch.tensor((x > 2) & (x < 8) & (z > -1) & (z < 6 + (x - 2) / 6))
    assert 0.1 < met.float().mean() < 0.9
    assert torch.allclose(traced.distances, expected * met, atol=1e-4)
    assert ((traced.normals[1][met] - np.sign(y - 8)).abs() < 1e-5).all()
    assert traced.roughness[met].min() < 0.2 < 0.8 < traced.roughness[met].max(), "it has glass and plaster"


def test_a_solid_star_is_its_blended_capsules(device):
    rays, blend = fan((5.0, 0.0, 3.0), (5.2, 5, 3.3), spread=0.25), layout.BLEND * 0.3
    traced = traced_on(device, packets_of(star(Template.POLE, 0.3)), rays)
    along = np.linspace(3, 7, 401)
    fields = np.stack([capsules(ends(rays, distance), 1, 0.3, blend) for distance in along])
    met = traced.distances.numpy() > 0
    assert met[fields.min(axis=0) < -0.01].all() and not met[fields.min(axis=0) > 0.01].any() and met.mean() > 0.15
    points = ends(rays, traced.distances)
    assert np.abs(capsules(points, 1, 0.3, blend))[met].max() < 0.01
    assert (traced.distances.numpy() < along[(fields < 0).argmax(axis=0)] + 0.01)[fields.min(axis=0) < -0.01].all()
    outside = capsules(points + 0.02 * traced.normals.numpy(), 1, 0.3, blend) - capsules(points, 1, 0.3, blend)
    assert np.median(outside[met]) > 0.017


def test_leaves_fill_their_star_and_stir_only_in_wind(device):
    bush, rays = packets_of(star(Template.BUSH, 0.55)), fan((5.0, 0.0, 3.0), (5, 5, 3), 60, 60, 0.25)
    calm, later = (traced_on(device, bush, rays, time=time) for time in (0, 1))
    met, blend = calm.distances.numpy() > 0, layout.BLEND * 0.55
    depths = np.min([capsules(ends(rays, t), 0.5, 0.55, blend) for t in np.linspace(4, 6, 41)], axis=0)
    assert capsules(ends(rays, calm.distances), 0.5, 0.55, blend)[met].max() < 0.07
    assert 0.6 < met[depths < -0.4].mean() < 1, "a crown is dense, but light gets through"
    assert torch.equal(calm.distances, later.distances)
    first, second = (traced_on(device, bush, rays, time=time, wind=(8, 0)).distances for time in (0, 1))
    assert ((first - second).abs() > 0.01)[met].float().mean() > 0.3


def test_grass_tapers_and_sinks_into_the_ground_with_distance(device):
    lawn, rays = packets_of(sheet(lambda x, y: Template.GRASS)), fan((5.0, 3.0, 2.5), (5, 6, 0), 60, 40, 0.15)

    def rises(girth):
        x, y, z = ends(rays, traced_on(device, lawn, rays, girth=girth).distances)
        return z - height_at(x, y)

    counts = np.histogram(near := rises(0.004), np.linspace(0.01, layout.GRASS_HEIGHT + 0.04, 4))[0]
    assert counts[0] > counts[1] > counts[2] and counts.sum() > 0.15 * near.size
    assert near.max() > rises(0.045).max() > 0.01 > np.abs(rises(0.07)).max()


def test_detail_changes_by_degrees_as_rays_widen(device):
    """Over the whole range of leaves, one per cent more width changes few rays."""
    scene = packets_of(*(star(Template.TREE, 0.55, shift) for shift in 0.6 * np.eye(3)))
    rays = fan((5.0, -5.0, 3.0), (5.2, 5, 3.2), 24, 24, 0.1)
    sequence = torch.stack([traced_on(device, scene, rays, girth=0.02 * 1.01**k).distances for k in range(220)])
    assert ((sequence[0] - sequence[-1]).abs() > 0.02).float().mean() > 0.5
    assert (sequence.diff(dim=0).abs() > 0.02).float().mean(dim=(1, 2)).max() < 0.1


def test_no_culling_changes_a_bit_and_occlusion_saves_steps(device):
    scene = everything()
    plain = traced_on(device, scene, VIEW, occlusion=False, **DETAIL)
    assert set(plain.templates.unique().tolist()) == {-1, *Template} - {Template.DECK, Template.BUSH, Template.POLE}
    wild = 12 * torch.rand(plain.distances.shape, generator=torch.Generator().manual_seed(0))
    wild[::5], wild[1::7], wild[2::9] = torch.nan, -1, torch.inf
    boundless = replace(scene, boxes=torch.tensor([-1e6] * 3 + [1e6] * 3).expand_as(scene.boxes))
    ways = [(scene, None), (scene, wild), (scene, plain.distances), (scene, plain.distances - 1e-4), (boundless, None)]
    culled = [traced_on(device, packets, VIEW, guesses=guesses, **DETAIL) for packets, guesses in ways]
    for traced in culled:
        assert torch.equal(traced.distances, plain.distances) and torch.equal(traced.surfaces, plain.surfaces)
    assert culled[2].steps.sum() < culled[0].steps.sum() < 0.8 * plain.steps.sum()


def test_the_spheres_cut_nothing_off(device):
    scene = everything()
    roomy = replace(
        scene,
        spheres=scene.spheres + torch.tensor([0, 0, 0, 0.5]),
        boxes=scene.boxes + torch.tensor([-1] * 3 + [1] * 3),
    )
    tight, loose = (traced_on(device, each, VIEW, **DETAIL).distances for each in (scene, roomy))
    assert ((tight - loose).abs() > 0.1).float().mean() < 0.003


def test_near_far_and_hidden_packets_bound_what_is_met(device):
    scene = everything()
    whole, some = (traced_on(device, scene, VIEW, **limits).distances for limits in ({}, {"near": 7, "far": 10}))
    assert ((some == 0) | ((some >= 7) & (some <= 10))).all()
    assert torch.allclose(some[between := (whole > 7.5) & (whole < 9.5)], whole[between], atol=0.05)
    bare = scene.without(scene.records[: len(scene.spheres), layout.KIND] > Template.WATER)
    assert traced_on(device, bare, VIEW).templates.max() == Template.WATER


def assert_alike(found, expected):
    """A ray that grazes a leaf may pass it on another device."""
    alike = ((found.distances - expected.distances).abs() < 2e-3) & (
        (found.surfaces - expected.surfaces).abs().amax(0) < 0.02
    )
    assert alike.float().mean() > 0.99


@pytest.mark.parametrize("backend", ["cuda-emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_terrain_on_a_gpu_agrees_with_the_cpu(backend, request):
    expected = traced_on("cpu", everything(), VIEW, **DETAIL)
    assert_alike(traced_on(request.getfixturevalue("device"), everything(), VIEW, **DETAIL), expected)


@pytest.mark.parametrize("name", BUILDS)
def test_every_build_agrees_on_any_number_of_threads(name):
    runnable(name)
    expected = traced_on("cpu", everything(), VIEW, **DETAIL)
    with backends.cpu_build(name):
        with threads(1):
            alone = traced_on("cpu", everything(), VIEW, **DETAIL)
        with threads(3):
            assert torch.equal(traced_on("cpu", everything(), VIEW, **DETAIL).surfaces, alone.surfaces)
    assert_alike(alone, expected)


def test_the_order_of_a_gpus_threads_does_not_matter(emulation):
    results = []
    for order in ("forward", "shuffled"):
        with emulator.emulated(order):
            results.append(traced_on("cpu", everything(), VIEW, **DETAIL).surfaces)
    assert torch.equal(*results)


def test_a_bad_ray_meets_nothing_and_harms_no_other(device):
    expected, (origins, directions) = traced_on(device, everything(), VIEW), (each.clone() for each in VIEW)
    origins[0, ::4, ::4], origins[2, 1::4, ::4], directions[1, 2::4, ::4] = torch.nan, torch.inf, torch.nan
    directions[:, 3::4, ::4] = 0
    traced, good = traced_on(device, everything(), (origins, directions)), torch.arange(61) % 4 > 0
    assert (traced.distances[:, ~good] == 0).all() and traced.surfaces.isfinite().all()
    assert torch.equal(traced.surfaces[..., good], expected.surfaces[..., good])


def test_damaged_packets_neither_crash_nor_hang(device):
    scene, generator = everything(), torch.Generator().manual_seed(0)
    for value in (torch.nan, torch.inf, -1e30, 0.0, 1e-30):
        records = scene.records.masked_fill(torch.rand(scene.records.shape, generator=generator) < 0.05, value)
        links = torch.randint(-(2**31), 2**31, scene.neighbours.shape, generator=generator).int() >> 22
        distances = traced_on(device, replace(scene, records=records, neighbours=links), VIEW, **DETAIL).distances
        assert ((distances >= 0) & (distances < 30)).all()


def test_no_packets_and_no_rays_are_fine(device):
    empty = Packets.bounded(torch.zeros(0, 16), torch.zeros(0, 8, dtype=torch.int32), 0)
    assert not traced_on(device, empty, VIEW).distances.any()
    assert traced_on(device, everything(), [each[:, :1, :0] for each in VIEW]).surfaces.shape == (9, 1, 0)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda p: {"packets": replace(p, boxes=p.boxes[:-1])}, "spheres|boxes"),
        (lambda p: {"packets": replace(p, records=p.records[:9], neighbours=p.neighbours[:9])}, "spheres"),
        (lambda p: {"packets": replace(p, neighbours=p.neighbours.long())}, "neighbours"),
        (lambda p: {"directions": VIEW[1][:, 1:]}, "directions"),
        (lambda p: {"guesses": torch.zeros(3, 3)}, "guesses"),
        (lambda p: {"spread": -1.0}, "spread"),
        (lambda p: {"wind": (float("nan"), 0)}, "wind"),
    ],
)
def test_a_wrong_argument_is_refused_by_name(change, named):
    scene = everything()
    with pytest.raises((TypeError, ValueError), match=named):
        trace_terrain(**{"packets": scene, "origins": VIEW[0], "directions": VIEW[1]} | change(scene))


def test_the_operator_keeps_to_the_gpu_and_is_true_to_its_fake():
    scene = everything()
    with FakeTensorMode():
        arrays = [torch.empty(x.shape, dtype=x.dtype, device="cuda:0") for x in (*vars(scene).values(), *VIEW)]
        traced = trace_terrain(Packets(*arrays[:4]), *arrays[4:])
    real = trace_terrain(scene, *VIEW)
    assert [(x.device.type, x.shape) for x in vars(traced).values()] == [("cuda", x.shape) for x in vars(real).values()]
