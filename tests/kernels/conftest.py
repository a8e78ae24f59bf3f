import emulator
import pytest
import torch

from kernels.rendering import assert_small

_worst = {}


@pytest.fixture
def emulation():
    if not emulator.available():
        pytest.skip("the emulator needs Linux, g++, cuda-bindings and no NVIDIA driver")


@pytest.fixture(params=["cpu", "cuda-emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request):
    return request.param


@pytest.fixture
def device(backend, request):
    """Where a test's tensors go. The emulator runs the CUDA kernels on CPU tensors."""
    if backend == "cuda-emulated":
        request.getfixturevalue("emulation")
        with emulator.emulated():
            yield torch.device("cpu")
    elif backend == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    else:
        yield torch.device(backend)


@pytest.fixture
def assert_matches(backend, device, request):
    """Holds this backend to an `Oracle`, and keeps its worst error for the summary."""

    def check(oracle):
        errors = oracle.errors(device)
        name = max(errors, key=errors.get)
        _worst[backend] = max(_worst.get(backend, (0, "")), (errors[name], f"{name} in {request.node.name}"))
        assert oracle.decided.float().mean() > 0.85, "too many rays lie on a threshold for this scene to be a test"
        assert_small(errors)

    return check


def pytest_terminal_summary(terminalreporter):
    for backend, (error, where) in _worst.items():
        terminalreporter.line(f"Worst error against the reference on {backend}: {error:.1e} ({where})")
