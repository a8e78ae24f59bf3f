"""The lidar's own opacity, the sky's map, the drift of exposure and glare."""

import json
import math
from dataclasses import replace

import pytest
import torch
from hall import cast
from stage import CAMERA, LIDAR, PARKED, as_released, photograph, stage

from splatad_ns.scene.appearance import SPACING, Exposure
from splatad_ns.scene.file import pack, unpack
from splatad_ns.scene.rays import LidarRays
from splatad_ns.scene.sky import FIRST_COLOUR


def ranges(scene):
    rays = LidarRays.of(LIDAR, cast(LIDAR, PARKED, 0.5), scene.device)
    return scene.render_lidar(rays, scene.rig.viewpoint(LIDAR.name, 0.5)).ranges


def test_a_pane_can_stop_the_camera_and_let_the_lidar_through():
    scene = stage([[5, 0, 0], [12, 0, 0]], [[0.01, 0.4, 3], [0.01, 2, 20]], lidar_opacity=True)
    before, hit = photograph(scene, 0.5).rgb, (ranges(scene) - 4.2).abs() < 0.2
    scene.gaussians.lidar_biases.data[0] = -20
    assert hit.any() and ranges(scene)[hit].tolist() == pytest.approx([11.3] * hit.sum(), abs=0.3)
    assert torch.equal(photograph(scene, 0.5).rgb, before)


def test_the_sky_shows_above_the_horizon_and_behind_the_gaussians():
    plain, skied = (photograph(stage([[10, 0, 2]], [1.0], sky_map=sky), 0.5).rgb for sky in (False, True))
    torch.testing.assert_close(skied[0, 0], torch.tensor(FIRST_COLOUR), atol=0.02, rtol=0)
    torch.testing.assert_close(skied[16, 48], plain[16, 48], atol=0.02, rtol=0)
    assert torch.equal(skied[-1], plain[-1])


def test_exposure_is_linear_between_its_knots_and_steady_beyond_them():
    exposure = Exposure((10.0, 11.0), sensors=1, channels=1)
    exposure.changes.data[:, 0, 0] = torch.tensor([1.0, 3, 2, 6])
    knots = [-5, 0, 0.25, 1, 2.5, 3, 50]
    assert [exposure(10 + k * SPACING).item() for k in knots] == pytest.approx([1, 1, 1.5, 3, 4, 6, 6])


def test_exposure_changes_the_images_near_its_knot_and_no_sweep():
    scene = stage([[10, 0, 0]], [2.0], exposure_drift=True, half_precision=False)
    early, late, sweep = photograph(scene, 0.5).rgb, photograph(scene, 1.5).rgb, ranges(scene)
    scene.exposure.changes.data[1] = 10
    assert not torch.equal(photograph(scene, 0.5).rgb, early)
    assert torch.equal(photograph(scene, 1.5).rgb, late) and torch.equal(ranges(scene), sweep)


def test_a_flat_field_stays_with_its_lens_and_another_lens_gets_its_mean():
    scene = stage([[10, 0, 0]], [50.0], flat_field=True, half_precision=False)
    other, viewpoint = replace(CAMERA, name="other", fx=60), scene.rig.viewpoint(CAMERA.name, 0.4)
    before, wider = photograph(scene, 0.4).unclipped, scene.render_camera(other, viewpoint).unclipped
    scene.flat_field.log_gains.data[..., :8] = math.log(0.25)
    gains = photograph(scene, 0.4).unclipped / before
    assert [gains[32, 20, 0].item(), gains[32, 76, 0].item()] == pytest.approx([0.25, 1], abs=0.02)
    torch.testing.assert_close(scene.render_camera(other, viewpoint).unclipped, wider / 2, atol=0.01, rtol=0)


def test_glare_brightens_its_own_corner_of_its_own_camera_around_its_own_time():
    scene = stage([[10, 0, 0]], [2.0], glare=True, half_precision=False)
    other, viewpoint = replace(CAMERA, name="other", fx=60), scene.rig.viewpoint(CAMERA.name, 0.4)
    before, unnamed = [photograph(scene, time).rgb for time in (0.4, 0.5, 0.6)], scene.render_camera(other, viewpoint)
    scene.glare.logits.data[0, 2, :, 0, 0] = 0
    gains = [photograph(scene, time).rgb - rgb for time, rgb in zip((0.4, 0.5, 0.6), before, strict=True)]
    assert [gain[0, 0, 0].item() for gain in gains] == pytest.approx([0.47, 0.235, 0], abs=0.01)
    assert gains[0][22:].abs().max() < 1e-6 and gains[0][:, 14:].abs().max() < 1e-6
    assert torch.equal(scene.render_camera(other, viewpoint).rgb, unnamed.rgb)
    assert torch.equal(scene.render_camera(replace(CAMERA, name="twin"), viewpoint).rgb, photograph(scene, 0.4).rgb)


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_from_before_the_options_renders_as_it_did(version):
    scene = stage([[10, 0, 0]], [2.0], half_precision=False)
    text, tensors = pack(scene)
    header = json.loads(text) | {"version": version}
    for name in ("deformation", "lidar_opacity", "exposure_drift", "sky_map", "glare", "flat_field", "skip_steep"):
        del header["config"][name]
    if version == 1:
        del header["config"]["half_precision"]
    old = unpack(json.dumps(header), as_released(tensors), "old")
    assert old.config == scene.config
    assert torch.equal(photograph(old, 0.5).rgb, photograph(scene, 0.5).rgb)
