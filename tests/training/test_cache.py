import threading
from collections import Counter
from dataclasses import replace
from unittest import mock

import pytest
import torch

from splatad_ns.batch.cluster import Share
from splatad_ns.drive.log import LogError
from splatad_ns.training import memory
from splatad_ns.training.cache import MOST_AHEAD, CaptureCache, decoded_once
from splatad_ns.training.presets import preset
from splatad_ns.training.survey import Survey
from splatad_ns.training.training import Training, seed_scene, seed_surveyed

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


def test_the_default_budget_follows_the_free_memory_and_a_given_one_does_not(drive, config, monkeypatch):
    scene = seed_scene(drive, drive.span, preset("small").scene, config)

    def budget(free, cap=5_000, gigabytes=None):
        monkeypatch.setattr(memory, "free_memory", lambda device: free)
        config.densification.max_gaussians, config.cache_gigabytes = cap, gigabytes
        return Training(scene, replace(drive, images=(), sweeps=drive.sweeps[:1]), config, 20).cache.budget

    assert 39e9 < budget(80e9) < 40e9
    assert budget(80e9, cap=5_000_000) < 37e9
    assert budget(4e9, cap=5_000_000) == memory.LEAST
    assert budget(80e9, gigabytes=0) == 0 and budget(1e9, gigabytes=3) == 3e9


@pytest.mark.parametrize(
    ("line", "files", "limit"),
    [
        ("0::/job/step", {"job/memory.max": "8000\n", "job/step/memory.max": "max\n"}, 8000),
        ("4:memory:/docker/a", {"memory/memory.limit_in_bytes": "9000\n"}, 9000),
        ("0::/", {}, float("inf")),
    ],
)
def test_a_containers_limit_counts(tmp_path, line, files, limit):
    for name, text in (files | {"cgroup": line}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory._cgroup_limit(tmp_path / "cgroup", tmp_path) == limit


def test_seeding_and_the_loss_terms_decode_each_capture_once(drive, config):
    images, loads = counted(drive, copies=1)
    sweeps = [replace(each, load=mock.Mock(side_effect=each.load)) for each in drive.sweeps]
    log = replace(drive, images=tuple(images), sweeps=tuple(sweeps))
    survey = Survey.of(log, log.span, config)
    Training(seed_surveyed(survey, preset("small").scene), log, config, 20, survey=survey)
    assert len(loads) == len(images) and {each.load.call_count for each in sweeps} == {1}


def test_seeding_keeps_no_more_than_its_budget(drive):
    images, loads = counted(drive, copies=1)
    log = decoded_once(replace(drive, images=tuple(images), sweeps=()), 3.5 * IMAGE_BYTES)
    for image in log.images * 2:
        image.load()
    assert len(loads) == 2 * len(images) - 3


def test_a_job_of_a_batch_keeps_to_its_part_of_the_memory(monkeypatch):
    for name, value in Share(cpus=1, gpus=0, gigabytes=0.001).environment.items():
        monkeypatch.setenv(name, value)
    assert memory.free_memory(torch.device("cpu")) < 1e6
