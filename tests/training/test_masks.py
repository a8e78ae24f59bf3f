from dataclasses import replace

import numpy as np
import pytest
import torch

from splatad_ns.evaluation.metrics import image_metrics
from splatad_ns.evaluation.scoring import score
from splatad_ns.training.presets import preset
from splatad_ns.training.training import Training, seed_scene


def test_masked_pixels_change_neither_the_seeds_nor_the_training_nor_the_scores(drive, config):
    mask = np.indices((36, 64))[0] < 24

    def outcome(paint):
        def painted(image):
            return replace(image, mask=mask, load=lambda: np.where(mask[..., None], image.load(), np.uint8(paint)))

        log = replace(drive, images=tuple(map(painted, drive.images)))
        scene = seed_scene(log, log.span, preset("small").scene, config)
        training = Training(scene, log, config, 12)
        losses = [float(sum(training.step(step).values())) for step in range(12)]
        return losses, [score(scene, log.images[3]).metrics[name] for name in ("psnr", "ssim")]

    assert outcome(0) == outcome(255)


def test_a_score_is_that_of_the_usable_pixels_alone():
    generator = torch.Generator().manual_seed(0)
    truth = torch.rand(200, 60, 3, generator=generator)
    rgb = truth + 0.2 * torch.randn(200, 60, 3, generator=generator)
    masked, cropped = (
        image_metrics(rgb, truth, torch.arange(200)[:, None].expand(200, 60) < 100),
        image_metrics(rgb[:100], truth[:100]),
    )
    assert masked["psnr"] == pytest.approx(cropped["psnr"], abs=1e-4)
    assert masked["ssim"] == pytest.approx(cropped["ssim"], abs=0.01)
