"""Which changes on disk make a finished step out of date."""

import json
import os

import pytest
import yaml

from splatad_ns.dataparsers.pandaset import PandaSet

FILES = [
    *(f"panda/{sequence}/lidar/00.pkl.gz" for sequence in ("001", "002")),
    *("panda/.DS_Store", "panda/batch.log", "panda/outputs/check/001.json", "elsewhere/0.jpg"),
    *("kitti/calib_cam_to_cam.txt", "kitti/drive/oxts/0.txt", "kitti/other/oxts/0.txt"),
    *("rig/front/0.PNG", "rig/notes.txt", "cloud.bin"),
    *("edits/rays.csv", "edits/hill.safetensors", "donor/scene.safetensors", "donor/scores.json", "dino/config.json"),
]
PANDA = {"logs": [{"name": "a", "data": "panda", "sequence": "001"}]}
KITTI, RIG = ({"logs": [{"name": "a", "data": data}]} for data in ("kitti/drive", "rig"))
RUN, EDITS = {"logs": [{"name": "a", "run": "donor"}]}, {"render": "--scenario=edits/s.yaml"}
TRAINED = {"train", "evaluate"}


@pytest.fixture
def files(tmp_path):
    for path in (tmp_path / name for name in FILES):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("old")
        os.utime(path, (1e9, 1e9))
    (tmp_path / "panda/001/camera").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "panda/001/loop").symlink_to(tmp_path / "panda")
    listed = [{"file": name} for name in ("front\\0.png", "front/1.png", "../cloud.bin")]
    (tmp_path / "rig/drive.json").write_text(json.dumps({"cameras": [{"images": listed}]}))
    scenario = "lidars: [{rays: rays.csv}]\nterrain: hill.safetensors\nactors: &a [{scene: ../donor}]\nagain: *a"
    (tmp_path / "edits/s.yaml").write_text(scenario)
    parser = PandaSet(tmp_path / "panda", "001")
    config = {"data": parser.data, "pipeline": {"datamanager": {"dataparser": parser}}}
    (tmp_path / "donor/config.yml").write_text(yaml.dump(config))
    return tmp_path


@pytest.mark.parametrize(
    ("batch", "changed", "stale"),
    [
        *((PANDA, name, TRAINED) for name in ("panda/001/lidar/00.pkl.gz", "panda/001/lidar/01.gz", "elsewhere/0.jpg")),
        *((PANDA, f"panda/{name}", set()) for name in ("002/lidar/00.pkl.gz", ".DS_Store", "batch.log")),
        (PANDA, "panda/outputs/check/001.json", set()),
        (KITTI, "kitti/calib_cam_to_cam.txt", TRAINED),
        (KITTI, "kitti/other/oxts/0.txt", set()),
        *((RIG, name, TRAINED) for name in ("rig/drive.json", "rig/front/0.PNG", "rig/front/1.png", "cloud.bin")),
        (RIG, "rig/notes.txt", set()),
        (RUN, "panda/001/lidar/00.pkl.gz", {"evaluate"}),
        (RUN, "panda/002/lidar/00.pkl.gz", set()),
        *(
            (EDITS, name, {"render"})
            for name in ("edits/rays.csv", "edits/hill.safetensors", "donor/scene.safetensors")
        ),
        (EDITS, "donor/scores.json", set()),
        ({"evaluate": "--features dino"}, "dino/config.json", {"evaluate"}),
    ],
)
def test_a_change_outdates_the_steps_that_read_the_file_and_no_others(jobs_of, files, batch, changed, stale):
    (before,) = jobs_of(**batch)
    (files / changed).write_text("new")
    (after,) = jobs_of(**batch)
    assert {old.name for old, new in zip(before.steps, after.steps, strict=True) if old.digests != new.digests} == stale
