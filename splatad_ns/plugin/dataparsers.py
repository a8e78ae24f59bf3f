"""The `*-data` subcommands: one for each parser in our own entry-point group, and the default, `auto-data`.

The union is private to our methods. nerfstudio's group would replace its own `nuscenes-data` for every method.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import tyro

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.parser import Parser, parsers, recognise, with_sequence


@dataclass
class Auto:
    """Recognise the layout of --data. Without --data, the built-in drive."""

    data: Path | None = None
    """The folder of a drive or of a dataset, or a bag."""
    sequence: str | None = None
    """Which sequence, if there are several."""


def concrete(choice: Parser | Auto, data: Path | None, sequence: str | None = None) -> Parser:
    """The parser that will do the reading, with absolute paths. The arguments take the place of the choice's own."""
    data = data or choice.data
    if isinstance(choice, Auto):
        sequence = sequence or choice.sequence
        choice = recognise(data) if data else Demo()
    options = vars(choice) | {"data": data}
    paths = {name: value.absolute() for name, value in options.items() if isinstance(value, Path)}
    return with_sequence(replace(choice, **paths), sequence)


if TYPE_CHECKING:
    Dataparser = Parser | Auto
else:
    _choices = {f"{name}-data": parser() for name, parser in {"auto": Auto, **parsers()}.items()}
    _subcommands = tyro.extras.subcommand_type_from_defaults(_choices, prefix_names=False)
    Dataparser = tyro.conf.OmitSubcommandPrefixes[_subcommands]
