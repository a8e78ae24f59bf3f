import os
import subprocess
import sys
from pathlib import Path

import pytest

from splatad_ns.cli import system

ROOT = Path(__file__).parents[2]


def test_make_stops_before_installing_if_there_is_no_compiler(tmp_path):
    for name in ("Makefile", "splatad_ns", "CMakeLists.txt", "constraints.txt", "pyproject.toml"):
        (tmp_path / name).symlink_to(ROOT / name)
    command = ["make", "install", f"PYTHON={sys.executable}"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"CXX": "absent++"}, capture_output=True, text=True)
    assert done.returncode != 0 and "apt-get install g++" in done.stderr
    assert not (tmp_path / ".venv").exists()


@pytest.fixture
def bare(monkeypatch):
    monkeypatch.setattr(system, "find_library", lambda name: None if name == "GL" else name)
    monkeypatch.setattr(system.shutil, "which", lambda name: None if name == "ffmpeg" else name)


def test_what_only_some_commands_need_is_named_and_stops_nothing(bare, capsys):
    with pytest.raises(SystemExit) as caught:
        system.main()
    assert caught.value.code == 0 and capsys.readouterr().err.endswith("apt-get install libgl1 ffmpeg\n")


def test_the_doctor_names_it_too(bare, splatad):
    text = splatad("doctor", "--device", "cpu")
    assert "ffmpeg is missing. It is needed for ns-render" in text and "apt-get install libgl1 ffmpeg" in text


def test_another_python_is_refused(monkeypatch):
    monkeypatch.setattr(system, "PYTHONS", ((2, 6), (2, 7)))
    with pytest.raises(SystemExit, match=r"needs Python 2\.6 or 2\.7, not 3"):
        system.main()
