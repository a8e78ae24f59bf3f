"""Opens a run's data for the commands that score its scene."""

from pathlib import Path

import yaml

from splatad_ns.plugin.datamanager import SplatADDataManager
from splatad_ns.plugin.experiment import SplatADTrainerConfig
from splatad_ns.plugin.messages import RunError
from splatad_ns.scene.recording import Recording


def data_of(run: Path, recording: Recording) -> SplatADDataManager:
    """`run` is its folder or a file in it. Reading config.yml can run code, as in nerfstudio's own commands."""
    path = run / "config.yml" if run.is_dir() else run.with_name("config.yml")
    if not path.is_file():
        raise RunError(f"Scoring needs the run's data, and there is no {path} that names it.")
    try:
        config = yaml.load(path.read_bytes(), yaml.Loader)
    except yaml.YAMLError as error:
        raise RunError(f"{path} is damaged: {str(error).splitlines()[0]}. Copy it again.") from error
    if not isinstance(config, SplatADTrainerConfig):
        raise RunError(f"{path} is not of a SplatAD run. Give one that splatad or splatad-small wrote.")
    data = config.pipeline.datamanager.setup()
    data.check(recording)
    return data
