"""The error of everything to do with terrain."""

from splatad_ns.errors import InputError


class TerrainError(InputError):
    """A scan, an orthophoto, a terrain file or a placement cannot be used."""
