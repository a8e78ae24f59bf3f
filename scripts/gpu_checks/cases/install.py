"""Installs into the work folder. What an earlier command built there is reused."""

import shutil
import subprocess
import sys

from gpu_checks.cases import WORK
from gpu_checks.pack import ROOT, WHEELS

INSTALL = (sys.executable, "-P", "-m", "pip", "install", "--no-index", "--no-deps", "--no-cache-dir", "--no-compile")


def test_the_packed_wheels_install() -> None:
    """Only once, since new dates on gsplat's sources would have them compiled again."""
    wheels, target = sorted(map(str, WHEELS.glob("*.whl"))), WORK / "wheels"
    receipt = target / "installed.txt"
    if not receipt.exists() or receipt.read_text().splitlines() != wheels:
        shutil.rmtree(target, ignore_errors=True)
        subprocess.run([*INSTALL, f"--target={target}", *wheels], check=True)
        receipt.write_text("\n".join(wheels))


def test_the_checkout_builds_and_installs() -> None:
    """Every time, since it may have changed. Only changed C++ is compiled."""
    shutil.rmtree(target := WORK / "package", ignore_errors=True)
    options = [f"--target={target}", "--no-build-isolation", f"--config-settings=build-dir={WORK / 'build'}"]
    subprocess.run([*INSTALL, *options, str(ROOT)], check=True)
    found = [sys.executable, "-P", "-c", "import splatad_ns; print(splatad_ns.__file__)"]
    assert subprocess.check_output(found, text=True).startswith(str(target)), "another splatad-ns is installed"
