"""A rendered bag is a log again."""

import numpy as np
import pytest

from splatad_ns.dataparsers.bag import Bag
from splatad_ns.drive.check.summary import Check


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_rendered_bag_reads_back_as_what_the_simulator_gives(street, bag_of):
    bag = bag_of(street, labels=True, start=0.2, end=0.6)
    log = Bag(bag.folder).read()
    assert not Check.of(log).findings
    assert [sensor.name for sensor in log.sensors] == [*street.cameras, *street.lidars]
    assert {track.id for track in log.tracks} == set(street.actors)
    late = (log.origin.time_ns - street.origin.time_ns) / 1e9 - 10  # a clock that starts at 0 is moved on

    image, sweep = log.images[2], log.sweeps[2]
    photo = street.render_camera("front", image.time + late - street.camera_delay("front"))
    assert np.abs(image.load().astype(int) - photo.rgb).max() <= 1
    pose = street.ego.at(photo.time) @ street.cameras["front"].ego_from_sensor
    np.testing.assert_allclose(log.world_from_sensor(image)[:3, 3] + log.origin.position, pose[:3, 3], atol=1e-3)
    ours, theirs = sweep.load(), street.render_lidar("top", round(sweep.time + late, 3))
    assert len(ours.ranges) == len(theirs.ranges)
    np.testing.assert_allclose(ours.ranges, theirs.ranges, atol=1e-3)
