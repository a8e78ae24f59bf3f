import fcntl
import subprocess
import sys

import pytest

from splatad_ns.formats import outputs
from splatad_ns.formats.outputs import ClaimError, claim_file, claim_folder


@pytest.mark.parametrize("claim", [claim_file, claim_folder])
def test_an_output_has_one_writer_and_a_failure_leaves_nothing(claim, tmp_path):
    with pytest.raises(KeyError), claim(output := tmp_path / "new" / "out"):
        for _ in range(2):  # a refusal does not end the claim
            with pytest.raises(ClaimError, match="Another command is writing"), claim(output):
                pass
        raise KeyError
    assert not list(tmp_path.iterdir())


def test_a_claim_ends_with_its_process(tmp_path):
    code = (
        "import pathlib, runpy, sys\n"
        "with runpy.run_path(sys.argv[1])['claim_folder'](pathlib.Path(sys.argv[2])): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, outputs.__file__, tmp_path], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(ClaimError), claim_folder(tmp_path):
            pass
        holder.kill()
    with claim_folder(tmp_path):
        pass
    assert not list(tmp_path.iterdir())


def test_a_lock_that_was_replaced_while_it_was_opened_is_no_claim(tmp_path, monkeypatch):
    def overtaken(file, operation):
        (lock := tmp_path / outputs.LOCK_NAME).unlink()
        lock.touch()

    monkeypatch.setattr(fcntl, "flock", overtaken)
    with pytest.raises(ClaimError), claim_folder(tmp_path):
        pass
