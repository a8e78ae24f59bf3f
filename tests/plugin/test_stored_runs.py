"""What a run's folder holds, and how it is read back."""

import re
from pathlib import Path

import pytest
import torch
import yaml
from run_folders import assert_same_scene

from splatad_ns.plugin import checkpoint, trainer
from splatad_ns.scene.file import load_scene
from splatad_ns.training.optimizers import Optimizers
from splatad_ns.training.training import Training

LAST = "nerfstudio_models/step-000000059.ckpt"


def rewrite(path, change):
    state = torch.load(path, weights_only=True)
    change(state)
    torch.save(state, path)


def test_the_scene_file_is_the_last_checkpoints_scene(trained):
    state = torch.load(trained / LAST, weights_only=True)
    assert state["splatad_checkpoint"] == checkpoint.FORMAT.version
    scene = load_scene(trained / "scene.safetensors").state_dict()
    torch.testing.assert_close(scene, {name: state["pipeline"]["tensors"][name] for name in scene}, rtol=0, atol=0)


def test_the_class_names_in_config_yml_do_not_change(trained):
    names = set(re.findall(r"!!python/\w+:(splatad_ns\.plugin[\w.]+)", (trained / "config.yml").read_text()))
    assert {name.removeprefix("splatad_ns.plugin.") for name in names} == {
        *("experiment.SplatADTrainerConfig", "trainer.SplatADTrainer"),
        *("pipeline.SplatADPipelineConfig", "pipeline.SplatADPipeline"),
        *("datamanager.SplatADDataManagerConfig", "datamanager.SplatADDataManager"),
        *("model.SplatADModelConfig", "model.SplatADModel"),
    }


def test_a_config_holds_its_version_and_its_settings_alone(trained):
    text = (trained / "config.yml").read_text()
    assert "\nversion: 3\n" in text and "\npreset: small\n" in text
    assert not re.search("_assigned|given:|settled: (true|false)|named_by_clock", text)


def test_a_config_of_a_newer_version_is_refused(ns, run):
    config = run / "config.yml"
    config.write_text(config.read_text().replace("\nversion: 3\n", "\nversion: 99\n"))
    assert "config format version 99" in ns.refusal(ns.score, run)


def test_a_moved_run_with_stray_files_is_scored_where_it_is_without_seeding(ns, run, monkeypatch):
    monkeypatch.delattr(trainer, "seed_surveyed")
    for name in (".DS_Store", ".step-000000080.ckpt.part", "step-best.ckpt"):
        (run / "nerfstudio_models" / name).write_text("stray")
    last = ns.score(run)
    assert last["checkpoint"] == str(run / LAST)

    for step in (40, 59):
        (run / "nerfstudio_models" / checkpoint.name_of(step)).unlink()
    assert ns.score(run)["results"]["psnr"] < last["results"]["psnr"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: rewrite(path, lambda state: state.update(splatad_checkpoint=99)), "format version 99"),
        (lambda path: rewrite(path, lambda state: state.pop("splatad_checkpoint")), "not a SplatAD checkpoint"),
        (lambda path: rewrite(path, lambda state: state.update(extra=Path())), "more than tensors"),
        (lambda path: rewrite(path, lambda state: state["pipeline"]["tensors"].pop("embeddings")), "damaged scene"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "is damaged"),
        (lambda path: path.write_bytes(b""), "is damaged"),
    ],
)
def test_an_unusable_checkpoint_is_refused_by_name(ns, run, tmp_path, spoil, message):
    spoil(run / LAST)
    resuming = ns.training(tmp_path, "--load-dir", run, steps=70)
    for refusal in (ns.refusal(ns.score, run), ns.refusal("ns-train", *resuming)):
        assert message in refusal and "step-000000059.ckpt" in refusal


def test_scoring_refuses_data_that_has_changed_since_training(ns, run):
    config = run / "config.yml"
    config.write_text(config.read_text().replace("frames: 4", "frames: 6"))
    assert "trained on 6 captures of demo-0, and the data holds other ones: 9" in ns.refusal(ns.score, run)


def test_a_lidar_alone_with_nothing_held_out_is_scored_on_what_it_has(ns, tmp_path, capsys):
    run = ns.train(tmp_path, "--pipeline.datamanager.hold-out-every", 0, drive=[*ns.drive, "--cameras", 0])
    results = ns.score(run)["results"]
    assert "chamfer_distance" in results and "psnr" not in results
    said = capsys.readouterr().out
    assert "training captures are scored" in said and "no images to score" in said
    rendering = ["dataset", "--load-config", run / "config.yml", "--output-path", tmp_path / "renders"]
    assert "Use splatad render" in ns.refusal("ns-render", *rendering)


def test_a_run_from_a_gpu_is_scored_and_resumed_on_a_cpu(ns, trained, run, tmp_path, monkeypatch):
    """A GPU's checkpoint differs only in the device that is written beside each tensor."""
    (run / LAST).unlink()
    last, config = run / "nerfstudio_models" / checkpoint.name_of(40), run / "config.yml"
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda _: "cuda:7")
        rewrite(last, lambda _: None)
    with pytest.raises(RuntimeError, match="CUDA device"):
        torch.load(last, weights_only=True)
    before, after = config.read_text().split("device_type: cpu")
    config.write_text(f"{before}device_type: cuda{after}")
    assert ns.score(run)["results"]["psnr"] > 15
    assert_same_scene(ns.train(tmp_path, "--load-dir", run, steps=60), trained)


@pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_run_from_a_cpu_resumes_with_all_its_state_on_another_device(trained, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    config = yaml.load((trained / "config.yml").read_text(), Loader=yaml.Loader)
    log, _ = config.pipeline.datamanager.setup().parts
    training = Training(load_scene(trained / "scene.safetensors"), log, config.pipeline.model.training, 60)
    for term in training.terms:
        term.to(device)
    training.optimizers = Optimizers(training.scene.to(device), training.terms, training.config)
    training.load_state_dict(checkpoint.load(trained / LAST)["training"])
    states = [state for optimizer in training.optimizers.by_name.values() for state in optimizer.state.values()]
    assert {value.device.type for state in states for value in state.values()} == {device}
