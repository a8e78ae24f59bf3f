import re
import warnings
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import yaml
from bags import Recording
from own_rig import street

from splatad_ns.dataparsers.bag import Bag
from splatad_ns.geometry import Trajectory


@pytest.fixture(scope="session")
def truth():
    """With a global shutter, of which a bag cannot tell otherwise, and with poses at 50 Hz."""
    log = street()
    cameras = {camera: replace(camera, readout_time=0.0) for camera in log.cameras}
    images = tuple(replace(image, sensor=cameras[image.sensor]) for image in log.images)
    times = np.arange(log.span[0] - 0.1, log.span[1] + 0.11, 0.02)
    tracks = [
        replace(track, trajectory=Trajectory(times[::5], track.trajectory.at(times[::5]))) for track in log.tracks
    ]
    ego = Trajectory(times, log.ego.at(times))
    return replace(log, ego=ego, cameras=tuple(cameras.values()), images=images, tracks=tuple(tracks[:6]))


@pytest.fixture
def recording(truth):
    return Recording(truth)


@pytest.fixture
def read(tmp_path):
    """Writes a recording, with a rig file if one is given, and reads it. `read.notes` are then its warnings."""
    numbers = count()

    def read(recording, rig=None, suffix=".bag", **options):
        (folder := tmp_path / f"essai n°{next(numbers)} [é]").mkdir()
        read.path = recording.write(folder / f"drive{suffix}")
        if rig is not None:
            (read.path.parent / "rig.yaml").write_text(rig if isinstance(rig, str) else yaml.safe_dump(rig))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            log = Bag(read.path, **options).read()
        read.notes = " ".join(str(each.message) for each in caught if not re.search("body|shutter", str(each.message)))
        return log

    return read
