import pytest

import emulator


@pytest.fixture(autouse=True)
def emulation():
    if not emulator.available():
        pytest.skip("the emulator needs Linux, g++, cuda-bindings and no NVIDIA driver")
    with emulator.emulated():
        yield
