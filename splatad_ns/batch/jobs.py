"""Spells a batch out: a job for each variant, log and seed, and a command for each of its steps."""

import functools
import hashlib
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from importlib import metadata
from itertools import pairwise, product
from pathlib import Path

from splatad_ns.batch.inputs import SCENE_FILE, Input, digest
from splatad_ns.batch.schema import Batch, Log, Variant
from splatad_ns.errors import BatchError

PRODUCTS = {"train": SCENE_FILE, "evaluate": "evaluation/evaluation.json", "render": "render/drive.json"}
"""For each step, a file in the job's folder without which it is not finished."""
BAG_PRODUCT = "render/metadata.yaml"
CELL_SCENARIO = "scenario.yaml"


@dataclass(frozen=True)
class Step:
    name: str
    command: tuple[str, ...]
    settings: tuple[str, ...]
    """What decides its result, besides files. The job's folder is not among them, so a batch's output can be moved."""
    inputs: tuple[Input, ...] = ()
    digests: tuple[tuple[str, str], ...] = ()
    """Each input's path and digest, once `with_digests` has taken them."""

    @property
    def product(self) -> str:
        """As in `PRODUCTS`, unless it renders a ROS bag."""
        is_bag = self.name == "render" and dict(pairwise(_words(list(self.command)))).get("--format") == "mcap"
        return BAG_PRODUCT if is_bag else PRODUCTS[self.name]

    def line(self, device: str | None, *flags: str) -> tuple[str, ...]:
        """The command, on this device if one is given. A run can go on with another, so that is no setting."""
        on_device = [f"{'--machine.device-type' if self.name == 'train' else '--device'}={device}"] if device else []
        return (*self.command[:2], *flags, *on_device, *self.command[2:])


@dataclass(frozen=True)
class CellOf:
    """What a job has that renders one cell of a grid."""

    parent: Path
    """The folder of the job that must finish first."""
    name: str
    values: tuple[tuple[str, float], ...]
    scenario: str
    """As YAML."""


@dataclass(frozen=True)
class Job:
    variant: str
    log: str
    seed: int | None
    """None for a run that was trained elsewhere."""
    folder: Path
    home: Path
    """Where the commands start, so that the paths in their flags count from there."""
    output: Path
    steps: tuple[Step, ...]
    cell: CellOf | None = None
    handed: tuple[tuple[str, bytes], ...] = field(default=(), compare=False, repr=False)
    """Its commands get each of these in a private temporary file, which the variable of that name points to."""

    @property
    def title(self) -> str:
        seed, cell = "" if self.seed is None else f", seed {self.seed}", f", {self.cell.name}" if self.cell else ""
        return f"{self.variant}, {self.log}{seed}{cell}"


def plan(batch: Batch, home: Path, output: Path) -> list[Job]:
    """A batch's jobs, seed by seed, so that one that is cut short has whole tables first."""
    home, output = home.resolve(), output.resolve()
    each = product(batch.seeds, batch.variants, batch.logs)
    return [_job(batch, variant, log, seed, home, output) for seed, variant, log in each]


def with_digests(jobs: Sequence[Job], ignored: Collection[Path]) -> list[Job]:
    """The jobs with a digest of each input. Each file is looked at once, and those in `ignored` are not."""
    digest_of = functools.cache(functools.partial(digest, ignored={path.resolve() for path in ignored}))

    def digested(step: Step) -> Step:
        return replace(step, digests=tuple((str(source.path), digest_of(source)) for source in step.inputs))

    return [replace(job, steps=tuple(map(digested, job.steps))) for job in jobs]


def folder_name(name: str) -> str:
    """Escapes a name so that it is one folder, which no other name shares."""
    return re.sub(r"^[-. ]|[. ]$|[^\w. -]", lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode()), name)


def scenario_flags(flags: Sequence[str]) -> list[str]:
    """The value of each --scenario."""
    return [value for flag, value in pairwise(_words(flags)) if flag == "--scenario"]


def _job(batch: Batch, variant: Variant, log: Log, seed: int, home: Path, output: Path) -> Job:
    flags = {step: [word for level in (batch, log, variant) for word in getattr(level, step)] for step in PRODUCTS}
    folder = output / "runs" / folder_name(variant.name) / folder_name(log.name)
    version, steps = f"splatad-ns {metadata.version('splatad-ns')}", []
    if log.run:
        run = _path(home, log.run)
        source: tuple[str, ...] = (version, str(run), _stamp(run))
        reads = [Input(run, "data of a run")]
    else:
        method, data = variant.method or batch.method, [f"--data={_path(home, log.data)}"] if log.data else []
        data += [f"--sequence={log.sequence}"] if log.sequence else []
        # A flag with one value comes last, or a list of values would swallow the parser's name.
        given = (*flags["train"], *data, f"--machine.seed={seed}", *log.parser)
        place = (f"--output-dir={folder.parent}", f"--experiment-name={folder.name}", f"--timestamp=seed-{seed}")
        source = (version, method, *given)
        reads = [Input(_path(home, log.data), "data", log.sequence)] if log.data else []
        reads += named_files(home, [*flags["train"], *log.parser[1:]])
        steps.append(Step("train", ("ns-train", method, *place, *given), source, tuple(reads)))
        folder = run = folder / method / f"seed-{seed}"

    wanted = batch.steps or (("evaluate", "render") if flags["render"] else ("evaluate",))
    for step in ("evaluate", "render"):
        if step in wanted:
            command = ("splatad", step, str(run), f"--output={(folder / PRODUCTS[step]).parent}", *flags[step])
            settings = (*source, step, *flags[step], *_scenarios(home, flags[step]))
            inputs = (*(reads if step == "evaluate" else ()), *named_files(home, flags[step]))  # a render needs no data
            steps.append(Step(step, command, settings, inputs))
    return Job(variant.name, log.name, None if log.run else seed, folder, home, output, tuple(steps))


def _path(home: Path, text: str) -> Path:
    return Path(os.path.realpath(home / os.path.expanduser(text)))


def _stamp(run: Path) -> str:
    """Changes when the run is trained further."""
    scene = run / SCENE_FILE if run.is_dir() else run.with_name(SCENE_FILE) if run.suffix == ".yml" else run
    return f"{scene.stat().st_size} bytes at {int(scene.stat().st_mtime)}" if scene.is_file() else "no scene"


def _words(flags: Sequence[str]) -> list[str]:
    return [part for word in flags for part in (word.split("=", 1) if word.startswith("--") else [word])]


def named_files(home: Path, flags: list[str]) -> list[Input]:
    """Every value that is the name of a file or a folder, other than one that holds the batch file."""
    paths = dict.fromkeys(home / os.path.expanduser(word) for word in _words(flags) if not word.startswith("--"))
    found = [path for path in paths if os.path.exists(path) and not home.is_relative_to(path.resolve())]
    return [Input(path, "argument") for path in found]


def _scenarios(home: Path, flags: list[str]) -> list[str]:
    """The digest of each scenario file that the flags name."""
    paths = [home / value for value in scenario_flags(flags)]
    if missing := [path for path in paths if not path.is_file()]:
        raise BatchError(f"The scenario {missing[0]} is not a file. Paths count from the batch file's folder.")
    return [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]
