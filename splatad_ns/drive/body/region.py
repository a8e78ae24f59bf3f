"""The body is what lies between the image's border and edges that stay put where scenery could not.

Lengths are in pixels, of images that are a few hundred pixels a side.
"""

import math

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from splatad_ns.drive.body.edges import Edges, Map, Pixels
from splatad_ns.drive.body.scenery import must_move
from splatad_ns.geometry import Pose, Poses

SHORTEST_PROOF = 10
"""The least unbroken length of edge that scenery cannot explain. Noise in an edge's direction gives shorter ones."""
SMALLEST_SHARE = 0.1
"""If scenery cannot explain this share of a curve, all of the curve is the vehicle's. A roof's edge runs along the
direction of travel like a kerb, except where it bends at its end."""
GAP = 5
"""Edges within twice this of each other, of the body or of the border are joined to it."""
LANE, DEAD_AHEAD = math.radians(28), math.radians(8)
"""A car in the vehicle's lane, ahead or behind, lies within the first angle of the vehicle's axis, and reaches to
within the second."""
MARGIN = 2
"""Added around the body, for the blur of its outline."""

# A region earns 1 for each pixel of the vehicle's edges that it holds, and pays for its outline and its area.
OUTLINE_COSTS = {"vehicle": 0.05, "rigid": 0.3, "frequent": 0.6, "none": 2.0}
"""Per pixel, by the kind of edge that the outline follows."""
AREA_COST, STEEP = 0.005, math.radians(45)
"""Per pixel at the horizon and above. It falls to nothing at this angle below, where the body is as likely as road."""
LEAST_PROFIT = 25
"""A region that earns less may be chance, and is not masked."""
LARGEST_SHARE = 2 / 3
"""Of the image. Without a limit, a region could take all of it, and so have no outline to pay for."""


def body_region(edges: Edges, rays: Float[np.ndarray, "H W 3"], ego_from_camera: Pose, world_from_ego: Poses) -> Pixels:
    """The pixels that show the vehicle. `rays` are unit vectors in the camera's frame; the poses are the images'."""
    forward, _, up = ego_from_camera[:3, :3]
    carried = _carried_along(edges, rays, up, world_from_ego @ ego_from_camera)
    kinds = [carried, edges.rigid, edges.steadiness > 0.5, np.ones_like(carried)]
    outline_costs = ndimage.minimum_filter(np.select(kinds, list(OUTLINE_COSTS.values())), size=3)
    area_costs = np.interp(np.nan_to_num(-rays @ up), [0, math.sin(STEEP)], [AREA_COST, 0])

    # A car that keeps pace in the next lane is carried along too, but hangs on nothing. A mirror hangs on the body.
    candidates = carried & ~_traffic(carried, edges, np.abs(rays @ forward))
    body, evidence = np.zeros_like(carried), np.zeros_like(carried)
    while (more := _attached(candidates, body) & ~evidence).any():
        evidence |= more
        body = border_region(evidence - area_costs, outline_costs, LEAST_PROFIT)
    return ndimage.binary_dilation(body, iterations=MARGIN)


def border_region(gains: Map, costs: Map, least: float) -> Pixels:
    """The region that earns the most `gains` by its pixels, less the `costs`, none negative, along its outline.

    It is grown from one border at a time, the most rewarding first, while one adds a profit of at least `least`.
    """
    region = np.zeros(gains.shape, dtype=bool)
    for _ in range(4):
        left_gains, left_costs = np.where(region, 0, gains), np.where(region, 0, costs)
        options = []
        for quarters in range(4):
            profit, part = _from_top(np.rot90(left_gains, quarters), np.rot90(left_costs, quarters))
            grown = region | np.rot90(part, -quarters)
            if profit >= least and grown.mean() <= LARGEST_SHARE:
                options.append((profit, grown))
        if not options:
            break
        _, region = max(options, key=lambda option: option[0])
    return region


def _carried_along(edges: Edges, rays: Float[np.ndarray, "H W 3"], up: np.ndarray, world_from_camera: Poses) -> Pixels:
    """The rigid edges that static scenery cannot make."""
    down, across = (change[edges.rigid] for change in np.gradient(rays, axis=(0, 1)))
    normal_x, normal_y = edges.normals[edges.rigid].T[..., None]
    planes = np.cross(rays[edges.rigid], across * normal_y - down * normal_x)
    planes /= np.linalg.norm(planes, axis=1, keepdims=True)
    proven = np.zeros_like(edges.rigid)
    proven[edges.rigid] = must_move(rays[edges.rigid], planes, up, world_from_camera)

    stretches, _ = ndimage.label(proven, np.ones((3, 3)))
    proven &= (np.bincount(stretches.ravel()) >= SHORTEST_PROOF)[stretches]
    proofs, lengths = np.bincount(edges.curves.ravel(), proven.ravel()), np.bincount(edges.curves.ravel())
    return proven | (proofs > SMALLEST_SHARE * lengths)[edges.curves]


def _traffic(carried: Pixels, edges: Edges, cosines: Float[np.ndarray, "H W"]) -> Pixels:
    """The edges of a car ahead or behind at a constant distance. `cosines` are those of the rays with the axis."""
    in_lane = carried & ~np.isin(edges.curves, edges.curves[cosines < math.cos(LANE)])
    groups, _ = ndimage.label(ndimage.maximum_filter(in_lane, size=2 * GAP + 1))
    return in_lane & np.isin(groups, groups[cosines > math.cos(DEAD_AHEAD)])


def _attached(edges: Pixels, body: Pixels) -> Pixels:
    """Those of the edges that lead to the body or the border, or that span half the image, as a bonnet does whose ends
    are lost in the dark.
    """
    anchors = np.pad(body[1:-1, 1:-1], 1, constant_values=True)
    groups, _ = ndimage.label(ndimage.maximum_filter(edges | anchors, size=2 * GAP + 1))
    widths = np.array([0] + [columns.stop - columns.start for _, columns in ndimage.find_objects(groups)])
    return edges & (widths > edges.shape[1] / 2)[groups]


def _from_top(gains: Map, costs: Map) -> tuple[float, Pixels]:
    """The profit and the pixels of the best region that holds the first rows of each column: any number, or none."""
    height, width = gains.shape
    above = ((1, 0), (0, 0))
    earned = np.pad(gains.cumsum(axis=0) - costs, above)
    climbs = np.pad(costs.cumsum(axis=0), above)

    # best[d, x] is the greatest profit of the columns up to x, if x holds d rows.
    best = earned.copy()
    for x in range(1, width):
        before, climb = best[:, x - 1], climbs[:, x]
        deeper = np.maximum.accumulate(before + climb) - climb
        shallower = np.maximum.accumulate((before - climb)[::-1])[::-1] + climb
        best[:, x] += np.maximum(deeper, shallower)

    depths = np.full(width, best[:, -1].argmax())
    for x in range(width - 1, 0, -1):
        depths[x - 1] = (best[:, x - 1] - np.abs(climbs[:, x] - climbs[depths[x], x])).argmax()
    return float(best[:, -1].max()), np.arange(height)[:, None] < depths
