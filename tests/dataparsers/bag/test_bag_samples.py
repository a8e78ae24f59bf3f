"""Real bags, and real drives written as bags."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from bags import CLOUD, Recording, has_ros
from rosbags.typesys import Stores, get_typestore
from same_drive import assert_same_captures, assert_same_images, clock_offset
from scipy.spatial import KDTree

from splatad_ns.dataparsers.bag import Bag, clouds, images
from splatad_ns.dataparsers.bag.lenses import lens_keys
from splatad_ns.dataparsers.bag.rig import RigFile
from splatad_ns.dataparsers.bag.storage import Storage
from splatad_ns.dataparsers.bag.survey import Survey
from splatad_ns.drive.check.summary import Check
from splatad_ns.drive.log import LogError
from splatad_ns.drive.motion import compensate
from splatad_ns.drive.parser import recognise
from splatad_ns.drive.selection import select, split
from splatad_ns.evaluation.scoring import score_sweep
from splatad_ns.training import survey as surveying
from splatad_ns.training.presets import preset
from splatad_ns.training.training import Training, seed_surveyed

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SAMPLES = {"kitti": "kitti-raw/2011_09_26/2011_09_26_drive_0005_sync", "lyft": "lyft/drive.json"}


@pytest.fixture(scope="module", params=SAMPLES)
def sample(request, test_data):
    log = select(recognise(test_data / SAMPLES[request.param]).read(), last_frame=2)
    images, sweeps = (tuple(replace(c, load=cache(c.load)) for c in part) for part in (log.images, log.sweeps))
    return Recording(replace(log, images=images, sweeps=sweeps))


@pytest.mark.parametrize("suffix", [".bag", ".db3", ".mcap"])
def test_a_sample_reads_back_from_each_kind_of_bag(sample, tmp_path, suffix):
    truth = sample.log
    path = (sample.write_with_ros if suffix == ".bag" and has_ros() else sample.write)(tmp_path / f"drive{suffix}")
    # No message has a field for the shutter.
    shutters = [f"/camera/{each.name}/image_raw: {{readout_time: {each.readout_time}}}" for each in truth.cameras]
    (path.parent / "rig.yaml").write_text(f"cameras: {{{', '.join(shutters)}}}")
    log = Bag(path).read()
    order = [sensor.name for sensor in truth.cameras]
    log = replace(log, images=tuple(sorted(log.images, key=lambda image: order.index(image.sensor.name))))
    assert_same_captures(*(replace(each, sweeps=()) for each in (log, truth)))
    assert_same_images(log, truth)
    for ours, theirs in zip(log.sweeps, truth.sweeps, strict=True):
        (found, rays), (expected, true_rays) = returns_of(log, ours, truth), returns_of(truth, theirs, truth)
        # KITTI has a few points so close on one ring that they count as two returns of one firing.
        assert KDTree(expected).query(found)[0].max() < 1e-3 and len(found) > 0.999 * len(expected)
        assert rays == pytest.approx(true_rays, rel=0.002)


def returns_of(log, capture, truth):
    """A row for each return, with its place and time in the terms of `truth`; and the number of rays."""
    sweep = capture.load()
    s = sweep.take(sweep.returned)
    places = compensate(s, capture.sensor, log.ego, capture.time) + log.origin.position - truth.origin.position
    times = s.times.astype(float) + capture.time + clock_offset(log, truth)
    return np.column_stack([places, 1000 * times, s.rings, s.intensities]), len(sweep.ranges)


def test_raw_packets_name_their_decoder(test_data):
    with pytest.raises(LogError, match=r"only raw packets on /velodyne_packets .*velodyne_pointcloud"):
        recognise(test_data / "bags/vlp16-packets").read()


def test_a_real_cameras_image_and_lens_are_read_but_are_no_drive(test_data):
    path, topic = test_data / "bags/camera.bag", "/raspicam_node/image/compressed"
    storage = Storage(path, [path], (None, None))
    survey = Survey(storage, [topic])
    keys = lens_keys(stream := survey.streams[topic], survey, RigFile(None, path, storage.types))
    assert keys["fx"] == pytest.approx(1014.343) and keys["distortion"]["coefficients"][0] == pytest.approx(0.1570058)
    assert images.picture_of(storage.fetch(topic, *stream.records[0][:2]), stream.kind, 8).size == (1280, 960)
    with pytest.raises(LogError, match="neither poses nor a lidar"):
        recognise(path).read()


def test_a_real_clouds_unaligned_absolute_times_become_offsets(test_data):
    raw = (test_data / "bags/pointcloud2.cdr").read_bytes()
    message = get_typestore(Stores.ROS2_HUMBLE).deserialize_cdr(raw, CLOUD)
    columns = clouds.columns_of(message, clouds.ticks_of(message))
    assert len(columns["x"]) == 64_000 and np.unique(columns["ring"]).tolist() == list(range(32))
    assert columns["timestamp"][[0, -1]] == pytest.approx([0, 0.0498], abs=1e-4)  # at 20 Hz


def test_a_folder_of_unrelated_bags_asks_for_one(test_data):
    with pytest.raises(LogError, match=r"several recordings.*camera\.bag, luminar\.bag"):
        recognise(test_data / "bags").read()


def test_a_real_lidar_that_does_not_spin_and_has_y_forward_passes_the_check_and_trains(test_data):
    log = recognise(test_data / "bags/luminar.bag").read()
    assert not Check.of(log).findings
    assert log.lidars[0].ego_from_sensor[:3, 1] == pytest.approx([1, 0, 0], abs=0.05)
    assert log.ego.velocities_at(np.mean(log.span))[:3] @ log.ego.at(np.mean(log.span))[:3, 0] == pytest.approx(
        23, abs=1
    )
    small, (training, held_out) = preset("small"), split(log)
    survey = surveying.Survey.of(training, log.span, small.training)
    assert np.array_equal(survey.recording.ego.at(log.span[1]), log.ego.at(log.span[1]))  # not registered a second time
    run = Training(seed_surveyed(survey, small.scene), training, small.training, 60, survey=survey)
    before = median_error(run.scene, held_out.sweeps[0])
    for step in range(60):
        run.step(step)
    assert median_error(run.scene, held_out.sweeps[0]) < before / 2


def median_error(scene, sweep):
    scored = score_sweep(scene, sweep)
    return np.median(np.abs(scored.render.ranges - scored.truth.ranges)[scored.truth.returned])
