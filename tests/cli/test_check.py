import json
import subprocess
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

import pytest
from own_rig import Rig, street
from same_drive import assert_same_captures

from splatad_ns.drive.parser import recognise
from splatad_ns.drive.selection import downscale, select

NAME = "<b>[red]\x1b[2J&é"


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path / "rig")


def test_the_terminal_the_page_and_the_json_tell_the_same(splatad, rig):
    (rig.folder / rig.camera["images"][1]["file"]).unlink()
    rig.camera["ego_from_sensor"]["quaternion_wxyz"] = [1, 0, 0, 0]
    text = splatad("check", rig.save(), "--json", "out/check.json")
    figures, page = json.loads(Path("out/check.json").read_text()), Path("outputs/check/demo-0.html").read_text()
    assert [warning["kind"] for warning in figures["warnings"]] == ["axes"]
    dropped = f"{figures['lidars'][0]['dropped_share']:.1%}"
    for words in (
        "1 warning(s)",
        "Unless it is mounted so",
        "front lacks 1 of its 4",
        dropped,
        figures["actors"][0]["id"],
    ):
        assert words in text and words in page
    assert page.count('src="data:image/jpeg') == 2 * 2 + 2 and "http" not in page.split("base64")[0]


def test_names_stay_text(splatad, tmp_path):
    log = street()
    rig = Rig(tmp_path / "rig", replace(log, name=f"../{NAME}", tracks=(replace(log.tracks[0], id=NAME, label=NAME),)))
    text = splatad("check", rig.folder)
    (report,) = (tmp_path / "outputs/check").iterdir()
    assert text.count("<b>[red] [2J&é") == 3 and "\x1b" not in text
    assert "<b>" not in report.read_text() and "&lt;b&gt;[red]" in report.read_text()


def test_a_chosen_part_is_exported(splatad, rig):
    part = ["--sensors", "front", "top", "--first-frame", "1", "--downscale-factor", "2"]
    splatad("check", rig.folder, *part, "--export", "part")
    found = recognise(Path("part")).read()
    assert_same_captures(found, downscale(select(rig.truth, ["front", "top"], 1), 2))
    assert found.images[0].load().shape == (14, 24, 3)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--export rig", "not an empty folder"),
        ("--json rig/drive.json", "a drive's own file"),
        ("--report rig", "rig"),
        ("--sequence 7", "no drive matching '7'"),
        ("--sensors rear", "no sensor named rear"),
    ],
)
def test_bad_input_ends_with_one_line_and_harms_nothing(splatad, rig, flags, message):
    before = rig.path.read_bytes()
    with pytest.raises(SystemExit, match=f"^Error: .*{message}.*$"):
        splatad("check", "rig", *flags.split())
    assert rig.path.read_bytes() == before


def test_the_installed_command_fails_without_a_traceback_and_without_importing_torch(tmp_path):
    command = [sys.executable, "-X", "importtime", Path(sysconfig.get_path("scripts"), "splatad"), "check", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and "Traceback" not in result.stderr and " torch\n" not in result.stderr
    assert result.stderr.splitlines()[-1].startswith(f"Error: {tmp_path} is not in a known layout")
