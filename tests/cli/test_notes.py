import shutil
import warnings
from pathlib import Path

import pytest

from splatad_ns.dataparsers.demo import Demo

RUN = Path(__file__).parents[1] / "stored" / "run-3"


@pytest.mark.parametrize("command", ["evaluate run", "export run --output scene.ply --score"])
def test_a_parsers_warning_is_a_note_of_one_line(splatad, monkeypatch, tmp_path, command):
    """The run's images are too small for LPIPS, so nothing is downloaded."""

    def read(parser, plain=Demo.read):
        warnings.warn("[front] lacks\nan image.", stacklevel=1)
        return plain(parser)

    monkeypatch.setattr(Demo, "read", read)
    shutil.copytree(RUN, tmp_path / "run")
    assert splatad(*command.split()).splitlines().count("Note: [front] lacks an image.") == 1
