"""Fits the terrain's daylight and its lidar intensities to the log's, where both show the same surfaces."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy.spatial import KDTree
from torch import Tensor

from splatad_ns.geometry import to_parent
from splatad_ns.geometry.voxel_set import voxel_means
from splatad_ns.kernels.packets import ALBEDO, KIND, SEED, Template
from splatad_ns.kernels.terrain import Traced
from splatad_ns.lighting import tone
from splatad_ns.lighting.frustum import dot, on_device, vector
from splatad_ns.lighting.lights import Directional
from splatad_ns.lighting.shading import ambient_share
from splatad_ns.terrain.composite.visibility import VisibilityMap
from splatad_ns.terrain.daylight import SKYLIGHT, Daylight, lowness
from splatad_ns.terrain.file import Terrain
from splatad_ns.terrain.placed import Placed

MOST_VIEWS, MOST_SAMPLES, LEAST_SAMPLES = 12, 3000, 100
"""The captures that are compared, the points on which suns are tried, and the fewest to which anything is fitted."""
AGREEING = 0.05
"""The share of a distance by which the two may differ."""
AZIMUTHS, ELEVATIONS = range(0, 360, 20), (20, 35, 50, 65)
"""Degrees, of the suns that are tried."""
LEAST_CORRELATION = 0.15
"""Below it the log shows no sun that could be found, and the default stays."""
WALL_SAMPLES, WALL_PATCH, WALL_REACH = 250, 0.4, 20.0
"""A wall is repainted if so many patches, of so many metres, were seen within so many metres."""
MIRROR, HEAD_ON = 0.2, 0.95
"""A surface that is less rough returns a ray only if the cosine between them is greater."""


@dataclass(frozen=True)
class Reflectance:
    """How strongly the terrain returns a lidar's rays."""

    gain: float = 1.0
    weakest: float = 0.0
    """The least intensity / range² that is detected."""

    def returns(
        self, traced: Traced, directions: Float[Tensor, "3 H W"]
    ) -> tuple[Float[Tensor, "H W"], Bool[Tensor, "H W"]]:
        """The intensity of each traced ray, and which rays return."""
        roughness = traced.roughness
        incidence = dot(traced.normals, directions).abs_()
        intensities = traced.albedo.mean(dim=0).sqrt_().mul_(0.3 + 0.7 * incidence).mul_(self.gain).clamp_(max=1)
        strong = (traced.distances > 0) & (intensities >= self.weakest * traced.distances.square())
        return intensities, strong & ((roughness > MIRROR) | (incidence > HEAD_ON))


