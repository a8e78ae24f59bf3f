import sys
import time

import pytest
import yaml

from splatad_ns.batch.jobs import plan, with_digests
from splatad_ns.batch.schema import validate
from splatad_ns.cli.main import main


@pytest.fixture
def splatad(monkeypatch, tmp_path, capsys):
    """Runs `splatad batch`, and gives what it printed and its last error. A dict or a text becomes batch.yaml."""

    def run(batch, *arguments):
        if isinstance(batch, dict) or "\n" in batch:
            (tmp_path / "batch.yaml").write_text(batch if isinstance(batch, str) else yaml.safe_dump(batch))
            batch = "batch.yaml"
        monkeypatch.setattr(sys, "argv", ["splatad", "batch", batch, *map(str, arguments)])
        try:
            main()
        except SystemExit as stop:
            return capsys.readouterr().out, stop.code
        return capsys.readouterr().out, None

    monkeypatch.chdir(tmp_path)
    return run


@pytest.fixture
def jobs_of(tmp_path):
    def jobs(**content):
        (tmp_path / "out").mkdir(exist_ok=True)
        content = {"logs": [{"name": "a", "data": "a"}]} | content
        return with_digests(plan(validate(content, "batch"), tmp_path, tmp_path / "out"), [tmp_path / "out"])

    return jobs


@pytest.fixture(scope="session")
def until():
    def wait(condition):
        deadline = time.monotonic() + 600
        while not (found := condition()):
            assert time.monotonic() < deadline, "the condition never came true"
            time.sleep(0.02)
        return found

    return wait
