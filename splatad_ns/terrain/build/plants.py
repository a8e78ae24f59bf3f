"""Trees and bushes: stars of foliage, with the undersides, trunks and branches that an aerial scan misses."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, Float64, Int64
from scipy import ndimage
from scipy.spatial import KDTree

from splatad_ns.geometry.neighbourhoods import cluster_labels, grouped, nearest
from splatad_ns.kernels.packets import NEIGHBOURS, Template
from splatad_ns.terrain.build import palette
from splatad_ns.terrain.build.points import Role
from splatad_ns.terrain.build.site import LOWEST_BUSH, Site
from splatad_ns.terrain.build.table import Table, seeds_at

LOWEST_TREE, CLEARANCE = 3.5, 2.0
"""Metres: of a tree's top, and under the parts of a crown that are added."""
RADIUS, REACH = 0.52, 1.9
"""In spacings: of a capsule, and of the longest."""
LEAST_AREA = 2.5
"""Square metres of foliage for each metre of its height."""
BRANCHES, JOINTS = 6, 4
"""The most that a tree has, and the capsules of each."""
CROWN_NEIGHBOURS = 26
"""The points that tell which way is out of the crown."""

Positions = Float64[np.ndarray, "N 3"]


def plants(site: Site) -> Iterator[Table]:
    """The packets of all foliage, and of each tree's trunk and branches."""
    positions, colours, heights = site.having(Role.FOLIAGE)
    offshore = ndimage.minimum_filter(site.water, site.grid.window(12))
    (rows,) = np.nonzero((heights > LOWEST_BUSH) & ~offshore[site.grid.cells(positions)])
    rows = rows[_substantial(positions[rows], heights[rows], site.grid.spacing)]
    positions, colours, heights = positions[rows], colours[rows], heights[rows]
    if not len(positions):
        return
    grid = site.grid
    canopy = grid.highest(positions, heights, 0)
    tops, stems = canopy[grid.cells(positions)], _stems(site, canopy)
    owners = np.full(len(positions), -1)
    if len(stems):
        gaps, closest = KDTree(stems[:, :2]).query(positions[:, :2])
        in_crown = (tops > 0.7 * LOWEST_TREE) & (heights > 0.75 * CLEARANCE) & (gaps < 2 + 0.6 * stems[closest, 2])
        owners[in_crown] = closest[in_crown]

    sources, depths = _undersides(site, positions, heights, tops, owners, len(stems))
    rng = np.random.default_rng(0)
    added = positions[sources] + rng.uniform(-0.3, 0.3, (len(sources), 3)) * grid.spacing - np.outer(depths, (0, 0, 1))
    vacant = KDTree(positions).query(added)[0] > 0.9 * grid.spacing
    rows = np.concatenate([np.arange(len(positions)), sources[vacant]])
    positions, colours, owners = np.vstack([positions, added[vacant]]), colours[rows], owners[rows]
    heights = positions[:, 2] - grid.sample(site.ground, positions)
    yield _foliage(positions, _leaf_colours(positions, colours, owners, stems), heights, owners, grid.spacing)
    for stem, crown in zip(stems, grouped(owners + 1)[1:], strict=False):
        if len(crown) >= 5:
            yield _wood(site, stem, positions[crown])


def _substantial(positions: Positions, heights: np.ndarray, spacing: float) -> Bool[np.ndarray, " N"]:
    """Scans class signs, lamps and balconies as plants too. Those are too few points for their height."""
    kept = np.zeros(len(positions), bool)
    for rows in grouped(cluster_labels(positions, REACH * spacing)):
        kept[rows] = len(rows) * spacing**2 >= LEAST_AREA * heights[rows].max() and len(rows) > 2
    return kept


def _stems(site: Site, canopy: np.ndarray) -> Positions:
    """The x, y and height of each tree: a summit of the canopy that stands clear of higher ones."""
    smooth = site.grid.blurred(ndimage.grey_closing(canopy, 3), 1.0)
    cells = np.nonzero((smooth == ndimage.maximum_filter(smooth, site.grid.window(3))) & (smooth > 0.8 * LOWEST_TREE))
    summits = np.column_stack([site.grid.middles(cells), ndimage.maximum_filter(canopy, 3)[cells]])
    summits = summits[summits[:, 2] > LOWEST_TREE]
    summits = summits[np.argsort(-summits[:, 2], kind="stable")]
    kept = np.ones(len(summits), bool)
    for index, near in enumerate(KDTree(summits[:, :2]).query_ball_point(summits[:, :2], 2 + 0.2 * summits[:, 2])):
        if kept[index]:
            kept[[other for other in near if other > index]] = False
    return summits[kept]


