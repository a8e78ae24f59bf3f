"""What each material looks like."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float32, Int64

from splatad_ns.drive.builtin.layout import BLOCK_LENGTH, KERB, LANE_WIDTH, SIDE_STREET
from splatad_ns.drive.builtin.patterns import Axis, Field, chance, noise, radius
from splatad_ns.drive.builtin.roadside import STOREY
from splatad_ns.drive.builtin.shapes import Material

Colours = Float32[np.ndarray, "3 N"]


@dataclass(frozen=True, eq=False)
class Patch:
    """Points on shapes of one material. On a shape's top u and v are its x and y; on its sides v is its z."""

    u: Axis
    v: Axis
    half_u: Field
    half_v: Field
    """With `half_u`, the shape's half extents along u and v."""
    normal: Float32[np.ndarray, "3 N"]
    """Along the shape's own axes."""
    on_top: Bool[np.ndarray, " N"]
    colour: Colours
    variant: Int64[np.ndarray, " N"]


Appearance = tuple[Colours, Field | float]
"""The linear albedo, and the share of the footprint that is glass."""


def _rgb(red: float, green: float, blue: float) -> Float32[np.ndarray, "3 1"]:
    return np.array([[red], [green], [blue]], np.float32) ** 2.2


_WHITE, _YELLOW, _BLACK = _rgb(0.92, 0.92, 0.9), _rgb(0.92, 0.76, 0.25), _rgb(0.12, 0.12, 0.13)
_GLASS = _rgb(0.13, 0.17, 0.21)
_SHOP_COLOURS = np.hstack([_rgb(0.55, 0.13, 0.14), _rgb(0.1, 0.36, 0.3), _rgb(0.14, 0.25, 0.48), _rgb(0.25, 0.2, 0.2)])


def _paint(under: Colours, over: Colours, share: Field) -> Colours:
    return under + share * (over - under)


def _plain(patch: Patch) -> Appearance:
    return patch.colour, 0.0


def _stone(patch: Patch) -> Appearance:
    return patch.colour * (1 + 0.2 * noise(patch.u, patch.v, 0.3)), 0.0


def _foliage(patch: Patch) -> Appearance:
    u, v = patch.u.shifted(patch.variant.astype(np.float32)), patch.v
    return patch.colour * (1 + 0.4 * noise(u, v, 0.35) + 0.55 * noise(u, v, 0.12)), 0.0


def _asphalt(patch: Patch) -> Colours:
    u, v = patch.u.shifted(100 * chance(patch.variant)), patch.v
    return patch.colour * (1 + 0.14 * noise(u, v, 2.6) + 0.1 * noise(u, v, 0.5) + 0.14 * noise(u, v, 0.09))


def _road(patch: Patch) -> Appearance:
    # Measured from the nearer junction.
    along, across = Axis(BLOCK_LENGTH / 2 - np.abs(patch.u.at), patch.u.blur), patch.v
    edge, open_road = across.mirrored(), along.above(SIDE_STREET + 6)
    tyre_marks = 1 - 0.07 * np.cos(across.at * (4 * np.pi / LANE_WIDTH) + np.pi) / (1 + across.blur**2)
    cover = radius(Axis(along.at - 19, along.blur), across.shifted(2.6))
    albedo = _asphalt(patch) * (tyre_marks * (0.5 + 0.5 * cover.above(0.42) + 0.35 * cover.between(0.12, 0.32)))

    lane = LANE_WIDTH / 2
    dashes = across.between(-lane - 0.08, -lane + 0.08) * along.stripes(6.0, 2.5, 3.0)
    margins = edge.between(3 * lane - 0.07, 3 * lane + 0.07)
    zebra = along.between(SIDE_STREET + 1, SIDE_STREET + 4) * across.stripes(1.1, -0.28, 0.56)
    albedo = _paint(albedo, _WHITE, 0.85 * ((dashes + margins) * open_road + zebra * (1 - edge.above(KERB - 0.3))))
    centre_lines = across.shifted(-lane).mirrored().between(-0.2, 0.2) - across.between(lane - 0.07, lane + 0.07)
    return _paint(albedo, _YELLOW, 0.85 * centre_lines * open_road), 0.0


