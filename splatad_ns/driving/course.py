"""A scene and a scenario, made ready to be driven in."""

from dataclasses import dataclass

import numpy as np

from splatad_ns.driving.body import Body
from splatad_ns.driving.chassis import Chassis, moments
from splatad_ns.driving.obstacles import Obstacles
from splatad_ns.driving.route import Route, spaced
from splatad_ns.driving.traffic import Traffic
from splatad_ns.errors import SimulationError
from splatad_ns.simulation import Scenario, Simulator, pose
from splatad_ns.simulation.vehicle import Vehicle


@dataclass(frozen=True, eq=False)
class World:
    """What no scenario changes, so that all episodes share it."""

    recorded: Simulator
    chassis: Chassis
    obstacles: Obstacles

    @staticmethod
    def of(simulator: Simulator, vehicle: Vehicle) -> "World":
        """That of a simulator's scene, whatever edits the simulator has."""
        empty = recorded = Simulator(simulator.scene)
        for track in simulator.scene.recording.actors:
            empty = empty.remove_actor(track.id)
        chassis = Chassis.of(recorded, vehicle)
        return World(recorded, chassis, Obstacles(empty, chassis.road, Body.of(recorded, chassis)))


@dataclass(frozen=True, eq=False)
class Course:
    world: World
    simulator: Simulator
    """With the scenario applied."""
    span: tuple[float, float]
    route: Route
    """Of the chassis: where the simulator's `ego` goes, and from there on beside the recorded path to its end."""
    traffic: Traffic

    @staticmethod
    def of(world: World, simulator: Simulator, scenario: Scenario) -> "Course":
        """Applies a scenario."""
        if any(shift.up for shift in scenario.entry.ego.shift or ()):
            raise SimulationError("The vehicle stands on the road. Leave up out of the scenario's ego.")
        simulator, span = scenario.apply(simulator), scenario.span(simulator)
        chassis, path = world.chassis, world.chassis.path
        planned = chassis.grounds(simulator.ego.at(moments(span)))
        along = None
        for ground in planned[[*spaced(planned), -1]]:
            along, left = path.locate(ground[:2, 3], along)
        rest = path.poses.at(path.distances[path.distances > along]) @ pose(y=left)
        poses = np.concatenate([planned, chassis.grounds(rest @ chassis.chassis_from_ego)])
        route = Route.through(poses[spaced(poses)])
        return Course(world, simulator, span, route, Traffic(simulator.actors, world.recorded, world.obstacles.body))
