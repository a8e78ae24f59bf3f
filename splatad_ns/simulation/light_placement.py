"""Puts the lights of a `Lighting` where they are at one time: on the vehicles, along the road and in the sky."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from splatad_ns.drive.log import Track
from splatad_ns.geometry import Pose, Trajectory
from splatad_ns.lighting.frustum import vector
from splatad_ns.lighting.lights import EGO, Directional, Light, Point, Spot
from splatad_ns.lighting.settings import Lighting, StreetLamps
from splatad_ns.scene.deformation import changes_shape
from splatad_ns.simulation.paths import pose

HEADLIGHT = Spot(
    position=(0, 0, 0),
    colour=(1.0, 0.94, 0.82),
    intensity=700,
    range=90,
    pitch_deg=1.0,
    width_deg=84,
    height_deg=44,
    softness=0.95,
    dipped=True,
)
TAIL_LIGHT = Spot(
    position=(0, 0, 0),
    colour=(1.0, 0.03, 0.015),
    intensity=0.25,
    range=4,
    yaw_deg=180,
    width_deg=160,
    softness=0.3,
    glare=0.3,
    shadows=False,
)
LAMP_HEIGHT, EGO_HALF_TRACK, BONNET = 0.7, 0.65, 1.6
"""Metres: above the road, from the middle to each of the vehicle's headlights, and from its foremost sensor to them."""
TRAFFIC_REACH, LIT_AHEAD, LIT_BEHIND = 90.0, 90.0, 45.0
"""Metres from the vehicle within which others are lit, and beyond the ends of its path that have street lamps."""


@dataclass(frozen=True)
class Street:
    """What the lights' places depend on, and no edit changes."""

    path: Trajectory
    span: tuple[float, float]
    road_height: float
    """In the vehicle's frame."""
    nose: float
    """The x of the vehicle's foremost sensor."""


def lights_at(lighting: Lighting, time: float, street: Street, ego: Pose, actors: Mapping[str, Track]) -> list[Light]:
    """All lights that shine at a time, in the world's frame. One on an actor is out while that actor is absent."""
    present = {name: track for name, track in actors.items() if track.trajectory.covers(time)}
    carried = list(lighting.given_lights)
    if lighting.headlights != "none":
        front = (street.nose + BONNET, EGO_HALF_TRACK, street.road_height + LAMP_HEIGHT)
        carried += _pair(HEADLIGHT, front, EGO)
    lights = []
    for light in carried:
        if light.fixed_to is None:
            lights.append(_aimed(light, street))
        elif light.fixed_to == EGO:
            lights.append(light.carried(ego))
        elif light.fixed_to in present:
            lights.append(light.carried(present[light.fixed_to].trajectory.at(time)))
    if lighting.headlights == "all":
        lights += _traffic_lights(present.values(), time, ego)
    if lighting.street_lamps:
        lights += _street_lamps(lighting.street_lamps, street)
    return lights


def _aimed(light: Light, street: Street) -> Light:
    if isinstance(light, Directional) and light.azimuth_deg is None:
        return light.behind(street.path.at(street.span[0]))
    return light


def _traffic_lights(tracks: Iterable[Track], time: float, ego: Pose) -> Iterator[Light]:
    """On all that drives and is as wide as a car."""
    for track in tracks:
        box, (length, width, height) = track.trajectory.at(time), track.size
        parked = np.ptp(track.trajectory.world_from_body[:, :3, 3], axis=0).max() < 0.5
        if not parked and not changes_shape(track) and math.dist(box[:3, 3], ego[:3, 3]) < TRAFFIC_REACH:
            x, y, z = length / 2 + 0.05, 0.36 * width, LAMP_HEIGHT - height / 2
            lamps = *_pair(HEADLIGHT, (x, y, z)), *_pair(TAIL_LIGHT, (-x, y, z + 0.2))
            yield from (lamp.carried(box) for lamp in lamps)


def _pair(lamp: Spot, left: tuple[float, float, float], body: str | None = None) -> list[Spot]:
    x, y, z = left
    return [lamp.model_copy(update={"position": (x, side * y, z), "fixed_to": body}) for side in (1, -1)]


def _street_lamps(row: StreetLamps, street: Street) -> list[Point]:
    start, end = street.span
    poses = street.path.at(np.linspace(start, end, int(10 * (end - start)) + 2))
    poses = np.stack([poses[0] @ pose(-LIT_BEHIND), *poses, poses[-1] @ pose(LIT_AHEAD)])
    places = poses[:, :3] @ (0, row.left, street.road_height + row.height, 1)
    travelled = np.append(0, np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1).cumsum())
    stations = np.arange((LIT_BEHIND + row.spacing / 2) % row.spacing, travelled[-1], row.spacing)
    positions = np.column_stack([np.interp(stations, travelled, values) for values in places.T])
    shared = Point(position=(0, 0, 0), colour=row.colour, intensity=row.intensity, range=5 * row.height)
    return [shared.model_copy(update={"position": vector(position)}) for position in positions]
