"""One scene's rows of nuScenes' JSON tables. The three large ones, 2.5 GB in trainval, are streamed."""

import codecs
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import ijson

from splatad_ns.drive.files import CURE, read_json, reading
from splatad_ns.drive.log import LogError

Record = dict[str, Any]
STREAMED = ("sample_data", "ego_pose", "sample_annotation")


class Tables:
    """A folder of tables, such as v1.0-trainval. An error names the table that is at fault."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, table: str) -> Path:
        """The JSON file that holds the table of that name."""
        return self.folder / f"{table}.json"

    def where(self, table: str, key: str, values: Collection[str]) -> list[Record]:
        """The rows whose `key` has one of the values, in the table's order."""
        with reading(self.path(table)):
            return [row for row in self._rows(table) if row[key] in values]

    def _by_token(self, table: str, tokens: Iterable[str]) -> dict[str, Record]:
        """The rows with these tokens, all of which must be there. Reading stops at the last of them."""
        lacking, found = set(tokens), {}
        with reading(self.path(table)):
            for row in self._rows(table) if lacking else ():
                if row["token"] in lacking:
                    found[row["token"]] = row
                    lacking.remove(row["token"])
                    if not lacking:
                        break
        if lacking:
            raise LogError(f"{self.path(table)} lacks the record {min(map(str, lacking))}. {CURE}")
        return found

    def follow(self, table: str, rows: list[Record], target: str) -> list[Record]:
        """For each of a table's rows, the row of `target` that it links to."""
        with reading(self.path(table)):
            tokens = [row[f"{target}_token"] for row in rows]
            found = self._by_token(target, tokens)
        return [found[token] for token in tokens]

    def _rows(self, table: str) -> Iterator[Record]:
        if table not in STREAMED:
            yield from read_json(self.path(table))
            return
        with self.path(table).open("rb") as file:
            if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
                file.seek(0)
            yield from ijson.items(file, "item", use_float=True)
