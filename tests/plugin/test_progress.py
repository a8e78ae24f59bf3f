"""What `ns-train` prints while it works."""

import re
from dataclasses import replace

from own_rig import Rig, street

from splatad_ns.drive.check.plausibility import quick_findings
from splatad_ns.drive.check.summary import Check
from splatad_ns.plugin import progress


def test_a_file_gets_a_line_every_half_minute(monkeypatch, capsys):
    monkeypatch.setattr(progress, "monotonic", iter(range(0, 1000, 10)).__next__)
    shown = progress.show_progress(100, 109)
    for taken in range(101, 110):
        shown.update(taken, 5000)
    assert capsys.readouterr().out.splitlines() == [
        "Step 101 of 109, 5,000 Gaussians, 0:00:10 elapsed",
        "Step 104 of 109, 5,000 Gaussians, 0:00:40 elapsed, about 0:00:50 left",
        "Step 107 of 109, 5,000 Gaussians, 0:01:10 elapsed, about 0:00:20 left",
        "Step 109 of 109, 5,000 Gaussians, 0:01:30 elapsed",
    ]


def test_a_terminal_gets_a_bar(monkeypatch, capsys):
    monkeypatch.setattr(progress.CONSOLE, "is_interactive", True)
    shown = progress.show_progress(0, 9)
    shown.update(4, 5000)
    shown.stop()
    assert re.search(r"Training .*4/9 .* 5,000 Gaussians", capsys.readouterr().out)


def test_a_fault_that_only_the_sweeps_show_is_a_warning_before_seeding(ns, tmp_path, capsys):
    def mostly_dropped(capture):
        sweep = capture.load()
        return replace(capture, load=lambda: replace(sweep, ranges=sweep.ranges * (sweep.times > 0.02)))

    rig = Rig(tmp_path / "rig", replace(street(), sweeps=tuple(map(mostly_dropped, street().sweeps))))
    log = rig.read()
    warnings = [f"Warning: {finding.message}" for finding in Check.of(log).findings]
    assert warnings and not quick_findings(log)
    ns.train(tmp_path, drive=["--data", rig.folder])
    before, after = (part.splitlines() for part in capsys.readouterr().out.split("Seeding the scene"))
    assert [line for line in before if line.startswith("Warning: ")] == warnings
    assert [line.partition(",")[0] for line in after if line.startswith("Step ")] == ["Step 1 of 2", "Step 2 of 2"]
