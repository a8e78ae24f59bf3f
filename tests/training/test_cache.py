import threading
from collections import Counter
from dataclasses import replace

import pytest
import torch

from splatad_ns.drive.log import LogError
from splatad_ns.training.cache import MOST_AHEAD, CaptureCache
from splatad_ns.training.presets import preset
from splatad_ns.training.training import Training, seed_scene

CPU, IMAGE_BYTES = torch.device("cpu"), 64 * 36 * 3


def counted(drive, copies=3):
    """Images that record which threads decoded them."""
    loads = []

    def load(image, index):
        loads.append((index, threading.current_thread() is threading.main_thread()))
        return image.load()

    return [replace(i, load=lambda i=i, n=n: load(i, n)) for n, i in enumerate(drive.images * copies)], loads


def epochs(cache, images, count):
    order = images * count
    for place, image in enumerate(order):
        cache.get(image, CPU)
        cache.expect(iter(order[place + 1 :]))


@pytest.mark.parametrize(("room", "kept"), [(0, 0), (3, 0), (MOST_AHEAD + 5, 5), (100, 30)])
def test_no_more_is_kept_than_the_budget_holds_and_the_rest_is_decoded_ahead(drive, room, kept):
    images, loads = counted(drive)
    epochs(
        CaptureCache(
            images,
            room * IMAGE_BYTES,
        ),
        images,
        2,
    )
    assert Counter(Counter(index for index, _ in loads).values()) == +Counter({1: kept, 2: 30 - kept})
    assert sum(waited for _, waited in loads) == (1 if room else 60)


@pytest.mark.parametrize("room", [1, 3, 100])
def test_decoding_runs_no_further_ahead_than_the_budget(drive, room):
    images, loads = counted(drive)
    cache = CaptureCache(images, room * IMAGE_BYTES)
    cache.expect(iter(images))
    cache._workers.shutdown()
    assert len(loads) == min(room, MOST_AHEAD)


def test_a_file_that_fails_in_the_background_is_reported_when_its_turn_comes(drive):
    def load():
        raise LogError("gone")

    cache = CaptureCache([image := replace(drive.images[0], load=load)], 1e9)
    cache.expect([image])
    with pytest.raises(LogError, match="gone"):
        cache.get(image, CPU)


def test_the_budget_does_not_change_the_result(drive, config):
    def train(gigabytes):
        scene = seed_scene(drive, drive.span, preset("small").scene, config)
        training = Training(scene, drive, replace(config, cache_gigabytes=gigabytes), 20)
        return [float(sum(training.step(step).values())) for step in range(20)]

    assert train(3e-4) == train(4)
