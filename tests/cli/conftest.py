import sys

import pytest

from splatad_ns.cli.main import main


@pytest.fixture
def splatad(monkeypatch, tmp_path, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["splatad", *map(str, arguments)])
        main()
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    return run
