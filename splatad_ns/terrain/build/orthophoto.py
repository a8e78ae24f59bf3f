"""Samples an aerial photograph at places in the terrain's frame."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rasterio
from jaxtyping import Float, Float64
from pyproj import CRS
from rasterio.enums import ColorInterp, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window
from scipy import ndimage

from splatad_ns.errors import TerrainError
from splatad_ns.terrain.map_frame import MapFrame

MOST_PIXELS = 2**26
"""That are read at once. A larger part of a photograph is shrunk further."""


class Orthophoto:
    """The part of an aerial photograph that lies over the scan, averaged down to half the spacing.

    Args:
        crs: Stands in if the photograph names none, as with a world file.
        corners: The scan's, in the frame.
    """

    def __init__(
        self, path: Path, frame: MapFrame, crs: CRS | None, corners: Float[np.ndarray, "N 2"], spacing: float
    ) -> None:
        with _opened(path) as photo:
            if photo.transform.is_identity or photo.transform.is_degenerate or not np.isfinite(photo.transform).all():
                raise TerrainError(
                    f"{path} does not say where it lies. Give a GeoTIFF, or put a world file of six numbers beside it."
                )
            own = CRS.from_wkt(photo.crs.to_wkt()) if photo.crs else None
            crs = own if own and (own.is_projected or own.is_geographic) else crs
            self._frame, self._map = frame, frame.transformer_from(crs) if frame.crs and crs else None
            self._pixel_from_map = np.reshape(~photo.transform, (3, 3))[:2]
            pixels = np.nan_to_num(self._pixels(corners), nan=-1, posinf=-1, neginf=-1)
            low = np.floor(pixels.min(axis=0) - 1).clip(0, (photo.width, photo.height))
            size = np.ceil(pixels.max(axis=0) + 1).clip(0, (photo.width, photo.height)) - low
            if not size.all():
                where = ", ".join(f"{edge:.7g}" for edge in photo.bounds)
                raise TerrainError(
                    f"The scan lies outside the orthophoto {path}, which spans {where} in "
                    f"{crs.name if crs else 'local metres'}. Give one of the same place, or leave it out."
                )
            per_cell = np.linalg.norm(np.diff(self._pixels(corners[0] + [(0, 0), (spacing, 0)]), axis=0))
            columns, rows = np.ceil(size / max(per_cell / 2, (size.prod() / MOST_PIXELS) ** 0.5, 1)).astype(int)
            self._colours, self._valid = _read(photo, Window(*low, *size), (rows, columns))
            self._low, self._scale = low, (columns, rows) / size

    def colours(self, positions: Float[np.ndarray, "N D"]) -> Float64[np.ndarray, "N 3"]:
        """The photograph's sRGB from 0 to 1 at each position, or NaN where it shows nothing."""
        places = ((self._pixels(positions) - self._low) * self._scale - 0.5).T[::-1]
        valid, *planes = (
            ndimage.map_coordinates(plane, places, np.float64, order=1, mode="grid-constant")
            for plane in (self._valid, *self._colours)
        )
        return np.column_stack(planes) / np.where(valid > 0.5, 255 * valid, np.nan)[:, None]

    def _pixels(self, positions: Float[np.ndarray, "N D"]) -> Float64[np.ndarray, "N 2"]:
        if self._map is None:
            x, y = (positions[:, :2] + self._frame.middle).T
        else:
            x, y = self._map.transform(positions[:, 0], positions[:, 1], direction="INVERSE")
        return np.column_stack([x, y, np.ones(len(positions))]) @ self._pixel_from_map.T


def _read(photo: rasterio.DatasetReader, window: Window, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Three planes of 8 bits, which are 0 where the photograph is void, and the mask of the rest."""
    kinds, wanted = list(photo.colorinterp), (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
    bands = [1, 2, 3] if len(kinds) > 2 else [1, 1, 1]
    if set(wanted) <= set(kinds):
        bands = [kinds.index(kind) + 1 for kind in wanted]
    indexed = kinds[0] == ColorInterp.palette
    resampling = Resampling.nearest if indexed else Resampling.average
    values = photo.read(bands, window=window, out_shape=(3, *shape), resampling=resampling)
    valid = (photo.dataset_mask(window=window, out_shape=shape) > 0) & np.isfinite(values).all(axis=0)
    if indexed:
        palette = photo.colormap(1)
        entries = range(max(palette) + 2)  # the last stands for any that is not listed
        values = np.array([palette.get(i, (0, 0, 0))[:3] for i in entries], np.uint8).T.take(values[0], 1, mode="clip")
    elif values.dtype != np.uint8:  # in a wider type, the brightest value tells how many bits are in use
        brightest = values[:, valid].max(initial=0)
        white = next((white for white in (1, 255, 4095) if brightest <= white), 65535)
        values = (np.nan_to_num(values) * (255 / white)).round().clip(0, 255).astype(np.uint8)
    return values * valid, valid.astype(np.uint8)


@contextmanager
def _opened(path: Path) -> Iterator[rasterio.DatasetReader]:
    if not path.is_file():
        raise TerrainError(f"The orthophoto {path} is missing.")
    try:
        with warnings.catch_warnings(), rasterio.Env(GDAL_ERROR_ON_LIBJPEG_WARNING=True):
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            with rasterio.open(path.resolve()) as photo:
                yield photo
    except RasterioError as error:
        cause = error.__cause__ or error
        raise TerrainError(f"The orthophoto {path} is cut short, damaged or no image ({cause}).") from error
