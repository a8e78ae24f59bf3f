"""Gives unclassified points a role, by their height and the shape of their neighbourhood."""

import numpy as np
from jaxtyping import Bool, Float64, UInt8
from scipy.spatial import KDTree

from splatad_ns.geometry import fit_planes
from splatad_ns.terrain.build.land import ON_GROUND
from splatad_ns.terrain.build.palette import is_green, luma
from splatad_ns.terrain.build.points import SPLIT, Points, Role

NEIGHBOURS = 10
"""The points whose shape and votes decide each one's role."""
LOWEST_ROOF = 2.3
"""Metres."""
THIN, LONELY = 0.09, 2.5
"""In spacings: the standard deviation across a plane, and the distance to a stray point's second neighbour."""
PALE = 0.42
"""No crown is as bright in an aerial picture."""
DEEPEST = -1.0
"""Metres above the ground. What lies lower is noise."""
_BATCH = 2**17


def roles_of(
    points: Points, heights: Float64[np.ndarray, " N"], colours: Float64[np.ndarray, "N 3"], spacing: float
) -> UInt8[np.ndarray, " N"]:
    """Classifies points, given their heights above the ground. A known role stays, but for very slender plants."""
    roles, unknown = points.roles.copy(), points.roles == Role.UNKNOWN
    roles[unknown] = np.where(np.abs(heights[unknown]) < ON_GROUND, Role.GROUND, Role.NOISE)
    roles[(roles > Role.WATER) & (heights < DEEPEST)] = Role.NOISE
    raised = np.flatnonzero(((roles > Role.WATER) | unknown) & (heights >= ON_GROUND))
    if len(raised) < NEIGHBOURS:
        if (roles == Role.NOISE).all():  # a terrain needs some ground
            roles[np.abs(heights).argmin()] = Role.GROUND
        return roles
    positions, given, above = points.positions[raised], points.roles[raised], heights[raised]
    distances, near = KDTree(positions).query(positions, NEIGHBOURS)
    batches = np.array_split(near, -(-len(near) // _BATCH))
    flat, slender = np.concatenate([_shapes(positions[batch], spacing) for batch in batches], axis=1)
    split, is_plant = points.mean(SPLIT)[raised], given == Role.FOLIAGE
    stray = (distances[:, 2] > LONELY * spacing) | ((slender[near[:, :5]].mean(axis=1) > 0.5) & (above > LOWEST_ROOF))

    # Ridges and edges are not flat themselves, so the neighbours vote.
    solid = ~is_plant & (split[near].mean(axis=1) < 0.5) & (above > LOWEST_ROOF)
    pale = (luma(colours[raised]) > PALE) & ~is_green(colours[raised])
    roofs = (given == Role.BUILDING) | (solid & (flat | pale))
    leafy = is_plant if is_plant.any() else (split > 0.5) | is_green(colours[raised]) | (above > LOWEST_ROOF)
    choices = {
        Role.POLE: stray,
        Role.BUILDING: (roofs[near].mean(axis=1) > 0.3) & (above > LOWEST_ROOF),
        Role.FOLIAGE: leafy[near].mean(axis=1) > 0.55,
        Role.CLUTTER: above < LOWEST_ROOF,
    }
    guessed = np.select(list(choices.values()), list(choices), Role.POLE)
    roles[raised] = np.where(unknown[raised] | (is_plant & stray), guessed, given)
    return roles


def _shapes(patches: Float64[np.ndarray, "N K 3"], spacing: float) -> Bool[np.ndarray, "2 N"]:
    """Whether each lies in a plane that could be a roof, and whether it is drawn out like a pole or a wire."""
    _, variances, axes = fit_planes(patches)
    flat = (variances[:, 0] < (THIN * spacing) ** 2) & (variances[:, 1] > (0.4 * spacing) ** 2)
    slender = (variances[:, 1] < 0.3 * variances[:, 2]) & (variances[:, 2] > (1.15 * spacing) ** 2)
    return np.stack([flat & (np.abs(axes[:, 2, 0]) > 0.5), slender])
