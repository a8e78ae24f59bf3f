import io
import math
from dataclasses import replace

import pytest
import torch

from splatad_ns.drive.selection import split
from splatad_ns.evaluation.scoring import score_image, score_sweep
from splatad_ns.scene.file import pack, unpack
from splatad_ns.training.config import Rate
from splatad_ns.training.losses import LossTerm
from splatad_ns.training.optimizers import rate_at
from splatad_ns.training.presets import preset
from splatad_ns.training.training import Training, seed_scene


def begin(log, config, steps, seed=0):
    return Training(seed_scene(log, log.span, preset("small").scene, config, seed), log, config, steps, seed)


def run(training, steps):
    for step in steps:
        assert all(value.isfinite() for value in training.step(step).values())
    return training.scene


def test_held_out_captures_improve_without_being_read(drive, config):
    def unread(captures):
        return tuple(
            replace(c, load=lambda: pytest.fail("a held-out capture was read")) if c.frame % 2 else c for c in captures
        )

    config.correct_trajectory = True
    held_out = split(drive)[1]
    training = begin(split(replace(drive, images=unread(drive.images), sweeps=unread(drive.sweeps)))[0], config, 120)

    def scores():
        image, sweep = score_image(training.scene, held_out.images[0]), score_sweep(training.scene, held_out.sweeps[0])
        return image.metrics | sweep.metrics

    before = scores()
    run(training, range(120))
    after = scores()
    assert after["psnr"] > max(before["psnr"] + 3, 20)
    assert after["depth_median_l2"] < before["depth_median_l2"] / 2
    # Better than the best constant answers, which are the mean intensity and never dropping.
    truth = held_out.sweeps[0].load()
    assert after["intensity_rmse"] < 0.9 * truth.intensities[truth.returned].std()
    assert after["ray_drop_accuracy"] > truth.returned.mean()


@pytest.mark.parametrize("strategy", ["mcmc", "adaptive"])
def test_a_resumed_run_ends_as_an_unbroken_one(drive, config, strategy):
    config.densification = replace(config.densification, strategy=strategy, stop=1.0)
    first = begin(drive, config, 36)
    seeded = len(first.scene.gaussians)
    run(first, range(20))
    torch.save((pack(first.scene), first.state_dict()), stored := io.BytesIO())
    unbroken = run(first, range(20, 36)).state_dict()
    assert seeded < len(first.scene.gaussians) <= config.densification.max_gaussians

    scene, state = torch.load(io.BytesIO(stored.getvalue()), weights_only=True)
    second = Training(unpack(*scene, "stored"), drive, config, 36)
    second.load_state_dict(state)
    torch.testing.assert_close(run(second, range(20, 36)).state_dict(), unbroken, atol=0, rtol=0)


def test_an_epoch_takes_every_capture_once(drive, config):
    training, count = begin(drive, config, 100), len(drive.captures)
    first, second = ([training.capture(epoch * count + step) for step in range(count)] for epoch in (0, 1))
    assert set(first) == set(second) == set(drive.captures)
    assert first != second


def test_images_grow_with_the_share_of_the_run_that_is_done(drive, config):
    camera = replace(drive.cameras[0], width=128, height=64)
    image = replace(drive.images[0], sensor=camera, load=lambda: torch.zeros(64, 128, 3, dtype=torch.uint8).numpy())
    config.quarter_size_until, config.half_size_until = 0.1, 0.2
    log, widths = replace(drive, cameras=(camera,), images=(image,)), []

    class Watching(LossTerm):
        def of_image(self, image, target):
            widths.append(image.rgb.shape[1])
            return {}

    scene = seed_scene(log, log.span, preset("small").scene, config)
    run(Training(scene, replace(log, sweeps=()), config, 100, extra_losses=[Watching()]), (9, 10, 19, 20))
    assert widths == [32, 64, 64, 128]


def test_a_loss_terms_own_parameters_are_learned_and_resumed(drive, config):
    class Brightness(LossTerm):
        rate = Rate(0.05)

        def __init__(self):
            super().__init__()
            self.mean = torch.nn.Parameter(torch.zeros(()))

        def of_image(self, image, target):
            return {"brightness": (self.mean - target.rgb.mean()).square()}

    scene = seed_scene(drive, drive.span, preset("small").scene, config)
    first, second = (Training(scene, drive, config, 30, extra_losses=[Brightness()]) for _ in range(2))
    run(first, range(30))
    second.load_state_dict(first.state_dict())
    brightness = sum(image.load().mean() for image in drive.images) / len(drive.images) / 255
    assert second.terms[-1].mean.item() == pytest.approx(brightness, abs=0.15)


def test_a_term_neither_replaces_another_of_its_name_nor_shares_its_state(drive, config):
    class Constant(LossTerm):
        def of_image(self, image, target):
            return {"l1": torch.tensor(10.0)}

    log, scene = replace(drive, sweeps=()), seed_scene(drive, drive.span, preset("small").scene, config)
    assert 10.001 < Training(scene, log, config, 10, extra_losses=[Constant()]).step(0)["l1"] < 11
    with pytest.raises(ValueError, match="class name of its own"):
        Training(scene, log, config, 10, extra_losses=[Constant(), Constant()])


VELOCITIES = {"actors.velocities", "rig.capture_linear", "rig.capture_angular", "rig.delays"}
TRAJECTORY = {
    "rig.trajectory_translations",
    "rig.trajectory_rotvecs",
    "rig.extrinsic_translations",
    "rig.extrinsic_rotvecs",
}


@pytest.mark.parametrize(
    ("flag", "frozen"),
    [
        ("optimize_velocities", VELOCITIES),
        ("optimize_capture_poses", {"rig.capture_poses"}),
        ("correct_trajectory", TRAJECTORY),
    ],
)
def test_everything_is_learned_but_what_a_flag_turns_off(drive, config, flag, frozen):
    config = replace(config, **{"optimize_capture_poses": True, "correct_trajectory": True, flag: False})
    training = begin(drive, config, 10)
    before = {name: values.clone() for name, values in training.scene.named_parameters()}
    scene = run(training, range(10))
    assert {name for name, values in scene.named_parameters() if torch.equal(values, before[name])} == frozen


def test_a_rate_rises_along_a_sine_then_falls_geometrically():
    rate = Rate(2.0, decay=0.01, warm_up=0.2, settled=0.8)
    rates = [rate_at(rate, done) for done in (0, 0.1, 0.2, 0.5, 0.8, 1)]
    assert rates == pytest.approx([0, math.sqrt(2), 2, 0.2, 0.02, 0.02])


@pytest.mark.parametrize(
    "least",
    [
        {"feature_channels": 0, "embedding_channels": 0, "camera_decoder_width": 1, "lidar_decoder_width": 1},
        {"max_gaussians": 2, "rounds": 1, "start": 0, "stop": 0},
        {"lidar_points": 0, "stereo_points": 0, "near_points": 1, "far_points": 0, "actor_points": 0, "actor_share": 0},
    ],
)
def test_the_least_settings_train(drive, config, least):
    scene_config = preset("small").scene
    for part in (scene_config, config.seeding, config.densification):
        vars(part).update({name: value for name, value in least.items() if name in vars(part)})
    scene = run(Training(seed_scene(drive, drive.span, scene_config, config), drive, config, 15), range(15))
    assert all(values.isfinite().all() for values in scene.parameters())
