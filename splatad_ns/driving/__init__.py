"""A Gymnasium environment in which an agent drives through a trained scene. Importing this registers it."""

from splatad_ns.errors import needing_extra

with needing_extra("gym", "The driving environment"):
    import gymnasium

from splatad_ns.driving.bicycle import action_for
from splatad_ns.driving.environment import DriveEnv
from splatad_ns.driving.range_image import RangeImage

gymnasium.register("SplatAD-v0", "splatad_ns.driving.environment:DriveEnv")

__all__ = ["DriveEnv", "RangeImage", "action_for"]
