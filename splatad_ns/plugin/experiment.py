"""The config of a whole run: what is checked before it starts, where it is kept, and how it is read back."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, cast

import torch
import yaml
from nerfstudio.engine.trainer import TrainerConfig
from tyro.conf import Suppress

from splatad_ns.drive.log import DriveLog
from splatad_ns.formats.outputs import replacing
from splatad_ns.formats.settings import assign, flattened, take_assigned
from splatad_ns.kernels.devices import choose_device, cuda_obstacle
from splatad_ns.plugin import checkpoint
from splatad_ns.plugin.dataparsers import concrete
from splatad_ns.plugin.messages import RunError, argument, command, exit_on_error, reporting_errors, say, warn
from splatad_ns.plugin.pipeline import SplatADPipelineConfig, check_viewer
from splatad_ns.plugin.run_folder import check_ended, claimed
from splatad_ns.plugin.settings import FORMAT, check_limits, compare, flag_of, keep_older_values, migrate
from splatad_ns.plugin.trainer import SplatADTrainer
from splatad_ns.training.budget import SIZED, budget
from splatad_ns.training.presets import PresetName, follow_paper, preset

LOOPBACK = "127.0.0.1"
MODEL, DEVICE = "pipeline.model.", "--machine.device-type"
SIZES = {"steps": "max_num_iterations"} | {name: MODEL + name for name in SIZED}
"""The settings that follow the log, by their names in a preset."""


@dataclass
class SplatADTrainerConfig(TrainerConfig):
    """Train SplatAD on a drive."""

    _target: type = SplatADTrainer
    pipeline: SplatADPipelineConfig = field(default_factory=SplatADPipelineConfig)
    data: Path | None = None
    """The folder of a drive or of a dataset. Its layout is recognised. By default, the built-in drive."""
    max_num_iterations: int = 0
    """Steps in the whole run, each on one image or one sweep. Every schedule scales with this. A long log gets
    more than the default."""
    steps_per_eval_image: int = 500
    """Steps between scores of one held-out capture for each kind of sensor; 0 for none."""
    steps_per_eval_all_images: int = 0
    """Steps between scores of all held-out captures; 0 for none."""
    load_dir: Path | None = None
    """Resume the run in this folder. Repeat the flags that it began with."""
    sequence: str | None = field(default=None, kw_only=True)
    """Which sequence of --data, if it holds several."""

    method_name: Suppress[str | None] = None
    """Not a flag, since the other commands look the method up by it."""
    version: Suppress[int] = FORMAT.version
    """Of config.yml."""
    preset: Suppress[PresetName] = "default"
    """What the method's settings start from."""
    cpu_notice: Suppress[str | None] = None
    """Said first when training on a CPU."""
    saved_in: Suppress[Path | None] = None
    """The run's folder. Only a config that was read from a config.yml has it."""

    # `Training` has its own optimisers, so these do nothing and are not offered.
    optimizers: Suppress[dict[str, Any]] = field(default_factory=dict)
    gradient_accumulation_steps: Suppress[dict[str, int]] = field(default_factory=dict)
    steps_per_eval_batch: Suppress[int] = 0
    mixed_precision: Suppress[bool] = False
    use_grad_scaler: Suppress[bool] = False
    log_gradients: Suppress[bool] = False
    load_scheduler: Suppress[bool] = False
    prompt: Suppress[str | None] = None

    # These are no fields, so they are neither flags nor stored.
    named_by_clock = False
    """Whether the timestamp is the default one."""
    settled = False
    """Whether the recipe has been applied."""
    stored = False
    """Whether this was read from a config.yml."""
    given = frozenset[str]()
    """The dotted names of the settings that the user chose."""

    def set_timestamp(self) -> None:
        """Gives the run its timestamp. `ns-train --load-config` gets a new one, and so leaves the old run alone."""
        if self.saved_in is not None:
            self.saved_in, self.timestamp = None, "{timestamp}"
        self.named_by_clock = self.timestamp == "{timestamp}"
        super().set_timestamp()

    def set_experiment_name(self) -> None:
        """Names an unnamed experiment after the data's folder and its sequence."""
        if self.experiment_name is None:
            data = self.pipeline.datamanager.data or self.pipeline.datamanager.dataparser.data
            sequence = self.sequence or getattr(self.pipeline.datamanager.dataparser, "sequence", None)
            folder = data and (data.resolve().parent if data.is_file() else data.resolve()).name
            self.experiment_name = "-".join([folder or "demo", *re.findall(r"[\w-]+", sequence or "")])

    def get_base_dir(self) -> Path:
        """The run's folder, which for a stored config is where that was found."""
        return self.saved_in or super().get_base_dir()

    def print_to_terminal(self) -> None:
        """Prints nothing: hundreds of settings would bury the messages, and they are in config.yml."""

    @reporting_errors()
    def save_config(self) -> None:
        """Checks and completes the config. The trainer calls `write` once the data has proved usable, so a refused
        command leaves no folder behind and overwrites nothing."""
        if argument("--load-config") is not None:
            self._take_flags()
        self._check_machine()
        check_viewer(self.vis)
        if self.max_num_iterations < 1:
            raise RunError(f"--max-num-iterations is {self.max_num_iterations}. Give 1 or more.")
        self.follow_recipe()
        if self.machine.device_type == "cpu" and self.cpu_notice:
            say(self.cpu_notice, "bold yellow")

        # Stored paths must hold from any working directory.
        manager = self.pipeline.datamanager
        manager.dataparser = concrete(manager.dataparser, self.data or manager.data, self.sequence)
        self.data, manager.data, self.output_dir = manager.dataparser.data, None, self.output_dir.absolute()
        manager.plan = manager.plan and manager.plan.absolute()
        self.load_dir, self.load_checkpoint = (p and p.absolute() for p in (self.load_dir, self.load_checkpoint))

    @contextmanager
    def own_folder(self) -> Iterator[None]:
        """Inside, no other training can use the run's folder. A default timestamp that is taken gets a number."""
        if resumed := self.checkpoint_to_resume():
            check_ended(resumed)
        with claimed(self.get_base_dir(), or_another=self.named_by_clock) as folder:
            if self.named_by_clock:
                self.timestamp = folder.name
            kept = checkpoint.checkpoints(self.get_checkpoint_dir())
            if kept and not (resumed and resumed.resolve() == kept[-1].resolve()):
                raise RunError(f"{folder} already holds a run. Resume it with --load-dir, or give another --timestamp.")
            yield

    def write(self) -> None:
        """Writes config.yml in the run's folder."""
        take_assigned(self)  # which is no setting
        folder = self.get_base_dir()
        with replacing(folder / "config.yml") as draft:
            draft.write_text(yaml.dump(replace(self, saved_in=folder)), "utf8")

    def checkpoint_to_resume(self) -> Path | None:
        """The checkpoint to go on from, if any. --load-dir is a run's folder, or its folder of checkpoints."""
        if self.load_dir is None:
            return self.load_checkpoint
        inner = self.load_dir / self.relative_model_dir
        folder = inner if inner.is_dir() else self.load_dir
        return checkpoint.latest(folder) if self.load_step is None else folder / checkpoint.name_of(self.load_step)

    def follow_recipe(self) -> None:
        """Applies the model's recipe to all settings but the given ones, and checks their limits.

        A setting is given by its flag, by assigning to it, or by differing from the preset. A config that was stored,
        or has been through here, already holds what its recipe came to.
        """
        model, assigned = self.pipeline.model, take_assigned(self)
        usual = flattened(preset(self.preset), MODEL) | {"max_num_iterations": preset(self.preset).steps}
        changed = {path for path, value in flattened(self).items() if usual.get(path, value) != value}
        flagged = {path for path in flattened(self) if argument(flag_of(path)) is not None}
        self.given = self.given.union(assigned, flagged, () if self.settled else changed)
        if model.recipe == "paper" and (not self.settled or f"{MODEL}recipe" in assigned):
            follow_paper(model, [path.removeprefix(MODEL) for path in self.given | changed])
        self.settled = True
        take_assigned(self)
        check_limits(model.scene, f"{MODEL}scene")
        check_limits(model.training, f"{MODEL}training")

    def follow_log(self, log: DriveLog) -> None:
        """Sizes a new run for the training part of a log, but for the settings that were given. A stored config keeps
        its own sizes."""
        start = preset(self.preset)
        if self.pipeline.model.recipe == "paper":
            follow_paper(start)
        for name, size in ({} if self.stored else budget(log, start)).items():
            if SIZES[name] not in self.given:
                assign(self, SIZES[name], size)

    def flags(self) -> dict[str, str]:
        """The settings that decide the result, by their flags. The data's path and the cache's size do not."""
        settings = {"max_num_iterations": self.max_num_iterations, "machine.seed": self.machine.seed}
        settings |= flattened(self.pipeline, "pipeline.")
        idle = ("._target", ".data", ".plan", ".cache_gigabytes")
        return {flag_of(path): str(value) for path, value in settings.items() if not path.endswith(idle)}

    def follow(self, before: dict[str, str]) -> None:
        """Prepares to resume a run that had these `flags`. It keeps its sizes, unless they are given."""
        for path in set(SIZES.values()) - self.given:
            if flag_of(path) in before:
                assign(self, path, int(before[flag_of(path)]))
        keep_older_values(self, before, self.given)
        compare(before, self.flags())

    def _take_flags(self) -> None:
        """With --load-config, nerfstudio drops the rest of the command line."""
        words = (word.partition("=")[0].replace("_", "-") for word in sys.argv[1:])
        if others := [word for word in words if word.startswith("--") and word not in ("--load-config", DEVICE)]:
            raise RunError(f"--load-config repeats a run as it was, and takes only {DEVICE}. Leave out {others[0]}.")
        if given := argument(DEVICE):
            self.machine.device_type = cast(Literal["cpu", "cuda", "mps"], given)  # tyro has checked it

    def _check_machine(self) -> None:
        machine = self.machine
        if (machine.num_devices, machine.num_machines) != (1, 1):
            raise RunError("SplatAD trains on one device. Leave out --machine.num-devices and --machine.num-machines.")
        if machine.device_type == "mps":
            raise RunError("SplatAD has no kernels for mps. Give --machine.device-type cpu or cuda.")
        if not 0 <= machine.seed < 2**32:
            raise RunError(f"--machine.seed is {machine.seed}. Give 0 to {2**32 - 1}.")
        # nerfstudio's default is cuda too, and only that one may give way to the CPU.
        by_default = machine.device_type == "cuda" and not (argument(DEVICE) or argument("--load-config"))
        if choose_device(None if by_default else machine.device_type, warn).type == "cpu":
            machine.device_type = "cpu"

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.saved_in:
            with exit_on_error():
                migrate(self, state.get("version", 1), self.saved_in / "config.yml")
            self.version, self.settled, self.stored = FORMAT.version, True, True
        # A run that was moved or copied is where its config.yml is now, and nerfstudio does not pass that on.
        given = argument("--load-config")
        if self.saved_in and given and (Path(given).parent / self.relative_model_dir).is_dir():
            self.saved_in = Path(given).parent.absolute()

    def __setattr__(self, name: str, value: Any) -> None:
        """These assignments are the only hooks that the other commands offer between reading a config and using it."""
        if self.saved_in and name == "load_dir":
            # Left to itself, nerfstudio trips over stray files and shows a traceback for a damaged one.
            with reporting_errors():
                _check_scores_path()
                _check_gpu()
                self.load_step = checkpoint.load(checkpoint.latest(value))["step"]
        if self.saved_in and name == "viewer" and argument("--viewer.websocket-host") is None:
            value.websocket_host = LOOPBACK
        super().__setattr__(name, value)


def _check_gpu() -> None:
    """The commands that load a run take any GPU that PyTorch finds, even one that it has no code for."""
    if (obstacle := cuda_obstacle()) and torch.cuda.is_available():
        raise RunError(f"{obstacle.message} To do without a GPU, set CUDA_VISIBLE_DEVICES to nothing.")
    if obstacle and obstacle.has_gpu:
        warn(f"The CPU is used. {obstacle.message}")


def _check_scores_path() -> None:
    """`ns-eval` only asserts this."""
    given = argument("--output-path")
    if command() == "ns-eval" and given and Path(given).suffix != ".json":
        raise RunError(f"--output-path is {given}. Give a name that ends in .json.")