def _undersides(
    site: Site, positions: Positions, heights: np.ndarray, tops: np.ndarray, owners: np.ndarray, trees: int
) -> tuple[Int64[np.ndarray, " M"], Float64[np.ndarray, " M"]]:
    """Points to copy, and how far down. A crown is mirrored about its widest level, and a bush fills the room below."""
    (rows,) = np.nonzero(heights == tops)
    own, top, step = owners[rows], tops[rows], 1.2 * site.grid.spacing
    bottom = np.where(top < LOWEST_TREE, 0.2, top)
    if (own >= 0).any():
        numbers = np.arange(trees)
        widest = ndimage.labeled_comprehension(top, own + 1, numbers + 1, lambda x: np.percentile(x, 20), float, 0)[own]
        bottom = np.where(own >= 0, (0.9 * widest - 0.35 * (top - widest)).clip(CLEARANCE + step / 2), bottom)
    counts = np.round((top - bottom) / step).clip(0).astype(int)
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts) + 1
    return np.repeat(rows, counts), within * np.repeat((top - bottom) / counts.clip(1), counts)


def _leaf_colours(positions: Positions, measured: np.ndarray, owners: np.ndarray, stems: Positions) -> np.ndarray:
    """Each tree and each patch of bushes has a tint of its own."""
    places = np.where(owners[:, None] >= 0, np.vstack([stems, (0, 0, 0)])[owners, :2], positions[:, :2] // 3)
    seeds = seeds_at(places)
    tints = 1 + np.outer(seeds % 17 / 8 - 1, (0.14, 0.05, -0.05)) + (seeds % 13 / 6 - 1)[:, None] * 0.09
    usual = palette.typical(measured, Template.TREE)
    return palette.unshaded(palette.or_else(measured, usual), Template.TREE) * tints


def _foliage(
    positions: Positions, colours: np.ndarray, heights: np.ndarray, owners: np.ndarray, spacing: float
) -> Table:
    around = nearest(positions, 3 * spacing, CROWN_NEIGHBOURS)
    inward = np.zeros_like(positions)
    for column in around.T:
        inward += (positions[column] - positions) * (column >= 0)[:, None]
    outward = inward / (-spacing * (around >= 0).sum(axis=1, keepdims=True).clip(4))
    exposure = np.linalg.norm(outward, axis=1).clip(max=1)
    radii = np.minimum(RADIUS * spacing, 0.2 + 0.35 * heights.clip(0))
    return Table.of(
        positions - np.outer(0.4 * radii, (0, 0, 1)),  # a return comes from the top of its leaves
        np.where(owners >= 0, Template.TREE, Template.BUSH),
        palette.linear(colours),
        radii,
        nearest(positions, REACH * spacing, NEIGHBOURS),
        openness=(0.55 + 0.45 * exposure + 0.25 * outward[:, 2]).clip(0.5, 1),
        first=outward / exposure.clip(0.6)[:, None].clip(max=1),
        second=np.outer((heights / 8).clip(0.1, 1), (1, 0, 0)),
    )


def _wood(site: Site, stem: np.ndarray, crown: Positions) -> Table:
    """A trunk, and branches that curve up from it into the crown."""
    rng = np.random.default_rng(seeds_at(stem[None]))
    middle = crown.mean(axis=0)
    foot = (stem[:2] + middle[:2]) / 2
    floor = float(site.grid.sample(site.ground, foot[None])[0])
    base, girth = np.array([*foot, floor - 0.2]), 0.04 + 0.012 * stem[2] + 0.004 * site.grid.spacing * len(crown) ** 0.5
    fork = np.array([*(foot + rng.normal(0, 0.1, 2)), max(floor + 1.5, (floor + 3 * crown[:, 2].min()) / 4)])
    shares = np.linspace(0, 1, JOINTS + 1)[:, None]
    nodes, radii = [base + shares * (fork - base)], [girth * (0.8 + 0.35 * (1 - shares[:, 0]) ** 3)]
    parents, shares = [np.arange(-1, JOINTS)], shares[1:]
    for branch, tip in enumerate(crown[rng.choice(len(crown), min(BRANCHES, len(crown) // 3), replace=False)]):
        span = 0.8 * tip + 0.2 * middle - fork
        bend = span * shares ** np.array([1.3, 1.3, 0.85])
        nodes.append(fork + bend + rng.normal(0, 0.02 * stem[2] / 3, (JOINTS, 3)))
        radii.append(girth * (0.52 - 0.42 * shares[:, 0]))
        parents.append(np.append(JOINTS, (branch + 1) * JOINTS + np.arange(1, JOINTS)))
    albedo = palette.linear(palette.SRGB[Template.WOOD] * rng.uniform(0.85, 1.2))
    links = np.concatenate(parents)[:, None]
    return Table.of(np.vstack(nodes), Template.WOOD, albedo, np.concatenate(radii), links, openness=0.8)
