"""Every stored format has a version. Newer files are refused, and older ones are migrated."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from splatad_ns.errors import InputError


@dataclass(frozen=True)
class Format:
    """A kind of stored file."""

    name: str
    version: int
    """The one that is written, and the newest that can be read."""
    error: type[InputError]
    migrations: Mapping[int, Callable[..., None]] = field(default_factory=dict)
    """By version: what changes its content, in place, into that of the next. Most versions need none."""

    def upgrade(self, source: object, version: int | Decimal, *content: Any) -> None:
        """Migrates the content of a file of that version to today's. `source` names the file if it is too new."""
        if version > self.version:
            raise self.error(
                f"{source} has {self.name} format version {version}, and this splatad-ns reads up to {self.version}. "
                "Upgrade splatad-ns."
            )
        for old, migrate in sorted(self.migrations.items()):
            if version <= old:
                migrate(*content)
