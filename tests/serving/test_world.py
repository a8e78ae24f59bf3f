from dataclasses import replace

import numpy as np
import torch
from hall import pose
from stage import actor, stage

from splatad_ns.serving.world import World, passing
from splatad_ns.simulation import Simulator


def test_a_held_world_keeps_its_actors_with_no_motion_at_all():
    walker = replace(actor(lambda t: pose((10, t, 0))), deformable=True)
    gone = replace(actor(lambda t: pose((12, t, 0)), [0, 1]), id="gone")
    scene = stage([[0, 0, 0], [0, 0, 0]], 0.2, [1, 2], actors=[walker, gone], deformation=True)
    with torch.no_grad():
        scene.deformation.offsets.normal_(std=0.1)
    world = World(Simulator(scene))
    last, held = (simulator.state_at(time) for simulator, time in map(world.at, (2, 500)))
    assert last.bodies.linear.any() and last.gaussians.velocities.any()
    assert not held.bodies.table[held.present, 12:].any() and not held.gaussians.velocities.any()
    assert held.present.tolist() == [True, True, False]
    torch.testing.assert_close(held.bodies.position[1], last.bodies.position[1])


def test_a_car_keeps_its_lamps_when_it_is_held_or_sent_standing(crossing):
    night = crossing.with_lighting({"headlights": "all"})
    held, time = World(night).at(60)
    sent = night.place_actor(7, passing(night.actor(7), 1, np.stack([pose((6, 0, 0))] * 2)))
    assert len(held.lights(time)) == len(sent.lights(1)) == len(night.lights(1)) > len(night.remove_actor(7).lights(1))
