"""How the GPU check runs its steps, with small programs in their place."""

import os
import runpy
import sys
from pathlib import Path

CHECK = runpy.run_path(Path(__file__).parents[1] / "scripts" / "gpu_check.py")


def verdicts(*steps):
    made = [CHECK["Step"](name, [sys.executable, "-c", code], **options) for name, code, options in steps]
    return {step.name: verdict for step, _, verdict, _ in CHECK["run"](made, dict(os.environ))}


def test_a_background_step_runs_beside_the_earlier_ones_and_fails_at_its_own_turn(tmp_path):
    sign = repr(str(tmp_path / "started"))
    assert verdicts(
        ("install", "", {"seconds": 60}),
        ("waits", f"import os, time\nwhile not os.path.exists({sign}): time.sleep(0.01)", {"seconds": 60}),
        ("build", f"open({sign}, 'x'); raise SystemExit(1)", {"seconds": 60, "starts_after": "install"}),
        ("hangs", "import time; time.sleep(600)", {"seconds": 0}),
    ) == {"install": "passed", "waits": "passed", "build": "FAILED", "hangs": "FAILED: out of time"}


def test_nothing_follows_an_essential_step_that_failed():
    steps = ("install", "1 / 0", {"seconds": 60, "essential": True}), ("next", "", {"seconds": 60})
    assert verdicts(*steps) == {"install": "FAILED"}
