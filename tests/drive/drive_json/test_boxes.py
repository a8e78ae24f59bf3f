"""Boxes are dated by when the beam met them, however the log dates them, and are compared with the points."""

from dataclasses import replace

import numpy as np
import pytest
from hall import pose
from layouts.street import time_met
from own_rig import Rig, street

from splatad_ns.drive.check.summary import Check

LOG = street(frames=6, cameras=0, beams=32, columns=600)


def drawn(track, dating):
    """As a labelling tool stores it when each sweep is dated by its end."""
    for capture in LOG.sweeps:
        met, stamp = time_met(track, capture), capture.time + 0.05
        box = track.trajectory.at(stamp if dating == "object" else met)
        if dating == "raw_sweep":
            box = LOG.ego.at(stamp) @ np.linalg.inv(LOG.ego.at(met)) @ box
        yield {"time": stamp, "matrix": box.tolist()}


@pytest.mark.parametrize("dating", ["object", "sweep", "raw_sweep"])
def test_the_points_show_how_boxes_are_dated(tmp_path, dating):
    rig = Rig(tmp_path / "rig", LOG)
    rig.store_sweeps(
        lambda path, s, _: np.save(path, np.column_stack([s.points(), s.intensities, s.rings, s.times - 0.05])),
        ".npy",
        columns=["x", "y", "z", "intensity", "ring", "time"],
    )
    for sweep in rig.lidar["sweeps"]:
        sweep["time"] += 0.05
    for entry, track in zip(rig.json["tracks"], LOG.tracks, strict=True):
        entry["poses"] = list(drawn(track, dating))
    del rig.json["boxes_dated_by"]
    found = rig.read()
    assert ("boxes_dated_by", dating, "measured", False) in found.lidar_values["top"]
    errors = [
        np.linalg.norm((ours.trajectory.at(0.3) - theirs.trajectory.at(0.3))[:3, 3])
        for ours, theirs in zip(found.tracks, LOG.tracks, strict=True)
    ]
    assert np.median(errors) < 0.03


def shifted(track, *metres):
    return replace(
        track, trajectory=replace(track.trajectory, world_from_body=pose(metres) @ track.trajectory.world_from_body)
    )


def test_boxes_that_hold_no_points_get_a_warning():
    assert Check.of(LOG).findings == []
    (finding,) = Check.of(replace(LOG, tracks=tuple(shifted(track, 0, 0, 12) for track in LOG.tracks))).findings
    assert finding.kind == "empty_boxes" and "in the world" in finding.message


def test_one_box_around_nothing_is_named():
    ghost = replace(LOG.tracks[0], id="ghost", size=(1.5, 1.0, 1.2), trajectory=LOG.ego)
    (finding,) = Check.of(replace(LOG, tracks=(*LOG.tracks, shifted(ghost, 7, 0, 0.9)))).findings
    assert finding.message.startswith("The boxes of ghost hold no points")
