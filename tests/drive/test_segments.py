from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.log import LogError
from splatad_ns.drive.segments import advice, cut, weights_at
from splatad_ns.geometry import Trajectory, rigid


def straight(times, metres):
    return Trajectory(np.array(times, float), np.stack([rigid(translation=(x, 0, 0)) for x in metres]))


def test_segments_are_equal_in_distance_whatever_the_speed():
    ego = straight([0, 20, 40], [0, 200, 700])
    spans = cut(ego, (0, 40), 150, 0.2)
    starts, ends = ego.at(np.array(spans))[..., 0, 3].T
    assert len(spans) == 6 and (spans[0][0], spans[-1][1]) == (0, 40)
    assert ends - starts == pytest.approx([140] * 6, abs=0.5)
    assert ends[:-1] - starts[1:] == pytest.approx([28] * 5, abs=0.5)


@pytest.mark.parametrize(("metres", "count"), [(0, 1), (150, 1), (151, 2), (270, 2), (271, 3)])
def test_a_drive_gets_as_few_segments_as_hold_it(metres, count):
    assert len(cut(straight([0, 15], [0, metres]), (0, 15))) == count


def test_a_long_stop_is_cut_by_time():
    spans = cut(straight([0, 5, 125, 130], [0, 50, 50, 100]), (0, 130))
    assert len(spans) == 6 and max(end - start for start, end in spans) <= 30


@pytest.mark.parametrize(("length", "overlap"), [(0, 0.2), (np.nan, 0.2), (np.inf, 0.2), (100, 0), (100, 0.5)])
def test_impossible_segments_are_refused(length, overlap):
    with pytest.raises(LogError, match="overlap"):
        cut(straight([0, 9], [0, 90]), (0, 9), length, overlap)


def test_shares_add_up_and_change_smoothly_and_each_segment_shows_only_its_own_times():
    spans, times = cut(straight([0, 40], [0, 500]), (0, 40), 100, 1 / 3), np.arange(-1, 41, 0.01)
    shares = np.zeros((len(times), len(spans)))
    for row, time in enumerate(times):
        for number, share in weights_at(spans, time):
            shares[row, number] = share
            assert spans[number][0] <= np.clip(time, 0, 40) <= spans[number][1]
    shortest = min(earlier[1] - later[0] for earlier, later in pairwise(spans))
    assert shares.sum(axis=1) == pytest.approx(1) and np.abs(np.diff(shares, axis=0)).max() < 0.0101 / shortest


def test_a_log_that_is_too_long_is_told_the_command():
    assert advice(Demo(frames=200, cameras=0).read(), None) is None
    told = advice(Demo(frames=401, cameras=0).read(), Path("my drive.mcap"))
    assert "lasts 40 s" in told and told.endswith("splatad batch 'my drive.mcap' --output DIR")
