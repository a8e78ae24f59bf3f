"""What programs may rely on, a line for each name, argument and flag. Run this file to pin what has been added."""

import inspect
from dataclasses import fields, is_dataclass
from importlib.metadata import entry_points
from pathlib import Path

from splatad_ns import kernels, simulation
from splatad_ns.cli import terrain
from splatad_ns.cli.main import VERBS
from splatad_ns.plugin.methods import splatad
from splatad_ns.terrain.file import load_terrain
from splatad_ns.terrain.picture import render
from splatad_ns.terrain.placed import Placed
from splatad_ns.terrain.tour import Lens

PINNED = Path(__file__).parent / "stored" / "interface.txt"


def pinned():
    return set(PINNED.read_text().splitlines())


def current():
    lines = {f"ns-train {flag}" for flag in splatad.config.flags() if ".dataparser." not in flag}
    for parser in entry_points(group="splatad_ns.dataparsers"):
        lines |= {f"ns-train {parser.name}-data {field.name}" for field in fields(parser.load())}
    for verb in VERBS:
        lines |= {f"splatad {verb.__name__} {name}" for name in inspect.signature(verb).parameters}
    for verb in (terrain.Build, terrain.Render, terrain.Scan):
        lines |= {f"splatad terrain {verb.__name__.lower()} {field.name}" for field in fields(verb)}
    for thing in (load_terrain, render, Placed, Lens):
        lines |= set(describe(f"{thing.__module__}.{thing.__name__}", thing))
    for package in (kernels, simulation):
        for name in package.__all__:
            lines |= set(describe(f"{package.__name__}.{name}", getattr(package, name)))
    return lines


def describe(name, thing):
    yield name
    if inspect.isfunction(thing) or inspect.ismethod(thing) or is_dataclass(thing):
        for place, parameter in enumerate(inspect.signature(thing).parameters.values()):
            where = "by name" if parameter.kind is parameter.KEYWORD_ONLY else f"at {place}"
            yield f"{name}({parameter.name} {where})"
            if parameter.default is not parameter.empty:
                yield f"{name}({parameter.name} optional)"
    if inspect.isclass(thing):
        for member in vars(thing):
            if not member.startswith("_"):
                yield from describe(f"{name}.{member}", getattr(thing, member))


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned() | current())))
