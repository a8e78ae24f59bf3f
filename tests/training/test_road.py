"""The road is a closed surface, and a moving car's shadow is its own."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from splatad_ns.drive.builtin import layout
from splatad_ns.drive.ground import Ground
from splatad_ns.geometry import Trajectory
from splatad_ns.geometry.motion import quaternion_to_matrix
from splatad_ns.scene.rays import LidarRays
from splatad_ns.simulation import RayList, Simulator, pose
from splatad_ns.training.presets import preset
from splatad_ns.training.road import PLAY, RoadSurface, Tiling
from splatad_ns.training.training import Training, seed_scene


def test_the_tiles_are_as_many_as_asked_and_closer_near_the_path(drive):
    tiling = Tiling(Ground.of(drive), drive, 5000)
    points = tiling.points()
    assert len(points) == pytest.approx(5000, rel=0.1) and len(np.unique(points.round(4), axis=0)) == len(points)
    abreast = np.abs(points[:, 0] - drive.ego.at(0.2)[0, 3]) < 3
    near, far = (
        (abreast & (np.abs(points[:, 1] - lane) < 1)).sum() for lane in (layout.EGO_LANE, layout.ONCOMING_LANE)
    )
    assert near > 2 * far > 0


def test_the_discs_are_laid_back_on_the_ground(drive, config):
    scene = seed_scene(drive, drive.span, preset("small").scene, config)
    (road,) = (term for term in Training(scene, drive, config, 10).terms if isinstance(term, RoadSurface))
    params, rows = scene.gaussians.params, road.rows
    assert len(rows) > config.seeding.ground_points / 4
    with torch.no_grad():
        params["means"][:, 2] += 0.3
        params["quats"] += 0.2 * torch.randn(len(scene.gaussians), 4, generator=torch.Generator().manual_seed(0))
        params["scales"] += 3
        params["opacities"] -= 5
        params["lidar_biases"] += 5
        road.constrain(scene, steps_left=0)
        normals = road.planes[:, :3]
        assert ((params["means"][rows] * normals).sum(dim=1) - road.planes[:, 3]).abs().max() < PLAY + 1e-4
        assert (quaternion_to_matrix(params["quats"][rows])[:, :, 0] * normals).sum(dim=1).abs().min() > 0.9999
        assert torch.equal(params["scales"][rows], road.ceilings)
        assert scene.gaussians.tensors().opacities[rows].min() == 0 and not params["lidar_biases"][rows].any()


def test_the_discs_planes_are_the_grounds_on_a_hill(drive, config):
    tilt = pose(pitch=0.08)
    log = replace(drive, ego=Trajectory(drive.ego.times, tilt @ drive.ego.world_from_body), tracks=())
    scene = seed_scene(log, log.span, preset("small").scene, config)
    (road,) = (term for term in Training(scene, log, config, 10).terms if isinstance(term, RoadSurface))
    means = scene.gaussians.params["means"].detach()[road.rows]
    planes = road.planes[(means[:, 1] - layout.EGO_LANE).abs() < 1].numpy()
    assert len(planes) > 50 and np.median(planes[:, :3] @ tilt[:3, 2]) > 0.9999
    assert ((means * road.planes[:, :3]).sum(dim=1) - road.planes[:, 3]).abs().median() < 1e-3


def test_a_trained_road_stops_rays_that_training_never_had(small_run):
    """They come from two metres to the left, and fall between the rings."""
    simulator, rng = Simulator.load(small_run[0]), np.random.default_rng(0)
    for actor in simulator.scene.recording.actors:
        simulator = simulator.remove_actor(actor.id)
    azimuths, elevations = rng.uniform(-0.25, 0.25, 2000), -np.arctan(2 / rng.uniform(4, 12, 2000))
    above = pose(simulator.ego.at(0.3)[0, 3], layout.EGO_LANE + 2, 2)
    lidar = RayList.of("probe", np.eye(4), azimuths, elevations)
    sweep = simulator.scene.render_lidar(
        LidarRays.of(lidar, lidar.listed, simulator.scene.device),
        simulator.viewpoint(lidar, 0.3, above),
        state=simulator.state_at(0.3),
    )
    heights = 2 + sweep.ranges.detach().numpy() * np.sin(elevations)
    assert np.mean(np.abs(heights) < 0.05) > 0.99


def test_a_moving_car_has_dark_gaussians_of_its_own_on_the_road_under_it(small_run):
    scene = Simulator.load(small_run[0]).scene
    body, car = next((n, track) for n, track in enumerate(scene.recording.actors, 1) if track.id == "overtaking-0")
    own = {name: values.detach()[scene.gaussians.body_ids == body] for name, values in scene.gaussians.params.items()}
    floor = (own["means"][:, 2] < 0.1 - car.size[2] / 2) & (own["means"][:, :2].abs() < 0.5).all(dim=1)
    assert (floor & (own["features"][:, :3].mean(dim=1) < 0.2) & (own["opacities"] > -2)).sum() >= 4
    assert (own["means"].abs() <= torch.tensor(car.size) / 2 + 0.501).all()
