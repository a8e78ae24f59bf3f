import copy
import warnings
from dataclasses import replace

import pytest
from ros_bag import MessageLog

from splatad_ns.simulation import Scenario, Simulator
from splatad_ns.simulation.bag.recorder import record_bag
from splatad_ns.simulation.recorder import Outputs


@pytest.fixture(scope="session")
def street_with(street):
    """The same scene, with other fields in its recording."""

    def changed(**fields):
        scene = copy.copy(street.scene)
        scene.recording = replace(scene.recording, **fields)
        return Simulator(scene)

    return changed


@pytest.fixture(scope="session")
def bag_of(tmp_path_factory):
    """Renders a scenario, by default at one time, and reads it back. The warnings are in its `notes`."""

    def render(simulator, tf="all", labels=False, **scenario):
        folder, scenario = tmp_path_factory.mktemp("bag"), Scenario.of({"start": 0.4, "end": 0.4} | scenario)
        with warnings.catch_warnings(record=True, action="always") as caught:
            record_bag(simulator, scenario, folder, Outputs(video=False, labels=labels), tf)
        bag = MessageLog(folder)
        bag.folder, bag.notes = folder, " ".join(str(each.message) for each in caught)
        return bag

    return render
