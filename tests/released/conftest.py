"""What the manual of 0.1.0 (commit d09ef75) shows must keep working, but for the breaks that CHANGELOG.md lists.

So these tests keep that release's names and import paths, and a renaming must not touch them. `scene.safetensors` is
that release's, after 400 steps of `splatad-small` with 2,000 Gaussians and decoders of width 4 on
`demo-data --width 32 --height 18 --cameras 1 --beams 16 --columns 180`.
"""

import re
import runpy
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from splatad_ns.simulation import Simulator

HERE = Path(__file__).parent
ROOT, STORED = HERE.parents[1], HERE.parent / "stored"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working directory, with the files that the manual's examples name."""
    monkeypatch.chdir(tmp_path)
    Path("RUN").mkdir()
    shutil.copy(HERE / "scene.safetensors", "RUN")
    shutil.copy(STORED / "terrain-1.safetensors", "town.safetensors")
    return tmp_path


@pytest.fixture(scope="session")
def sim():
    return Simulator.load(HERE / "scene.safetensors", "cpu")


@pytest.fixture(scope="session")
def listing():
    """Gives a page's listing in a language: the first, or that with this index."""
    _, *parts = re.split(r"^## (\S+\.md)$", (HERE / "listings.txt").read_text("utf8"), flags=re.M)
    pages = dict(zip(parts[::2], parts[1::2], strict=True))
    return lambda page, language, index=0: re.findall(rf"```{language}\n(.*?)```", pages[page], re.S)[index]


@pytest.fixture(scope="session")
def upgrade_steps():
    """The text of the changelog's sections that say what to change."""
    sections = re.split(r"^#+ ", (ROOT / "CHANGELOG.md").read_text("utf8"), flags=re.M)
    return "".join(section for section in sections if section.startswith("What to change when you upgrade"))


@pytest.fixture
def shell(monkeypatch):
    """Runs a command line in this process: an installed command, or `python` with a script of the repository."""

    def run(line):
        command, *arguments = shlex.split(line)
        script = (
            ROOT / arguments.pop(0) if command.startswith("python") else Path(sysconfig.get_path("scripts"), command)
        )
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", [str(script), *arguments])
            try:
                runpy.run_path(str(script), run_name="__main__")
            except SystemExit as stop:
                assert not stop.code, f"{line} ended with: {stop.code}"
            finally:
                _close_event_writers()

    return run


def _close_event_writers():
    """nerfstudio keeps them for the length of a process."""
    if writer := sys.modules.get("nerfstudio.utils.writer"):
        while writer.EVENT_WRITERS:
            writer.EVENT_WRITERS.pop().tb_writer.close()
        writer.EVENT_STORAGE.clear()
