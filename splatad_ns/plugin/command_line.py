"""This process's command line, for what nerfstudio's commands know and do not pass on to a plugin."""

import sys
from pathlib import Path


def command() -> str:
    """The name of the running command, such as `ns-eval`."""
    return Path(sys.argv[0]).stem


def argument(flag: str) -> str | None:
    """The flag's value, in any spelling that tyro accepts."""
    found = None
    for word, following in zip(sys.argv[1:], [*sys.argv[2:], None], strict=False):
        name, equals, value = word.partition("=")
        if name.replace("_", "-") == flag:
            found = value if equals else following
    return found
