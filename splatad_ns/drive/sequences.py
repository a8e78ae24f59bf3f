"""Finds a dataset's sequences below the folder that the user gave, and picks the one that was asked for."""

from collections.abc import Callable, Collection
from pathlib import Path

from splatad_ns.drive.log import LogError

MOST_LISTED = 200


def find_folders(path: Path, wanted: Callable[[Path], bool], depth: int) -> list[Path]:
    """The wanted folders of the first level that has any, from `path` itself down to `depth` levels below."""
    level = [path.resolve() if path.name in ("", "..") else path.absolute()]
    for below in range(depth + 1):
        if below:
            level = [child for folder in level for child in folder.glob("[!.]*/") if child.name != "__MACOSX"]
        if found := sorted(filter(wanted, level)):
            return found
    return []


def choose(data: Path, names: Collection[str], wanted: str | None, noun: str = "sequence") -> str:
    """The name that equals `wanted`, or the only one that contains it. Otherwise the candidates are listed."""
    chosen = [name for name in names if name == wanted] or [name for name in names if (wanted or "") in name]
    if len(chosen) == 1:
        return chosen[0]
    problem = f"several {noun}s" if chosen else f"no {noun}"
    matching = f" matching '{wanted}'" if wanted else ""
    listed = sorted(chosen or names)
    more = f" and {len(listed) - MOST_LISTED} more" if len(listed) > MOST_LISTED else ""
    raise LogError(
        f"{data} holds {problem}{matching}. Choose one with --sequence: {', '.join(listed[:MOST_LISTED])}{more}."
    )
