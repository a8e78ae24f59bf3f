"""A batch file: what it may hold, and how it is read. docs/batch.md describes it for users."""

import shlex
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator

from splatad_ns.batch import paper, schema
from splatad_ns.drive.drive_json.schema import Entry
from splatad_ns.errors import BatchError
from splatad_ns.formats.validation import explain
from splatad_ns.formats.versions import Format
from splatad_ns.formats.yaml_file import NULLS, YamlFormat

FORMAT_VERSION = 1
MAX_NAME_BYTES = 80
"""Even with every byte escaped, a name then fits a folder's 255."""

OWN_FLAGS = (
    *("--data", "--sequence", "--pipeline.datamanager.data", "--machine.seed", "--machine.device-type", "--device"),
    *("--output", "--output-dir", "--experiment-name", "--timestamp", "--relative-model-dir"),
    *("--load-dir", "--load-config", "--load-checkpoint", "--load-step", "--help", "-h"),
)
MAX_BYTES = 2**20


def _text(text: str) -> str:
    if "\0" in text:
        raise ValueError("it holds a null character")
    return text


def _short(name: str) -> str:
    if len(name.encode()) > MAX_NAME_BYTES:
        raise ValueError(f"a name may have {MAX_NAME_BYTES} bytes")
    return name


def _words(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


def _not_own(words: list[str]) -> list[str]:
    for word in words:
        if (flag := word.partition("=")[0].replace("_", "-")) in OWN_FLAGS:
            raise ValueError(f"the batch decides {flag} for each job, so leave it out here")
    return words


def _once(values: Iterable[Any], what: str) -> None:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"{what} {repeated[0]} is given twice")


Text = Annotated[str, Field(min_length=1), AfterValidator(_text)]
Name = Annotated[Text, AfterValidator(_short)]
Flags = Annotated[list[Text], BeforeValidator(_words), AfterValidator(_not_own)]
Method = Literal["splatad", "splatad-small"]


class Commands(Entry):
    """Flags for each command. A job takes the batch's, then its log's, then its variant's."""

    train: Flags = Field(default_factory=list)
    evaluate: Flags = Field(default_factory=list)
    render: Flags = Field(default_factory=list)


class Log(Commands):
    name: Name
    data: Text | None = None
    sequence: Text | None = None
    parser: Flags = Field(default_factory=list)
    """A `*-data` subcommand with its options."""
    run: Text | None = None
    """A finished run, in place of data to train on."""
    dataset: Name | None = None
    """Logs with the same one share a row."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.run and (self.data or self.sequence or self.parser or self.train):
            raise ValueError("a run is trained already, so leave out data, sequence, parser and train")
        if not (self.run or self.data or self.parser):
            raise ValueError("give data or run, or parser: demo-data for the built-in drive")
        if self.parser and not self.parser[0].endswith("-data"):
            raise ValueError("parser must begin with a parser's name, such as pandaset-data")
        return self


class Variant(Commands):
    name: Name
    method: Method | None = None
    paper: str | None = None
    """The row of the paper's ablations to show beside it."""

    @model_validator(mode="after")
    def _is_in_the_paper(self) -> Self:
        if self.paper is not None and self.paper not in paper.ABLATIONS:
            raise ValueError(f"the paper has no row '{self.paper}'. Its rows: {', '.join(paper.ABLATIONS)}")
        return self


class Batch(Commands):
    version: Annotated[int, Field(ge=1, le=FORMAT_VERSION)] = FORMAT_VERSION
    method: Method = "splatad"
    steps: Annotated[list[Literal["train", "evaluate", "render"]], Field(min_length=1)] | None = None
    """By default a job trains and evaluates, and renders if it has flags for that."""
    seeds: Annotated[list[Annotated[int, Field(ge=0, lt=2**32)]], Field(min_length=1)] = Field(default=[0])
    logs: Annotated[list[Log], Field(min_length=1)]
    variants: Annotated[list[Variant], Field(min_length=1)] = Field(default=[Variant(name="default")])

    @model_validator(mode="after")
    def _jobs_differ(self) -> Self:
        _once(self.seeds, "the seed")
        # Some file systems ignore case.
        _once((log.name.casefold() for log in self.logs), "the log")
        _once((variant.name.casefold() for variant in self.variants), "the variant")
        trains = self.train or len(self.seeds) > 1 or any(each.train or each.method for each in self.variants)
        if trains and (runs := [log.name for log in self.logs if log.run]):
            raise ValueError(f"{runs[0]} is trained already, so seeds and training flags cannot apply. Give its data")
        return self


def read(path: Path) -> dict[str, Any]:
    """A batch file's keys and values, all as text and not yet validated."""
    content = YamlFormat(Format("batch", FORMAT_VERSION, BatchError), MAX_BYTES, _is_null).read(path)
    if not isinstance(content, dict):
        raise BatchError(f"{path} should be keys with values, and logs among them.")
    return content


def validate(content: dict[str, Any], source: str) -> Batch:
    """The batch that `content` describes. A fault raises `BatchError`, which names `source` and the key."""
    try:
        return Batch.model_validate(content)
    except ValidationError as error:
        raise BatchError(f"{source}: {explain(error, schema, 'keys with values')}") from error


def _is_null(key: str, word: str) -> bool:
    """A variant may be named null, and data may lie in ~."""
    return word in NULLS and key != "name" and (key, word) != ("data", "~")
