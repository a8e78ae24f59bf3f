"""Asks a trained scene for sensor data that was never recorded. It needs no dataset."""

from splatad_ns.errors import SimulationError
from splatad_ns.geometry import Trajectory
from splatad_ns.lighting.lights import Directional, Point, Spot
from splatad_ns.lighting.settings import Lighting
from splatad_ns.sensors import Camera, Distortion, Lidar
from splatad_ns.simulation.labels.instances import Box
from splatad_ns.simulation.labels.labeller import ImageLabels, SweepLabels
from splatad_ns.simulation.outputs import Photo
from splatad_ns.simulation.paths import pose
from splatad_ns.simulation.scenario import Scenario
from splatad_ns.simulation.sensors import RayList, fisheye, lidar_model, pinhole
from splatad_ns.simulation.simulator import Simulator

__all__ = [
    "Box",
    "Camera",
    "Directional",
    "Distortion",
    "ImageLabels",
    "Lidar",
    "Lighting",
    "Photo",
    "Point",
    "RayList",
    "Scenario",
    "SimulationError",
    "Simulator",
    "Spot",
    "SweepLabels",
    "Trajectory",
    "fisheye",
    "lidar_model",
    "pinhole",
    "pose",
]
