import re
from pathlib import Path

import pytest
import torch
import tyro
import yaml
from layouts import kitti_hall
from nerfstudio.configs.method_configs import AnnotatedBaseConfigUnion
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.dataparsers.kitti import Kitti
from splatad_ns.plugin.dataparsers import Auto, concrete
from splatad_ns.plugin.methods import splatad, splatad_small
from splatad_ns.scene.config import SceneConfig
from splatad_ns.scene.file import load_scene
from splatad_ns.training.presets import preset

ABLATIONS = {
    "scene.camera-rolling-shutter": False,
    "scene.camera-decoder": "mlp",
    "scene.antialiasing": False,
    "scene.sensor-embeddings": False,
    "training.optimize-velocities": False,
    "scene.lidar-rolling-shutter": False,
    "training.densification.strategy": "adaptive",
    "scene.lidar-range": "expected",
}


def stored_config(run):
    return yaml.load((run / "config.yml").read_text(), Loader=yaml.Loader)


def test_the_methods_take_the_presets():
    full, small = splatad.config, splatad_small.config
    assert (full.pipeline.model.scene, full.pipeline.model.training) == (
        preset("default").scene,
        preset("default").training,
    )
    assert small.pipeline.model.scene == preset("small").scene
    assert small.pipeline.model.training == preset("small").training
    assert (full.max_num_iterations, small.max_num_iterations) == (30_000, 2300)


@pytest.mark.parametrize(
    ("method", "given", "trained_on"),
    [
        (splatad_small, (1242, 375), (621, 187)),
        (splatad_small, (Demo.width, Demo.height), (Demo.width, Demo.height)),
        (splatad, (1242, 375), (1242, 375)),
    ],
)
def test_only_the_small_method_shrinks_and_only_large_images(method, given, trained_on, monkeypatch):
    config = method.config.pipeline.datamanager
    monkeypatch.setattr(config, "dataparser", Demo(width=given[0], height=given[1]))
    assert {(camera.width, camera.height) for camera in config.read().cameras} == {trained_on}


def test_without_data_the_built_in_drive_is_used():
    config = tyro.cli(AnnotatedBaseConfigUnion, args=["splatad-small"])
    assert config.pipeline.datamanager.dataparser == Auto()
    assert concrete(Auto(), config.data) == Demo()
    assert config.get_base_dir().parts[:3] == ("outputs", "demo", "splatad-small")


@pytest.mark.parametrize("way", [[], ["kitti-data"]])
def test_a_drive_is_recognised_named_and_stored_with_an_absolute_path(ns, tmp_path, monkeypatch, way):
    kitti_hall.write(tmp_path)
    monkeypatch.chdir(tmp_path)
    drive = Path("2011_09_26", kitti_hall.NAME)
    flags = ["--max-num-iterations", 1, "--timestamp", "run", "--pipeline.datamanager.sensors", "image_02"]
    ns("ns-train", "splatad-small", *flags, "--pipeline.model.training.seeding.far-points", 10, *way, "--data", drive)
    run = tmp_path / "outputs" / kitti_hall.NAME / "splatad-small/run"
    assert stored_config(run).pipeline.datamanager.dataparser == Kitti(tmp_path / drive)
    assert [(c.sensor, c.frame) for c in load_scene(run / "scene.safetensors").recording.captures] == [("image_02", 0)]


def test_every_ablation_is_a_documented_flag_that_reaches_the_run(ns, tmp_path):
    flags = {f"--pipeline.model.{name}": str(value) for name, value in ABLATIONS.items()}
    manual = (Path(__file__).parents[2] / "docs/training.md").read_text()
    assert all(f"`{flag} {value}`" in manual for flag, value in flags.items())
    assert not flags.items() & splatad.config.flags().items()

    run = ns.train(tmp_path, *(word for pair in flags.items() for word in pair), steps=6, method="splatad")
    state = torch.load(run / "nerfstudio_models/step-000000005.ckpt", weights_only=True)
    assert flags.items() <= state["settings"].items()
    assert "grad2d" in state["training"]["densification"]
    scene = load_scene(run / "scene.safetensors")
    assert scene.config == stored_config(run).pipeline.model.scene != SceneConfig()
    assert not scene.rig.capture_linear.any()


