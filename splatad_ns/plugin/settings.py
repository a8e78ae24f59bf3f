"""A run's settings across time: the versions of config.yml, and what a resumed run may change."""

import copy
from collections.abc import Collection
from dataclasses import asdict
from typing import Any

from pydantic import TypeAdapter, ValidationError

from splatad_ns.formats.settings import assign, flattened
from splatad_ns.formats.versions import Format
from splatad_ns.plugin.messages import RunError, note
from splatad_ns.training.config import Rate

FIXED = ("--pipeline.datamanager.", "--pipeline.model.scene.", "--pipeline.model.training.densification.strategy")
"""What a stored scene and its optimisers' state are built on."""

BEFORE_VERSION_2: dict[str, Any] = {
    "sequence": None,
    "pipeline.datamanager.count_lost_frames": False,
    "pipeline.datamanager.paper_split": False,
    "pipeline.datamanager.validation": False,
    "pipeline.datamanager.hold_out_rings": False,
    "pipeline.model.recipe": "ours",
    "pipeline.model.scene.half_precision": False,
    "pipeline.model.scene.deformation": False,
    "pipeline.model.scene.lidar_opacity": False,
    "pipeline.model.scene.exposure_drift": False,
    "pipeline.model.scene.flat_field": False,
    "pipeline.model.scene.skip_steep": False,
    "pipeline.model.scene.glare": False,
    "pipeline.model.scene.sky_map": False,
    "pipeline.model.training.find_movers": False,
    "pipeline.model.training.keep_in_boxes": False,
    "pipeline.model.training.thin_standing": False,
    "pipeline.model.training.far_rates": False,
    "pipeline.model.training.sweep_share": 0.0,
    "pipeline.model.training.side_sweeps": 0.0,
    "pipeline.model.training.losses.rms_share": 0.0,
    "pipeline.model.training.seeding.ground_points": 0,
    "pipeline.model.training.cache_gigabytes": 4.0,
    "pipeline.model.training.seeding.carve": False,
    "pipeline.model.training.seeding.shadows": False,
    "pipeline.model.training.seeding.random_colours": True,
    "pipeline.model.training.seeding.informed_features": False,
    "pipeline.model.training.losses.sky": 0.0,
    "pipeline.model.training.losses.exposure": 0.0,
    "pipeline.model.training.losses.flat_field": 0.1,
    "pipeline.model.training.losses.glare": 0.05,
    "pipeline.model.training.losses.normals": 0.0,
    "pipeline.model.training.losses.planes": 0.0,
    "pipeline.model.training.losses.deformation": 0.3,
    "pipeline.model.training.losses.clipped_pixels": False,
    "pipeline.model.training.rates.lidar_biases": Rate(5e-2, decay=0.3),
    "pipeline.model.training.rates.deformation": Rate(1e-2, decay=0.1, warm_up=1 / 12),
    "pipeline.model.training.rates.exposure": Rate(2e-2, decay=0.1, warm_up=0.05),
    "pipeline.model.training.rates.flat_field": Rate(0.01, decay=0.1),
    "pipeline.model.training.rates.glare": Rate(0.02, decay=0.1),
    "pipeline.model.training.rates.sky": Rate(5e-3, decay=0.2),
}
"""The settings that a config.yml of version 1 may lack, with the values that such a run had in effect."""


def _from_version_1(settings: dict[str, Any]) -> None:
    stored = {path.rpartition(".")[0] for path in settings} | settings.keys()
    settings |= {path: copy.copy(value) for path, value in BEFORE_VERSION_2.items() if path not in stored}
    settings["preset"] = "small" if settings.get("method_name") == "splatad-small" else "default"


def _from_version_2(settings: dict[str, Any]) -> None:
    for name in ("plan", "segment"):
        settings.setdefault(f"pipeline.datamanager.{name}", None)


FORMAT = Format("config", 3, RunError, {1: _from_version_1, 2: _from_version_2})
"""Its migrations change the settings by their dotted names. A file without a version has version 1."""


def migrate(config: Any, version: int, source: object, prefix: str = "") -> None:
    """Gives a stored config, or the part of one under `prefix`, the settings that its version lacked."""
    stored = flattened(config, prefix)
    FORMAT.upgrade(source, version, settings := dict(stored))
    for path, value in settings.items():
        if path.startswith(prefix) and path not in stored:
            assign(config, path.removeprefix(prefix), value)


def flag_of(path: str) -> str:
    """The flag of the setting with this dotted name."""
    return "--" + path.replace("_", "-")


def check_limits(config: Any, prefix: str) -> None:
    """Refuses the first setting that is outside the limits on its field. `prefix` is the config's dotted name."""
    try:
        TypeAdapter(type(config)).validate_python(asdict(config))
    except ValidationError as failure:
        error = failure.errors()[0]
        flag = flag_of(".".join([prefix, *map(str, error["loc"])]))
        raise RunError(f"{flag} is {error['input']}. {error['msg'].replace('Input', 'It', 1)}.") from failure


def keep_older_values(config: Any, before: dict[str, str], given: Collection[str]) -> None:
    """A run that began as runs did before a setting existed goes on so, whatever the presets say now, unless that
    setting is `given`. The run's flags `before` gain those that they lack."""
    for path, value in BEFORE_VERSION_2.items():
        began_so = isinstance(value, int | float) and before.setdefault(flag_of(path), str(value)) == str(value)
        if began_so and path not in given:
            assign(config, path, value)


def compare(before: dict[str, str], now: dict[str, str]) -> None:
    """Refuses the changes that a resumed run cannot follow, and reports the others."""
    changes = {
        flag: f"{flag.replace('pipeline.datamanager.dataparser.', '')} was {before[flag]} and is now {value}"
        for flag, value in now.items()
        if before.get(flag, value) != value
    }
    if refused := [change for flag, change in changes.items() if flag.startswith(FIXED)]:
        raise RunError(f"The run cannot be resumed: {'; '.join(refused)}. Repeat the flags that it began with.")
    for change in changes.values():
        note(f"{change}, so the run will differ from an unbroken one.")
