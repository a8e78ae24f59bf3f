"""Reads a batch file."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from splatad_ns.batch import schema
from splatad_ns.batch.errors import BatchError
from splatad_ns.batch.schema import FORMAT_VERSION, Batch
from splatad_ns.drive.validation import explain

MAX_BYTES = 2**20


def read(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise BatchError(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB. Give a batch in YAML.")
    try:
        content = yaml.load(path.read_bytes(), _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BatchError(f"{path}, line {line}: {error.problem}. Correct the YAML.") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise BatchError(f"{path} is not YAML in UTF-8: {str(error).splitlines()[0]}.") from error
    if not isinstance(content, dict):
        raise BatchError(f"{path} should be keys with values, and logs among them.")
    version = content.get("version")
    if isinstance(version, str) and version.isdecimal() and float(version) > FORMAT_VERSION:
        raise BatchError(
            f"{path} has format version {version}, and this splatad-ns reads up to {FORMAT_VERSION}. "
            "Upgrade splatad-ns."
        )
    return content


def validate(content: dict[str, Any], source: str) -> Batch:
    try:
        return Batch.model_validate(content)
    except ValidationError as error:
        raise BatchError(f"{source}: {explain(error, schema, 'keys with values')}") from error


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text for the schema, so that the sequence 011 does not become 9."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping, seen = super().construct_mapping(node, deep), set()
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"the key '{key.value}' is given twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return mapping
