import pytest

from splatad_ns.simulation import Simulator


@pytest.fixture(scope="session")
def street(small_run):
    return Simulator.load(small_run[0], "cpu")
