"""Opens a run's data for the commands that score its scene."""

from pathlib import Path

from splatad_ns.plugin.config_file import read_data_config
from splatad_ns.plugin.datamanager import SplatADDataManager
from splatad_ns.plugin.messages import RunError
from splatad_ns.scene.recording import Recording


def data_of(run: Path, recording: Recording, data: Path | None = None) -> SplatADDataManager:
    """Opens the data of a run, given its folder or a file in it. `data` is the dataset's place if that has moved."""
    path = run / "config.yml" if run.is_dir() else run.with_name("config.yml")
    if not path.is_file():
        raise RunError(f"Scoring needs the run's data, and there is no {path} that names it.")
    config = read_data_config(path)
    config.data, config.trained_on = data or config.data, recording
    manager = SplatADDataManager(config)
    manager.check(recording)
    return manager