def matched_reflectance(placed: Placed, visibility: VisibilityMap) -> Reflectance:
    """Fits the terrain's intensities, and the weakest that returns, to the log's sweeps."""
    theirs, ours, strengths = [], [], []
    for sweep in visibility.sweeps[:: len(visibility.sweeps) // MOST_VIEWS + 1]:
        rays = (sweep.points - sweep.origin)[:, None]
        ranges = rays.norm(dim=0)
        traced = placed.trace(sweep.origin[..., None], rays / ranges, spread=3e-3)
        agrees = (traced.distances - ranges).abs() < AGREEING * ranges
        theirs.append(sweep.intensities[agrees[0]])
        ours.append(Reflectance().returns(traced, rays / ranges)[0][agrees])
        strengths.append(sweep.intensities / ranges[0].square())
    if sum(map(len, ours)) < LEAST_SAMPLES:
        return Reflectance()
    gain = torch.cat(theirs).mean() / torch.cat(ours).mean().clamp(min=1e-6)
    return Reflectance(float(gain), float(torch.cat(strengths).quantile(0.002)))


def matched_look(placed: Placed, visibility: VisibilityMap) -> Placed:
    """The terrain with the log's sky, sun and exposure, and with its colours on the walls that it saw in part."""
    daylight, surfaces, skies = Daylight(), [], []
    for keyframe in visibility.keyframes[:: len(visibility.keyframes) // MOST_VIEWS + 1]:
        origin, directions, forward = keyframe.camera.rays(placed.device)
        traced = placed.trace(origin, directions, spread=keyframe.camera.lens.pixel_angle)
        agrees = keyframe.static & ((traced.distances * forward - keyframe.depth).abs() < AGREEING * keyframe.depth)
        points = torch.addcmul(origin, directions, traced.distances)
        surfaces.append(torch.cat([points, traced.normals, traced.albedo, tone.to_linear(keyframe.colour)])[:, agrees])
        skies.append(torch.cat([directions[2:], keyframe.colour])[:, keyframe.depth.isinf() & (traced.distances == 0)])
    if sum(each.shape[1] for each in skies) >= LEAST_SAMPLES:
        daylight = _with_sky(daylight, *torch.cat(skies, dim=1).split([1, 3]))
    if sum(each.shape[1] for each in surfaces) < LEAST_SAMPLES:
        return replace(placed, daylight=daylight)
    samples = torch.cat(surfaces, dim=1)
    daylight = _with_sun(daylight, placed, *samples[:, :: samples.shape[1] // MOST_SAMPLES + 1].split(3))
    _, normals, _, _ = samples.split(3)
    upright = normals[2].abs() < 0.05
    points, normals, _, seen = samples[:, upright].split(3)
    colour, gain = on_device((daylight.sun.colour, daylight.gain), placed.device)[..., None]
    albedo = seen / (colour * _sunlight(placed, [daylight.sun], points, normals) + _skylight(normals)) / gain
    patches = voxel_means(torch.cat([points, albedo]), WALL_PATCH)
    return replace(placed, daylight=daylight, terrain=_repainted(placed, *patches.split(3)))


def _with_sky(daylight: Daylight, up: Float[Tensor, "1 P"], colours: Float[Tensor, "3 P"]) -> Daylight:
    """Least squares. Cameras see little of the zenith, so the two colours are drawn a little towards each other."""
    shares = torch.cat([1 - lowness(up), lowness(up)]).cpu().double()
    together = 0.002 * up.shape[1] * torch.tensor([[1.0, -1.0], [-1.0, 1.0]])
    zenith, horizon = torch.linalg.solve(shares @ shares.T + together, shares @ colours.cpu().double().T).clamp(0, 1)
    return replace(daylight, zenith=vector(zenith), horizon=vector(horizon))


def _with_sun(
    daylight: Daylight, placed: Placed, points: Tensor, normals: Tensor, albedo: Tensor, seen: Tensor
) -> Daylight:
    """The sun is put where its light and shadows on the terrain's albedo best explain the log's brightness."""
    tried = itertools.product(AZIMUTHS, ELEVATIONS)
    suns = [daylight.sun, *(daylight.sun.changed(azimuth_deg=around, elevation_deg=up) for around, up in tried)]
    direct, ambient = _sunlight(placed, suns, points, normals), _skylight(normals)
    lights = (direct + ambient.mean(dim=0)).log_()
    brightness, paleness = ((each.mean(dim=0, keepdim=True) + 0.01).log_() for each in (seen, albedo))
    best = 0
    if _correlations(brightness, lights).max() > LEAST_CORRELATION:
        # By its light alone, a low sun would win by explaining why walls are paler than the road.
        best = int(_correlations(brightness, lights + paleness).argmax())
    lit = albedo * (ambient + on_device(daylight.sun.colour, points.device)[:, None] * direct[best])
    gain = (seen.sqrt().mean(dim=1) / lit.sqrt().mean(dim=1)).square_().nan_to_num_(1).clamp_(1 / math.e, math.e)
    return replace(daylight, sun=suns[best], gain=vector(gain.cpu()))


def _correlations(seen: Float[Tensor, "1 P"], predicted: Float[Tensor, "S P"]) -> Float[Tensor, " S"]:
    return torch.corrcoef(torch.cat([seen, predicted]))[0, 1:].nan_to_num_()


def _sunlight(placed: Placed, suns: Sequence[Directional], points: Tensor, normals: Tensor) -> Float[Tensor, "S P"]:
    towards = on_device([sun.towards_light for sun in suns], points.device).T[..., None].expand(-1, -1, points.shape[1])
    blocked = placed.trace((points + 0.3 * normals)[:, None], towards, girth=0.2, surfaces=False).distances > 0
    return dot(towards, normals[:, None]).clamp_(min=0).masked_fill_(blocked, 0) * suns[0].intensity


def _skylight(normals: Float[Tensor, "3 P"]) -> Float[Tensor, "3 P"]:
    return on_device(SKYLIGHT, normals.device)[:, None] * ambient_share(normals)


def _repainted(placed: Placed, points: Float[Tensor, "3 P"], albedo: Float[Tensor, "3 P"]) -> Terrain:
    """Each piece of wall takes the colour of the samples nearest to it on its own building. Windows are darker than
    walls, so that is a little above their median."""
    terrain, records = placed.terrain, placed.terrain.packets.records.clone()
    rows = (terrain.drawn[:, KIND] == Template.WALL).nonzero()[:, 0]
    if not len(rows) or points.shape[1] < WALL_SAMPLES:
        return terrain
    walls, colours = records[rows].double().cpu().numpy(), albedo.T.cpu().numpy()
    places = to_parent(placed.terrain_from_world, points.T.double().cpu().numpy())[:, :2]
    buildings = walls[KDTree(walls[:, :2]).query(places)[1], SEED]
    tree = KDTree(np.column_stack([places, WALL_REACH * buildings]))
    places = np.column_stack([walls[:, :2], WALL_REACH * walls[:, SEED]])
    gaps, near = tree.query(places, WALL_SAMPLES, distance_upper_bound=WALL_REACH)
    (found,) = np.nonzero(np.isfinite(gaps[:, -1]))
    paint = np.percentile(colours[near[found]], 65, axis=1).clip(0, 0.9).reshape(-1, 3)
    records[rows[torch.from_numpy(found).to(rows.device)], ALBEDO] = on_device(paint, placed.device)
    return replace(terrain, packets=replace(terrain.packets, records=records))
