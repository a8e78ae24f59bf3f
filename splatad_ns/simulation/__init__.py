"""Asks a trained scene for sensor data that was never recorded. It needs no dataset."""

from splatad_ns.errors import SimulationError
from splatad_ns.geometry import Trajectory
from splatad_ns.lighting.lights import Directional, Point, Spot
from splatad_ns.lighting.settings import Lighting
from splatad_ns.sensors import Camera, Distortion, Lidar
from splatad_ns.simulation.copy_choice import best_seen
from splatad_ns.simulation.grid import Grid
from splatad_ns.simulation.labels.instances import Box
from splatad_ns.simulation.labels.labeller import ImageLabels, SweepLabels
from splatad_ns.simulation.manoeuvres import cross, cut_in, drive_at, lead
from splatad_ns.simulation.outputs import Photo
from splatad_ns.simulation.paths import pose
from splatad_ns.simulation.road import Road
from splatad_ns.simulation.scenario import Scenario
from splatad_ns.simulation.sensors import RayList, fisheye, lidar_model, pinhole
from splatad_ns.simulation.simulator import Simulator
from splatad_ns.simulation.vehicle import Vehicle

__all__ = [
    "Box",
    "Camera",
    "Directional",
    "Distortion",
    "Grid",
    "ImageLabels",
    "Lidar",
    "Lighting",
    "Photo",
    "Point",
    "RayList",
    "Road",
    "Scenario",
    "SimulationError",
    "Simulator",
    "Spot",
    "SweepLabels",
    "Trajectory",
    "Vehicle",
    "best_seen",
    "cross",
    "cut_in",
    "drive_at",
    "fisheye",
    "lead",
    "lidar_model",
    "pinhole",
    "pose",
]
