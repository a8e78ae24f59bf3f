"""A synthetic drive, ray cast from analytic shapes. It shares no code with the rasteriser, and so is its yardstick."""

from splatad_ns.drive.builtin.camera import View, cast_camera
from splatad_ns.drive.builtin.drive import BuiltinDrive, generate
from splatad_ns.drive.builtin.lidar import cast_lidar
from splatad_ns.drive.builtin.probe import cast_rays, survey
from splatad_ns.drive.builtin.world import SUN, World

__all__ = ["SUN", "BuiltinDrive", "View", "World", "cast_camera", "cast_lidar", "cast_rays", "generate", "survey"]