def test_schedules_end_with_the_run(trained):
    state = torch.load(trained / "nerfstudio_models/step-000000059.ckpt", weights_only=True)
    means = preset("small").training.rates.means
    rate = state["training"]["optimizers"]["means"]["param_groups"][0]["lr"]
    assert rate == pytest.approx(means.peak * means.decay, rel=0.2)


def test_tensorboard_gets_losses_scores_and_pictures_of_both_sensors(trained):
    events = EventAccumulator(str(trained)).Reload()
    assert [event.step for event in events.Scalars("Train Loss")] == [0, 10, 20, 30, 40, 50]
    for name in ("psnr", "depth_median_l2"):
        assert [event.step for event in events.Scalars(f"Eval Images Metrics/{name}")] == [25, 50]
        assert [event.step for event in events.Scalars(f"Eval Images Metrics Dict (all images)/{name}")] == [50]
    assert set(events.Tags()["images"]) == {"Eval Images/camera", "Eval Images/lidar"}


def test_a_stored_config_starts_a_new_run_and_leaves_the_old_one(ns, tmp_path):
    old = ns.train(tmp_path)
    before = {path: path.stat().st_mtime_ns for path in old.rglob("*")}
    ns("ns-train", "splatad-small", "--load-config", old / "config.yml")
    (new,) = set(old.parent.iterdir()) - {old}
    assert (new / "scene.safetensors").read_bytes() == (old / "scene.safetensors").read_bytes()
    assert {path: path.stat().st_mtime_ns for path in old.rglob("*")} == before
    assert "already holds a run" in ns.refusal(ns.train, tmp_path)


def test_names_in_messages_are_not_markup(ns, tmp_path, capsys):
    run = ns.train(tmp_path / "[bold] :smile: é")
    assert f"Saved the run in {run}\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--machine.num-devices 2", "one device"),
        ("--machine.num-machines 2", "one device"),
        ("--machine.device-type mps", "no kernels for mps"),
        ("--machine.seed -1", "--machine.seed is -1"),
        ("--max-num-iterations 0", "--max-num-iterations is 0"),
        ("--pipeline.model.training.densification.rounds 0", "densification.rounds is 0. It should be greater than or"),
        ("--pipeline.model.training.losses.ssim nan", "losses.ssim is nan"),
        ("--pipeline.model.training.rates.means.warm-up 500", "means.warm-up is 500.0. It should be less than"),
        ("--pipeline.model.scene.camera-decoder-width 0", "camera-decoder-width is 0"),
        ("--data missing", "missing does not exist"),
        ("--data .", "not in a known layout"),
        ("kitti-data --data .", "holds no KITTI drive"),
        ("--data . demo-data", "reads no files"),
        ("demo-data --frames 0", "--frames is 0"),
        ("--pipeline.datamanager.sensors rear demo-data", "no sensor named rear[.] Choose"),
        ("--pipeline.datamanager.hold-out-every 1", "2 or more"),
        ("--pipeline.datamanager.downscale-factor 0", "downscaled by 0"),
        ("--pipeline.datamanager.max-pixels -1", "max-pixels is -1"),
        ("--load-dir missing", "no checkpoint in .*missing"),
        ("--load-checkpoint missing", "missing is not a file"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_folder(ns, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    assert re.search(message, ns.refusal("ns-train", "splatad-small", *flags.split()))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("flag", ["--method-name", "--mixed-precision", "--pipeline.datamanager.cache-images"])
def test_stock_flags_that_would_break_a_run_or_do_nothing_are_not_offered(ns, capsys, flag):
    with pytest.raises(SystemExit):
        ns("ns-train", "splatad", "--help")
    text = capsys.readouterr().out
    assert "--max-num-iterations" in text and flag not in text
