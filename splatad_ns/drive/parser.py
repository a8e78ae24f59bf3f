"""What a dataset's parser is, and how the installed ones are found."""

import warnings
from dataclasses import Field, replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, ClassVar, Protocol

from splatad_ns.drive.log import DriveLog, LogError

ENTRY_POINT_GROUP = "splatad_ns.dataparsers"


class Parser(Protocol):
    """A dataclass of options that translates one dataset's files into a `DriveLog`.

    It is not frozen, every field has a default, and each field's docstring is its help text.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    data: Path | None

    def read(self) -> DriveLog:
        """The log at `data`, or a `LogError`."""
        ...

    @staticmethod
    def recognises(path: Path) -> bool:
        """Whether `path` is laid out like this dataset. It looks at names only."""
        ...


def parsers() -> dict[str, type[Parser]]:
    """The installed parsers by name. One that cannot be imported is reported and does not stop the others."""
    found = {}
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        try:
            found[entry.name] = entry.load()
        except (ImportError, AttributeError) as error:
            warnings.warn(f"The parser '{entry.name}' ({entry.value}) cannot be loaded: {error}", stacklevel=2)
    return found


def recognise(path: Path, sequence: str | None = None) -> Parser:
    """The parser for whatever lies at `path`, with `data` and `sequence` set and other options at their defaults."""
    if not path.exists():
        raise LogError(f"{path} does not exist. Give the folder of a drive or of a dataset.")
    known = parsers()
    matches = [name for name, parser_type in known.items() if parser_type.recognises(path)]
    # A log that was exported into a dataset's folder does not hide that dataset.
    if len(matches) > 1 and "drive" in matches:
        matches = ["drive"] if (path / "drive.json").is_file() else [name for name in matches if name != "drive"]
    if len(matches) > 1:
        raise LogError(f"{path} holds several datasets ({', '.join(matches)}). Give the folder of one.")
    if matches:
        return with_sequence(replace(known[matches[0]](), data=path), sequence)
    raise LogError(
        f"{path} is not in a known layout (parsers: {', '.join(known)}). "
        "Give the folder of a drive or of a dataset, with its files named as they were published."
    )


def with_options(parser: Parser, **options: Any) -> Parser:
    """The parser with those of a command's options that were given. Raises `LogError` for one that it does not have."""
    given = {name: value for name, value in options.items() if value is not None}
    if foreign := [name for name in given if name not in parser.__dataclass_fields__]:
        flag = foreign[0].replace("_", "-")
        raise LogError(f"The parser {type(parser).__name__} has no option --{flag}. Leave it out.")
    return replace(parser, **given)


def with_sequence(parser: Parser, sequence: str | None) -> Parser:
    """The parser, set to read that sequence if one is given. Raises `LogError` if it has no sequences."""
    if sequence is None:
        return parser
    if "sequence" not in parser.__dataclass_fields__:
        raise LogError(f"The parser {type(parser).__name__} has no sequences to choose from. Leave out --sequence.")
    return replace(parser, sequence=sequence)
