"""Reads a batch file."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from splatad_ns.batch import schema
from splatad_ns.batch.schema import FORMAT_VERSION, Batch
from splatad_ns.errors import BatchError
from splatad_ns.formats.validation import explain
from splatad_ns.formats.versions import Format
from splatad_ns.formats.yaml_file import NULLS, YamlFormat

MAX_BYTES = 2**20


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