def _side_road(patch: Patch) -> Appearance:
    return _paint(_asphalt(patch), _WHITE, 0.85 * patch.u.between(-0.08, 0.08) * patch.v.stripes(5.0, 0.0, 2.5)), 0.0


def _pavement(patch: Patch) -> Appearance:
    u, v = patch.u, patch.v
    from_side = Axis(patch.half_u - np.abs(u.at), u.blur)
    from_front = Axis(patch.half_v - np.abs(v.at), v.blur)
    inside = from_side.above(0.25) * from_front.above(0.25) * patch.on_top
    slabs = u.stripes(0.9, 0.02, 0.86) * v.stripes(0.9, 0.02, 0.86)
    paving = patch.colour * ((0.5 + 0.5 * slabs) * (1 + 0.16 * noise(u, v, 0.8)))
    lawn = _rgb(0.36, 0.5, 0.24) * (1 + 0.3 * noise(u, v, 2.0))
    paving = _paint(paving, lawn, from_side.above(3.2) * from_front.above(6.5))
    return _paint(_rgb(0.76, 0.76, 0.75) * (0.5 + 0.5 * u.stripes(1.2, 0.02, 1.16)), paving, inside), 0.0


def _facade(patch: Patch) -> Appearance:
    u, v, variant = patch.u.shifted(patch.half_u), patch.v.shifted(patch.half_v), patch.variant
    bay = patch.half_u * 2 / np.round(patch.half_u * 2 / (2.1 + 0.9 * chance(variant, 1)))
    brick = patch.colour[0] > 2.8 * patch.colour[1]
    mortar = 1 - v.stripes(0.2, 0.0, 0.17) * u.shifted((v.cells(0.2) & 1).astype(np.float32) / 4).stripes(0.5, 0, 0.47)
    wall = patch.colour * (1 + 0.1 * noise(u, v, 1.7) + (0.06 + 0.16 * brick.astype(np.float32)) * noise(u, v, 0.25))
    wall = _paint(wall, _rgb(0.72, 0.68, 0.62), 0.7 * mortar * brick)
    wall = _paint(wall, _rgb(0.84, 0.82, 0.77), v.stripes(STOREY, -0.08, 0.16))
    wall = _paint(wall, _rgb(0.45, 0.44, 0.43), 1 - v.above(0.55))

    upstairs = v.above(STOREY)
    width = bay * (0.36 + 0.16 * chance(variant, 2))
    frames = u.stripes(bay, (bay - width) / 2 - 0.1, width + 0.2) * v.stripes(STOREY, 0.85, 1.85) * upstairs
    columns = u.stripes(bay, (bay - width) / 2, width) - u.stripes(bay, bay / 2 - 0.035, 0.07)
    panes = columns * (v.stripes(STOREY, 1.0, 1.6) - v.stripes(STOREY, 2.05, 0.07)) * upstairs
    shutters = u.stripes(bay, (bay - width) / 2 - 0.45, width + 0.9) * v.stripes(STOREY, 0.95, 1.7) * upstairs
    livery = _SHOP_COLOURS.take(variant & 3, 1)
    albedo = _paint(_paint(wall, 1.5 * livery, shutters * (chance(variant, 3) < 0.4)), _WHITE, frames)

    albedo = _paint(albedo, livery, u.stripes(bay, 0.22, bay - 0.44) * v.between(0.6, 3.0))
    lettering = u.stripes(bay, 0.55, bay - 1.1) * u.stripes(0.31, 0.0, 0.2) * v.between(2.6, 2.85)
    albedo = _paint(albedo, _rgb(0.93, 0.88, 0.7), lettering)
    panes += u.stripes(bay, 0.36, bay - 0.72) * v.between(0.8, 2.4)

    room = chance(u.cells(bay) + variant, v.cells(STOREY))
    blinds = v.stripes(STOREY, 2.6 - 1.1 * room, 1.1 * room) * (room > 0.45)
    interior = _paint(_GLASS * (1 + 2 * room) * (1 + 0.6 * noise(u, v, 0.45)), _rgb(0.62, 0.58, 0.5), blinds)
    return _paint(albedo, interior, panes), panes


