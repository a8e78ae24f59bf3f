"""The square lattice on which ground and roofs lie. Rows run north and columns east."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Float64, Int64
from scipy import ndimage

Cells = tuple[Int64[np.ndarray, " N"], Int64[np.ndarray, " N"]]
Raster = Float[np.ndarray, "rows columns"]
Area = Bool[np.ndarray, "rows columns"]

_RELAXATIONS = 12


@dataclass(frozen=True)
class Grid:
    first: tuple[int, int]
    """The first column and row, counted from the frame's origin."""
    shape: tuple[int, int]
    spacing: float

    @staticmethod
    def around(positions: Float[np.ndarray, "N D"], spacing: float, margin: int) -> "Grid":
        """The smallest grid that holds these positions, with `margin` more cells on each side."""
        low, high = (np.floor(end(positions[:, :2], axis=0) / spacing).astype(int) for end in (np.min, np.max))
        columns, rows = (high - low + 1 + 2 * margin).tolist()
        return Grid((int(low[0]) - margin, int(low[1]) - margin), (rows, columns), spacing)

    def cells(self, positions: Float[np.ndarray, "N D"]) -> Cells:
        """The row and the column of each position's cell, to index a raster."""
        columns, rows = (np.floor(positions[:, :2] / self.spacing).astype(np.int64) - self.first).T
        return rows.clip(0, self.shape[0] - 1), columns.clip(0, self.shape[1] - 1)

    def middles(self, cells: tuple[np.ndarray, ...]) -> Float64[np.ndarray, "N 2"]:
        """The x and y of the middles of cells, given their rows and columns."""
        return (np.column_stack(cells[::-1]) + self.first + 0.5) * self.spacing

    def all_middles(self) -> Float64[np.ndarray, "N 2"]:
        """The x and y of the middle of every cell, row by row."""
        return self.middles(np.nonzero(np.ones(self.shape)))

    def indices(self, positions: Float[np.ndarray, "N D"]) -> Float[np.ndarray, "2 N"]:
        """The fractional row and column of each position, which are whole at the middle of a cell."""
        return (positions[:, :2] / self.spacing - self.first - 0.5).T[::-1]

    def sample(self, raster: Raster, positions: Float[np.ndarray, "N D"]) -> Float[np.ndarray, " N"]:
        """Interpolates a raster bilinearly at these positions."""
        return ndimage.map_coordinates(raster, self.indices(positions), order=1, mode="nearest")

    def marked(self, positions: Float[np.ndarray, "N D"]) -> Area:
        """The cells in which any of these positions lies."""
        area = np.zeros(self.shape, bool)
        area[self.cells(positions)] = True
        return area

    def highest(self, positions: Float[np.ndarray, "N D"], values: Float[np.ndarray, " N"], empty: float) -> Raster:
        """The greatest of the positions' values in each cell, or `empty` where it has none."""
        raster = np.full(self.shape, -np.inf)
        np.maximum.at(raster, self.cells(positions), values)
        return np.where(raster > -np.inf, raster, empty)

    def average(self, positions: Float[np.ndarray, "N D"], values: Float[np.ndarray, " N"]) -> Raster:
        """The mean of the positions' finite values in each cell, or NaN where it has none."""
        valid, size = np.isfinite(values), self.shape[0] * self.shape[1]
        places = np.ravel_multi_index(self.cells(positions[valid]), self.shape)
        counts = np.bincount(places, minlength=size)
        return (np.bincount(places, values[valid], size) / np.where(counts, counts, np.nan)).reshape(self.shape)

    def window(self, metres: float) -> int:
        """An odd number of cells that is about so wide, and at least 3."""
        return max(2 * round(metres / self.spacing / 2), 2) + 1

    def blurred(self, raster: Raster | Area, metres: float) -> Raster:
        """A raster after a Gaussian filter whose standard deviation is `metres`."""
        return ndimage.gaussian_filter(raster.astype(np.float32), metres / self.spacing, mode="nearest")


def filled(raster: Raster) -> Raster:
    """Fills a raster's NaNs with a smooth membrane, found from coarse to fine in linear time."""
    known = np.isfinite(raster)
    if known.all() or not known.any():
        return raster
    (rows, columns), odd = raster.shape, [(0, side % 2) for side in raster.shape]
    padded = (np.pad(each, odd) for each in (np.nan_to_num(raster), known))
    sums, counts = (each.reshape(-(-rows // 2), 2, -1, 2).sum(axis=(1, 3)) for each in padded)
    guess = filled(sums / np.where(counts, counts, np.nan)).repeat(2, axis=0).repeat(2, axis=1)[:rows, :columns]
    for _ in range(_RELAXATIONS):
        guess = ndimage.uniform_filter(np.where(known, raster, guess), 3, mode="nearest")
    return np.where(known, raster, guess)
