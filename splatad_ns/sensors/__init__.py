"""Cameras with their lenses, lidars with their scan patterns, and sweeps. None needs PyTorch."""

from splatad_ns.sensors.camera import Camera, Readout, opencv_camera
from splatad_ns.sensors.distortion import Distortion
from splatad_ns.sensors.lens import DistortedLens, Lens, Pinhole
from splatad_ns.sensors.lidar import Lidar
from splatad_ns.sensors.sweep import Sweep

__all__ = ["Camera", "DistortedLens", "Distortion", "Lens", "Lidar", "Pinhole", "Readout", "Sweep", "opencv_camera"]
