"""What each Gaussian is part of, and so what each pixel and each ray shows."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float64, Int64
from torch import Tensor

from splatad_ns.drive.ground import REACH, Ground, low_points
from splatad_ns.drive.log import Track
from splatad_ns.geometry import in_box
from splatad_ns.geometry.motion import on_host
from splatad_ns.kernels.pipeline import MAX_CHANNELS
from splatad_ns.scene.scene import Scene
from splatad_ns.simulation.labels.projected import Projected

OTHER, SKY, ROAD, VEHICLE, FIRST_ACTOR = range(5)
"""Instance numbers. `VEHICLE` is the vehicle's own body, and whatever else a camera's mask hides."""
NAMES = {OTHER: "other", SKY: "sky", ROAD: "road", VEHICLE: "vehicle"}

PADDING = 0.2
"""Metres around and above a parked object's box within which Gaussians belong to it."""
CLEARANCE = 0.12
"""Metres at the bottom of the box, whose Gaussians belong to the road."""
ON_ROAD, SHADOW = 0.3, 0.06
"""Metres above the ground within which a Gaussian is road or a shadow on it, since those that paint it hover; and the
same under an actor, which has wheels or feet there."""
PATH_STEP = 5.0
"""Metres between the places of the path from which distances are measured."""


@dataclass(frozen=True)
class Box:
    """Around the pixels of an actor that an image shows."""

    actor: str
    """Its track id."""
    label: str
    instance: int
    left: int
    top: int
    width: int
    height: int
    pixels: int
    visible_share: float
    """Of the pixels that it would cover in the image if nothing stood before it."""


def in_parked(means: Tensor, parked: Track) -> tuple[Bool[Tensor, " N"], Tensor]:
    """Which of the static world's Gaussians are part of a parked object, and their means in the frame of its box."""
    box = parked.trajectory.world_from_body[0]
    local = (means - means.new_tensor(box[:3, 3])) @ means.new_tensor(box[:3, :3])
    return in_box(local, parked.size, PADDING) & (local[:, 2] > CLEARANCE - parked.size[2] / 2), local


@torch.no_grad()
def on_road(scene: Scene) -> Bool[Tensor, " N"]:
    """Which Gaussians lie on the ground: the road's own, and the shadows that actors carry."""
    params, bodies = scene.gaussians.params, scene.gaussians.body_ids.cpu().numpy()
    near = (scene.recording.distances_from_path(params["means"], PATH_STEP) < REACH).cpu().numpy() & (bodies == 0)
    means = on_host(params["means"]).numpy()
    ground = Ground.fitted(low_points(means[near & (params["opacities"] > 0).cpu().numpy()]))
    floors = np.array([np.nan, *(_floor(track, ground) for track in scene.recording.actors)])[bodies]
    halves = np.array([(0, 0, 0), *(track.size for track in scene.recording.actors)])[bodies] / 2
    floors += np.where((np.abs(means) < halves)[:, :2].all(axis=1), SHADOW, ON_ROAD)
    if ground:
        floors[near] = ground.height_at(means[near, :2]) + ON_ROAD
    return torch.from_numpy(means[:, 2] < floors).to(scene.device)


@torch.no_grad()
def parked_places(scene: Scene) -> Int64[Tensor, " N"]:
    """For each Gaussian, the place among the recording's parked objects of the one that it is part of, or −1."""
    means, places = scene.gaussians.params["means"], torch.full((len(scene.gaussians),), -1, device=scene.device)
    for place, track in enumerate(scene.recording.parked):
        places.masked_fill_(in_parked(means, track)[0], place)
    return places.masked_fill_(scene.gaussians.body_ids != 0, -1)


@torch.no_grad()
def dominant(projected: Projected, instances: Int64[Tensor, " M"]) -> Int64[Tensor, " R"]:
    """For each ray, the instance whose splats have the most weight in it. It is the sky if the ray meets none."""
    weights = projected.directions.new_zeros(projected.view.ray_count)
    found = torch.full_like(weights, SKY, dtype=torch.int64)
    for group in instances.unique().split(MAX_CHANNELS) if len(instances) else ():
        most, which = projected.blended((instances[:, None] == group).float()).features.max(dim=1)
        found, weights = group[which].where(most > weights, found), weights.maximum(most)
    return found


@torch.no_grad()
def box_of(
    track: Track, instance: int, image: Int64[Tensor, "H W"], projected: Projected, instances: Int64[Tensor, " M"]
) -> Box:
    """That of an actor which an image of instances shows."""
    shown = image == instance
    rows, columns = (shown.any(dim=axis).nonzero()[[0, -1], 0].tolist() for axis in (1, 0))
    whole = shown | (projected.alone(instances == instance) > 0.5).view_as(shown)
    corner, size = (columns[0], rows[0]), (columns[1] - columns[0] + 1, rows[1] - rows[0] + 1)
    return Box(track.id, track.label, instance, *corner, *size, pixels := int(shown.sum()), pixels / int(whole.sum()))


def _floor(track: Track, ground: Ground | None) -> float:
    """The ground's z in the frame of an actor's box. Labels are often a little above it or below."""
    centres: Float64[np.ndarray, "T 3"] = track.trajectory.world_from_body[:, :3, 3]
    floors = ground.height_at(centres[:, :2]) - centres[:, 2] if ground else np.array([np.nan])
    bottom = -track.size[2] / 2
    return bottom if np.isnan(floors).all() else float(np.clip(np.nanmedian(floors), bottom - 0.3, bottom + 0.3))
