"""Picks the verb, and ends with one line when the input is bad."""

import tyro

from splatad_ns.cli.bench import bench
from splatad_ns.cli.check import check
from splatad_ns.cli.doctor import doctor
from splatad_ns.cli.terminal import CommandError, printable
from splatad_ns.drive.log import LogError


def main() -> None:
    try:
        tyro.extras.subcommand_cli_from_dict({"check": check, "bench": bench, "doctor": doctor}, prog="splatad")
    except (CommandError, LogError, OSError) as error:
        raise SystemExit(f"Error: {printable(str(error))}") from error
