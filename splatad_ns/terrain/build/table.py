"""Packets while they are being made, and their sorting into chunks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float, Float32, Int32, Int64
from numpy.typing import ArrayLike
from scipy import ndimage

from splatad_ns.kernels import packets as columns
from splatad_ns.kernels.packets import CHUNK, FIELDS, NEIGHBOURS, Packets, Template
from splatad_ns.terrain.build.grid import Area

_AROUND = [(row, column) for row in (-1, 0, 1) for column in (-1, 0, 1) if row or column]


@dataclass(frozen=True, eq=False)
class Table:
    records: Float32[np.ndarray, "N 16"]
    neighbours: Int32[np.ndarray, "N 8"]
    drawn: Bool[np.ndarray, " N"]

    @staticmethod
    def of(
        positions: Float[np.ndarray, "N 3"],
        template: ArrayLike,
        albedo: ArrayLike,
        radius: ArrayLike,
        neighbours: Int64[np.ndarray, "N K"],
        *,
        drawn: ArrayLike = True,
        openness: ArrayLike = 1.0,
        seed: ArrayLike | None = None,
        first: ArrayLike = 0.0,
        second: ArrayLike = 0.0,
    ) -> "Table":
        """Packets from their fields, each of which has one value for all or one for each."""
        records = np.empty((len(positions), FIELDS), np.float32)
        records[:, columns.POSITION], records[:, columns.KIND], records[:, columns.ALBEDO] = positions, template, albedo
        records[:, columns.OPENNESS], records[:, columns.RADIUS] = openness, radius
        records[:, columns.SEED] = seeds_at(positions) if seed is None else seed
        records[:, columns.FIRST], records[:, columns.SECOND] = first, second
        links = np.full((len(positions), NEIGHBOURS), -1, np.int32)
        links[:, : neighbours.shape[1]] = neighbours
        return Table(records, links, np.broadcast_to(np.asarray(drawn), len(positions)))

    @staticmethod
    def joined(tables: Sequence["Table"]) -> "Table":
        """All packets of several tables, with their neighbours renumbered."""
        starts = np.cumsum([0, *(len(table.drawn) for table in tables)]).tolist()
        links = [np.where(t.neighbours < 0, -1, t.neighbours + start) for t, start in zip(tables, starts, strict=False)]
        records, drawn = np.concatenate([t.records for t in tables]), np.concatenate([t.drawn for t in tables])
        return Table(records, np.concatenate(links, dtype=np.int32), drawn)

    def chunked(self) -> Packets:
        """Sorts the packets into compact chunks, and bounds them for the kernel."""
        drawn = np.flatnonzero(self.drawn)
        middles, walls = self.records[drawn, columns.POSITION], self.records[drawn, columns.KIND] == Template.WALL
        middles[walls, 2] = (middles[walls, 2] + self.records[drawn[walls], columns.FIRST.start]) / 2
        order = np.concatenate([drawn[_tree_order(middles)], np.flatnonzero(~self.drawn)])
        places = np.full(len(order) + 1, -1, np.int32)
        places[order] = np.arange(len(order))
        records, neighbours = torch.from_numpy(self.records[order]), torch.from_numpy(places[self.neighbours[order]])
        return Packets.bounded(records, neighbours, len(drawn))


def seeds_at(positions: Float[np.ndarray, "N D"]) -> Int64[np.ndarray, " N"]:
    """A random seed for each position, which depends on it alone and which float32 holds exactly."""
    centimetres = np.round(100 * positions).astype(np.int64)
    return centimetres @ np.array([73_856_093, 19_349_663, 83_492_791])[: positions.shape[1]] % 16_777_213


def lattice(area: Area) -> tuple[tuple[np.ndarray, ...], Int64[np.ndarray, "N 8"]]:
    """The cells of a sheet and of the rim that shapes its edge, and each one's neighbours among them."""
    cells = np.nonzero(ndimage.maximum_filter(area, 3))
    numbers = np.full(np.add(area.shape, 2), -1)
    numbers[1:-1, 1:-1][cells] = np.arange(len(cells[0]))
    return cells, np.column_stack([numbers[cells[0] + 1 + row, cells[1] + 1 + column] for row, column in _AROUND])


def _tree_order(middles: Float32[np.ndarray, "N 3"]) -> Int64[np.ndarray, " N"]:
    """Halves every run of 2ᵏ chunks across its longest side. NaNs pad the last run, and stay at its end."""
    size = max(1 << (len(middles) - 1).bit_length(), CHUNK)
    padded, order = np.full((3, size), np.nan, np.float32), np.arange(size)
    padded[:, : len(middles)] = middles.T
    while size > CHUNK:
        used = -(-len(middles) // size) * size
        runs = padded[:, :used].reshape(3, -1, size)
        longest = (np.fmax.reduce(runs, axis=2) - np.fmin.reduce(runs, axis=2)).argmax(axis=0)
        keys = runs[longest, np.arange(len(longest))]
        halves = np.argpartition(keys, size // 2, axis=1)
        halves[-1] = np.argsort(keys[-1])
        moved = (halves + np.arange(0, used, size)[:, None]).ravel()
        padded[:, :used], order[:used], size = padded[:, moved], order[moved], size // 2
    return order[: len(middles)]