def _tiles(patch: Patch) -> Appearance:
    courses = 0.65 + 0.35 * patch.v.stripes(0.3, 0.0, 0.22)
    return patch.colour * (courses * (1 + 0.2 * noise(patch.u, patch.v, 0.6))), 0.0


def _stripes(patch: Patch) -> Appearance:
    return _paint(patch.colour, _WHITE, patch.u.stripes(0.7, -0.13, 0.26)), 0.0


def _sign(patch: Patch) -> Appearance:
    disc = 1 - radius(patch.u, patch.v).above(0.28)
    bar = patch.u.between(-0.28, 0.28) * patch.v.between(-0.07, 0.07)
    return _paint(patch.colour, _WHITE, np.where(patch.variant == 0, disc, bar) * patch.on_top), 0.0


def _bodywork(patch: Patch) -> Appearance:
    front, back, side = patch.normal[0] > 0.5, patch.normal[0] < -0.5, np.abs(patch.normal[1]) > 0.5
    u, out, down = patch.u, patch.u.mirrored(), Axis(patch.half_v - patch.v.at, patch.v.blur)
    lamps = down.between(0.03, 0.18) * out.above(patch.half_u - 0.38)
    arches = 1 - radius(out.shifted(0.8 - patch.half_u), patch.v.shifted(patch.half_v - 0.04)).above(0.41)
    doors = u.stripes(1.05, -0.2, 0.025) * u.between(-1.3, 1.0)
    handles = u.stripes(1.05, -0.08, 0.18) * u.between(-1.2, 0.5) * down.between(0.04, 0.08)
    grille = (1 - out.above(0.42)) * down.between(0.05, 0.2)
    albedo = _paint(patch.colour, _BLACK, np.maximum(arches, doors + handles) * side + grille * front)
    albedo = _paint(albedo, _rgb(1.0, 0.98, 0.88), lamps * (front | side & (u.at > 0)))
    albedo = _paint(albedo, _rgb(0.62, 0.04, 0.04), lamps * (back | side & (u.at < 0)))
    plate = (1 - out.above(0.26)) * down.between(0.24, 0.37)
    return _paint(_paint(albedo, _WHITE, plate * front), _YELLOW, plate * back), 0.0


def _cabin(patch: Patch) -> Appearance:
    # The faces narrow upwards, and the pillars at their edges slope with them.
    side = np.abs(patch.normal[1]) > 0.5
    rise = (patch.v.at + patch.half_v) / (2 * patch.half_v)
    edge = patch.half_u * (1 - rise * np.where(side, np.float32(0.46), np.float32(0.2))) - 0.09
    glass = patch.u.between(-edge, edge) - patch.u.between(-0.05, 0.05) * side
    glass *= patch.v.between(0.03 - patch.half_v, patch.half_v - 0.06) * ~patch.on_top
    return _paint(patch.colour, _GLASS, glass), glass


def _wheel(patch: Patch) -> Appearance:
    out = radius(patch.u, patch.v)
    hub = 1 - out.above(0.22) - 0.6 * out.between(0.07, 0.16)
    return _paint(patch.colour, _rgb(0.75, 0.76, 0.78), hub * patch.on_top), 0.0


TEXTURES: dict[Material, Callable[[Patch], Appearance]] = {
    Material.PLAIN: _plain,
    Material.STONE: _stone,
    Material.ROAD: _road,
    Material.SIDE_ROAD: _side_road,
    Material.PAVEMENT: _pavement,
    Material.FACADE: _facade,
    Material.TILES: _tiles,
    Material.STRIPES: _stripes,
    Material.FOLIAGE: _foliage,
    Material.SIGN: _sign,
    Material.BODYWORK: _bodywork,
    Material.CABIN: _cabin,
    Material.WHEEL: _wheel,
}
