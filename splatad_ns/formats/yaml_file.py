"""The YAML that users write: scenarios and batches."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

from splatad_ns.formats.versions import Format

NULLS = ("~", "null")


@dataclass(frozen=True)
class YamlFormat:
    """The rules for one kind of YAML file."""

    format: Format
    max_bytes: int
    is_null: Callable[[str, str], bool]
    """Whether an unquoted value, given with its key, stands for null."""
    nullable: Collection[str] = ()
    """The keys whose null means something. With any other, a null is as good as no key."""

    def read(self, path: Path) -> Any:
        """The file's content. Every value stays text, so the track id `no` and the sequence `011` are what they say."""
        if path.stat().st_size > self.max_bytes:
            raise self.format.error(f"{path} is over the limit of {self.max_bytes // 2**20} MiB. Give a shorter file.")
        try:
            content = _TextLoader(path.read_bytes(), self).get_single_data()
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise self.format.error(f"{path}, line {line}: {error.problem}. Correct the YAML.") from error
        except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:  # the last two for a bad escape
            raise self.format.error(f"{path} is not YAML in UTF-8: {str(error).splitlines()[0]}.") from error
        version = content.get("version") if isinstance(content, dict) else None
        if isinstance(version, str) and version.isdecimal():
            self.format.upgrade(path, Decimal(version))  # int() refuses thousands of digits
        return content


def yaml_text(content: Any) -> str:
    """Plain values as YAML that `YamlFormat` reads back."""
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None)


class _TextLoader(yaml.BaseLoader):
    def __init__(self, text: bytes, rules: YamlFormat) -> None:
        super().__init__(text)
        self._rules = rules

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping, seen = super().construct_mapping(node, deep), set()
        for key, value in node.value:
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"the key '{key.value}' is given twice", problem_mark=key.start_mark)
            seen.add(key.value)
            if isinstance(value, yaml.ScalarNode) and not value.style and self._rules.is_null(key.value, value.value):
                mapping[key.value] = None
        return {key: value for key, value in mapping.items() if value is not None or key in self._rules.nullable}


class _Dumper(yaml.SafeDumper):
    def choose_scalar_style(self) -> str:
        """Outside double quotes, some of Unicode's line breaks would read back as spaces."""
        return super().choose_scalar_style() if self.event.value.isprintable() else '"'
