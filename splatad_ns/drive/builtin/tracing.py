"""The first shape along each ray.

Rays are sorted into packets of neighbours. Ever smaller packets are tested against the shapes' bounding boxes, and
only the pairs of packet and shape that remain are intersected exactly.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float32, Int64

from splatad_ns.drive.builtin.intersect import Vectors, span
from splatad_ns.drive.builtin.layout import REACH
from splatad_ns.drive.builtin.shapes import Kind
from splatad_ns.drive.builtin.world import PosedWorld

_PACKET = 16
_BRANCHING = 4
_BATCH = 1024
"""Pairs intersected at once: few enough for the arrays to stay in cache."""
_SPREAD_BITS = np.sum([((np.arange(1 << 14) >> bit) & 1) << 3 * bit for bit in range(14)], axis=0)


@dataclass(frozen=True, eq=False)
class Rays:
    """In a `PosedWorld`'s frame."""

    origins: Float32[np.ndarray, "3 R"]
    directions: Float32[np.ndarray, "3 R"]
    """Of unit length."""
    moments: Int64[np.ndarray, " R"]
    """When each is cast, as an index into the `PosedWorld`'s times."""

    def take(self, indices: Int64[np.ndarray, "..."]) -> "Rays":
        """The rays at these indices, in the indices' shape."""
        return Rays(gather(self.origins, indices), gather(self.directions, indices), self.moments[indices])

    def first(self, count: int) -> "Rays":
        """The first `count` rays, without a copy."""
        return Rays(self.origins[:, :count], self.directions[:, :count], self.moments[:count])


def gather(array: np.ndarray, indices: Int64[np.ndarray, "..."]) -> np.ndarray:
    """Indexes an array's last axis. Clipping the indices is twice as fast as checking them."""
    return array.take(indices, -1, mode="clip")


def first_hits(posed: PosedWorld, rays: Rays) -> tuple[Float32[np.ndarray, " R"], Int64[np.ndarray, " R"]]:
    """The distance to the first shape that each ray enters and that shape's index, or infinity and −1."""
    count = len(rays.moments)
    # A positive float's bits sort as it does, so one integer minimum finds both the distance and the shape.
    nearest = np.full(count, (int(np.float32(np.inf).view(np.int32)) << 32) | 0xFFFFFFFF)
    if count:
        members = np.pad(_neighbourly_order(rays), (0, -count % _PACKET), "edge").reshape(-1, _PACKET).T.copy()
        packed = rays.take(members)
        packets, shapes = _candidates(posed, packed)
        groups = (2 * posed.shapes.kinds + (posed.actors >= 0))[shapes]
        for group in np.flatnonzero(np.bincount(groups)):
            pairs = np.flatnonzero(groups == group)
            for start in range(0, len(pairs), _BATCH):
                packet, shape = packets[pairs[start : start + _BATCH]], shapes[pairs[start : start + _BATCH]]
                enter, leave = _spans(posed, packed, packet, shape)
                hit = np.flatnonzero((enter <= leave) & (enter > 0) & (enter < REACH))
                keys = (enter.take(hit).view(np.int32).astype(np.int64) << 32) | np.tile(shape, _PACKET).take(hit)
                np.minimum.at(nearest, gather(members, packet).take(hit), keys)
    return (nearest >> 32).astype(np.int32).view(np.float32), nearest.astype(np.int32).astype(np.int64)


def to_unit(unit_from_local: Float32[np.ndarray, "3 4 ..."], vectors: Vectors) -> Vectors:
    """Takes directions to a unit shape's frame. A point also needs the last column added."""
    turned = unit_from_local[:, 0] * vectors[0]
    turned += unit_from_local[:, 1] * vectors[1]
    turned += unit_from_local[:, 2] * vectors[2]
    return turned


def _spans(
    posed: PosedWorld, packed: Rays, packets: Int64[np.ndarray, " P"], shapes: Int64[np.ndarray, " P"]
) -> tuple[Float32[np.ndarray, "K P"], Float32[np.ndarray, "K P"]]:
    """The shapes are all of one kind, and either all move or all stand still."""
    poses = posed.first_poses[None, shapes]
    if posed.actors[shapes[0]] >= 0:
        poses = poses + gather(packed.moments, packets)
    unit_from_local = gather(posed.unit_from_local, poses)
    origins = to_unit(unit_from_local, gather(packed.origins, packets)) + unit_from_local[:, 3]
    directions = to_unit(unit_from_local, gather(packed.directions, packets))
    return span(Kind(posed.shapes.kinds[shapes[0]]), origins, directions, posed.shapes.tops[shapes].T[:, None])


def _neighbourly_order(rays: Rays) -> Int64[np.ndarray, " R"]:
    """The Morton order of a point on each ray, which suits rays that share an origin or a direction."""
    cells = ((rays.origins + 20 * rays.directions) * 32).astype(np.int64) + len(_SPREAD_BITS) // 2
    x, y, z = gather(_SPREAD_BITS, cells)
    return np.argsort(x << 2 | y << 1 | z)


def _candidates(posed: PosedWorld, packed: Rays) -> tuple[Int64[np.ndarray, " P"], Int64[np.ndarray, " P"]]:
    """The pairs of packet and shape that may meet.

    Along each of ±x, ±y and ±z, a packet's rays are no further back than (least origin) + t (least direction). Each
    of the six must be behind the box's far face, which bounds t from above or from below.
    """
    starts = np.concatenate([packed.origins.min(1), -packed.origins.max(1)])
    rates = np.concatenate([packed.directions.min(1), -packed.directions.max(1)])
    levels = [np.concatenate([starts, rates])]
    while levels[-1].shape[1] > 1:
        levels.append(np.minimum.reduceat(levels[-1], np.arange(0, levels[-1].shape[1], _BRANCHING), axis=1))
    faces = np.ascontiguousarray(np.concatenate([posed.highs, -posed.lows])) + 1e-3

    shapes = np.arange(len(posed.shapes))
    packets = np.zeros_like(shapes)
    for level in reversed(levels):
        starts, slowness = level[:6], 1 / np.where(level[6:] == 0, np.float32(1e-20), level[6:])
        unbounded = np.copysign(np.float32(np.inf), -slowness)
        children = np.arange(_BRANCHING)[:, None]
        kept_packets, kept_shapes = [packets[:0]], [shapes[:0]]
        for start in range(0, len(shapes), 4 * _BATCH):
            shape = shapes[start : start + 4 * _BATCH]
            packet = _BRANCHING * packets[start : start + 4 * _BATCH] + children
            limits = gather(faces, shape)[:, None] - gather(starts, packet)
            limits *= gather(slowness, packet)
            sides = gather(unbounded, packet)
            enter, leave = np.minimum(limits, sides).max(0), np.maximum(limits, sides).min(0)
            kept = np.flatnonzero((enter <= leave) & (leave > 0) & (enter < REACH) & (packet < level.shape[1]))
            kept_packets.append(packet.take(kept))
            kept_shapes.append(np.tile(shape, _BRANCHING).take(kept))
        packets, shapes = np.concatenate(kept_packets), np.concatenate(kept_shapes)
    return packets, shapes
