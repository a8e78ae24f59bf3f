"""The fused entry that the scene uses: rigid bodies, logarithms of scales and logits of opacities."""

import functools

import numpy as np
import pytest
import torch

from kernels import reference
from kernels.rendering import Oracle, on_device
from kernels.scenes import camera_scene, lidar_scene, rigid, tensors
from splatad_ns.geometry.motion import Motion
from splatad_ns.kernels.pipeline import Bodies, Gaussians, blend, project
from splatad_ns.kernels.rays import tile_rays
from splatad_ns.kernels.views import camera_view, lidar_view

BODIES = 4
RAYS = ("azimuths", "elevations", "times", "heights", "spin_rate")


def with_bodies(scene):
    """Body 2 is absent, and some Gaussians name bodies that do not exist."""
    rng = np.random.default_rng(0)
    scene = {k: v for k, v in scene.items() if k not in ("linear_velocity", "angular_velocity", "velocities")}
    viewmat = (scene.pop("viewmat") if "viewmat" in scene else scene.pop("viewmats")[0]).numpy()
    poses = np.stack([rigid(rng) for _ in range(BODIES)])
    ids = rng.integers(-1, BODIES + 1, len(scene["means"]))
    body_from_world = (np.linalg.inv(poses) @ viewmat)[ids % BODIES]
    means = (body_from_world[:, :3, :3] @ scene["means"].numpy()[..., None])[..., 0] + body_from_world[:, :3, 3]
    motion = {"poses": poses, "linear": rng.normal(0, 10, (BODIES, 3)), "angular": rng.normal(0, 0.5, (BODIES, 3))}
    scene |= tensors(motion | {"means": means}) | {"scales": scene["scales"].log()}
    scene |= {"opacities": scene["opacities"].logit(), "features": scene.pop("colors", scene.get("features"))}
    return scene | {"body_ids": torch.tensor(ids, dtype=torch.int32), "present": torch.arange(BODIES) != 2}


def render_bodies(s):
    if "Ks" in s:
        timing = {"readout_time": s["readout_time"], "readout_direction": "top_to_bottom"}
        view = camera_view(s["Ks"][0], s["width"], s["height"], near_plane=0.01, **timing)
    else:
        view = lidar_view(tile_rays(*(s[name] for name in RAYS)), divergence=(3e-3, 1.5e-3))
    cloud = Gaussians(s["means"], s["quats"], s["scales"], s["opacities"], s["features"], None, s["body_ids"], raw=True)
    splats = project(cloud, Bodies(Motion.moving(s["poses"], s["linear"], s["angular"]), s["present"]), view)
    out = blend(splats, s.get("other_features", cloud.features), view, s.get("clear_ranges"), s.get("measured_ranges"))
    return {name: getattr(out, name) for name in ("features", "alpha", "expected_depth", "median_depth")}


def reference_bodies(s):
    ids = s["body_ids"].long() % BODIES
    shapes = (s["means"], s["quats"], s["scales"].exp(), s["opacities"].sigmoid())
    gaussians = reference.pose(*shapes, s["features"], None, s["poses"][ids], s["linear"][ids], s["angular"][ids])
    gaussians = gaussians[(ids == s["body_ids"]) & s["present"][ids]]
    if "Ks" in s:
        size = (s["width"], s["height"])
        return reference.camera(gaussians, s["Ks"][0], *size, readout_time=s["readout_time"], antialiased=True)
    return reference.lidar(gaussians, **{name: s[name] for name in RAYS})


@functools.cache
def oracle(make_scene):
    return Oracle(with_bodies(make_scene(600)), renderer=render_bodies, reference_renderer=reference_bodies)


@pytest.mark.parametrize("make_scene", [camera_scene, lidar_scene])
def test_each_body_moves_its_own_gaussians_and_gets_its_own_gradient(make_scene, assert_matches):
    assert oracle(make_scene).expected["d loss / d angular"].any(dim=1).tolist() == [True, True, False, True]
    assert_matches(oracle(make_scene))


@pytest.mark.parametrize("name", ["quats", "features", "body_ids", "clear_ranges", "measured_ranges"])
def test_an_array_that_is_too_short_never_reaches_a_kernel(name):
    scene = with_bodies(lidar_scene())
    with pytest.raises(ValueError, match=f"^{name} must have shape"):
        render_bodies(scene | {name: scene[name][:-1]})


def test_the_features_of_a_smaller_cloud_are_not_blended():
    scene = with_bodies(lidar_scene())
    with pytest.raises(ValueError, match=r"^features must have shape"):
        render_bodies(scene | {"other_features": scene["features"][:-1]})


@pytest.mark.parametrize(("name", "named"), [("Ks", "view"), ("body_ids", "body_ids"), ("features", "features")])
def test_an_array_on_another_device_never_reaches_a_kernel(name, named):
    scene = with_bodies(camera_scene())
    with pytest.raises(ValueError, match=f"^{named} is on cpu"):
        render_bodies(on_device(scene, "meta") | {name: scene[name]})
