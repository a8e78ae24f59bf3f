import gymnasium
import pytest
from proving_ground import proving_ground


@pytest.fixture(scope="session")
def hill():
    return proving_ground()


@pytest.fixture
def make(hill):
    """Makes the environment. Unless they are asked for, it has no sensors, and so no limit of coverage."""

    def made(run=hill, **arguments):
        arguments = {"cameras": [], "lidars": []} | arguments
        return gymnasium.make("splatad_ns.driving:SplatAD-v0", run=run, **arguments).unwrapped

    return made


@pytest.fixture
def finish():
    """Holds an action to the episode's end, and gives the last step's reward, terminated, truncated and info."""

    def finished(env, action=(0, 0), **options):
        _, info = env.reset(options=options)
        while not info["end"]:
            _, *outcome, info = env.step(action)
        return *outcome, info

    return finished
