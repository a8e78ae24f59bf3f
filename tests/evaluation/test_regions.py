from dataclasses import replace

import numpy as np
import pytest
import torch

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.builtin import cast_camera
from splatad_ns.drive.motion import compensate
from splatad_ns.drive.tracks import inside_box
from splatad_ns.evaluation.regions import ActorScores, box_mask
from splatad_ns.evaluation.scoring import ScoredImage, ScoredSweep
from splatad_ns.scene.scene import RenderedImage

DRIVE = Demo(frames=12, width=160, height=90, cameras=2).drive()
LOG = DRIVE.log()


@pytest.mark.parametrize("image", [LOG.images[3], LOG.images[12]], ids=["ahead", "cut by the camera's plane"])
def test_a_box_covers_its_actors_pixels_and_not_many_more(image):
    owners = cast_camera(DRIVE.world, image.sensor, DRIVE.ego, image.time).actors
    masks = [box_mask(actor.track, image, LOG) for actor in DRIVE.world.actors]
    assert all(mask[owners == index].all() for index, mask in enumerate(masks))
    assert 100 < np.any(masks, axis=0).sum() < 3 * (owners >= 0).sum()


def test_only_errors_on_actors_count_and_labels_are_kept_apart():
    scores, image, capture = ActorScores(LOG), LOG.images[3], LOG.sweeps[3]
    masks = {
        label: np.any([box_mask(t, image, LOG) for t in LOG.tracks if t.label == label], 0)
        for label in ("car", "pedestrian")
    }
    error = torch.tensor(np.select(list(masks.values()), [0.1, 0.01], 0.9))[..., None].expand(-1, -1, 3)
    scores.add(image, ScoredImage(RenderedImage(error, None, None, None, error), 0 * error, {}))

    truth = capture.load()
    points, times = compensate(truth, capture.sensor, LOG.ego, capture.time), capture.time + truth.times.astype(float)
    on_cars = np.any([inside_box(t, points, times)[0] for t in LOG.tracks if t.label == "car"], axis=0)
    scores.add(capture, ScoredSweep(replace(truth, ranges=(truth.ranges + 0.5) * on_cars), truth, {}))
    assert scores.by_label() == {
        "car": pytest.approx({"psnr": 20, "returned_share": 1, "depth_median_l2": 0.25, "intensity_rmse": 0}, abs=1e-4),
        "pedestrian": pytest.approx({"psnr": 40, "returned_share": 0}),
    }
    assert 20 < scores.means()["psnr"] < 21
