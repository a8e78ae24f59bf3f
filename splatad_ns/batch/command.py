"""Runs one command into a log file, and finds the line that says why it failed."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path

from splatad_ns.batch import watchdog
from splatad_ns.errors import BatchError

MAX_LINE, TAIL_BYTES = 500, 2**16


def run(command: Sequence[str], home: Path, environment: Mapping[str, str], log: Path, lock: int) -> None:
    """Runs a command under a watchdog that ends it with this process. It holds the descriptor `lock` meanwhile."""
    program = shutil.which(command[0], path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]))
    with log.open("a+b", buffering=0) as file:
        file.write(os.fsencode(f"$ {shlex.join(command)}\n"))
        if program is None:
            raise BatchError(f"{command[0]} is not installed beside {sys.executable}. Install splatad-ns there.")
        start = file.tell()
        with subprocess.Popen(
            [sys.executable, "-I", watchdog.__file__, program, *command[1:]],
            stdin=subprocess.PIPE,
            stdout=file,
            stderr=file,
            cwd=home,
            env={**os.environ, "PYTHONUNBUFFERED": "1", **environment},
            pass_fds=[lock],
            start_new_session=True,
        ) as process:
            status = process.wait()
        if status < 0:
            hint = ", as happens when memory runs out" if -status == signal.SIGKILL else ""
            raise BatchError(f"{command[0]} was ended by signal {-status}{hint}.")
        if status:
            file.seek(max(start, file.seek(0, os.SEEK_END) - TAIL_BYTES))
            raise BatchError(cause(file.read().decode(errors="replace")) or f"{command[0]} ended with status {status}.")


def cause(output: str) -> str:
    """Why a command failed: our own error line, or else tyro's box about a bad flag, or else its last line."""
    lines = [line.strip() for line in re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", output).splitlines() if line.strip()]
    if own := [line for line in lines if line.startswith("Error: ")]:
        line = own[-1].removeprefix("Error: ")
    elif lines and lines[-1].startswith("╰"):
        top = max((index for index, line in enumerate(lines) if line.startswith("╭")), default=0)
        line = " ".join(re.sub(r"[─-╿]", " ", " ".join(lines[top + 1 :]).partition("──")[0]).split())
    else:
        line = lines[-1] if lines else ""
    return line if len(line) <= MAX_LINE else line[: MAX_LINE - 1] + "…"
