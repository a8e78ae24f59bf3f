"""The product's launch code against the stand-in driver, and the stand-in's refusals."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import emulator
from emulator import routing
from emulator.toy_kernels import COLLECTIVES, OVERSIZED, Arguments, run
from splatad_ns.kernels import backend, driver
from splatad_ns.kernels.driver import CudaError
from splatad_ns.kernels.nvrtc import CompileError, Program

cuda = pytest.importorskip("cuda.bindings.driver")

VALUES = torch.arange(64.0)


def mirror_on_grid(grid=(1, 1, 1), block=(64, 1, 1), shared_bytes=0, kernel="mirror"):
    output = torch.zeros(64)
    arguments = Arguments(VALUES.data_ptr(), output.data_ptr(), 64)
    driver.launch(
        COLLECTIVES, kernel, arguments, grid=grid, block=block, shared_bytes=shared_bytes, device=output.device
    )
    return output


def current_context():
    return int(cuda.cuCtxGetCurrent()[1])


def test_no_items_launch_nothing():
    output = torch.zeros(64)
    backend.run(COLLECTIVES, "twice", Arguments(VALUES.data_ptr(), output.data_ptr(), 64), 0, output.device)
    assert not output.any()


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        ({"grid": (0, 1, 1)}, "the grid is empty"),
        ({"block": (0, 1, 1)}, "the grid is empty"),
        ({"grid": (1, 65536, 1)}, "the grid is too large"),
        ({"block": (257, 1, 1)}, "too many threads"),
        ({"shared_bytes": 47 * 1024 + 1}, "over 48 KB"),
    ],
)
def test_an_invalid_launch_is_refused(launch, message):
    with pytest.raises(CudaError, match=f"CUDA_ERROR_INVALID_VALUE while launching mirror .*{message}"):
        mirror_on_grid(**launch)
    assert current_context() == 0


def test_each_kernel_has_exactly_48_kb_of_shared_memory():
    assert torch.equal(mirror_on_grid(shared_bytes=47 * 1024), VALUES.flip(0))
    assert torch.equal(run("roomy", VALUES, program=OVERSIZED), VALUES.flip(0))
    with pytest.raises(CudaError, match="over 48 KB"):
        run("oversized", VALUES, program=OVERSIZED)


def test_a_kernel_can_opt_in_to_more_shared_memory():
    with pytest.raises(CudaError, match="over 48 KB"):
        mirror_on_grid(kernel="roomy", shared_bytes=4)
    attribute = cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    cuda.cuFuncSetAttribute(driver._function(COLLECTIVES, "roomy", 0), attribute, 4)
    assert torch.equal(mirror_on_grid(kernel="roomy", shared_bytes=4), VALUES.flip(0))


def test_a_missing_kernel_is_named():
    with pytest.raises(CudaError, match=r"CUDA_ERROR_NOT_FOUND while finding absent in collectives\.cu"):
        run("absent", VALUES)


def test_a_layout_assertion_can_fail():
    layout = "static_assert(offsetof(Arguments, count) == {});"
    assert run("twice", VALUES, program=Program(COLLECTIVES.source, epilogue=layout.format(16)))[1] == 2
    with pytest.raises(CompileError, match="static assertion failed"):
        run("twice", VALUES, program=Program(COLLECTIVES.source, epilogue=layout.format(12)))


def test_the_driver_refuses_a_launch_in_no_context_or_the_wrong_one():
    run("twice", VALUES)
    function = driver._function(COLLECTIVES, "twice", 0)

    def bare_launch():
        return cuda.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, ((Arguments(),), (None,)), 0)[0]

    assert bare_launch() == cuda.CUresult.CUDA_ERROR_INVALID_CONTEXT
    cuda.cuCtxPushCurrent(cuda.cuDevicePrimaryCtxRetain(1)[1])
    status = bare_launch()
    cuda.cuCtxPopCurrent()
    assert status == cuda.CUresult.CUDA_ERROR_INVALID_HANDLE


def test_fresh_threads_can_launch_at_once():
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda scale: run("mirror", scale * VALUES), range(16)))
    assert torch.equal(torch.stack(outputs), torch.arange(16)[:, None] * VALUES.flip(0))


@pytest.mark.parametrize("gpu", [0, 1])
def test_a_launch_on_either_gpu_leaves_the_current_context_alone(gpu):
    _, other = cuda.cuDevicePrimaryCtxRetain(1 - gpu)
    cuda.cuCtxPushCurrent(other)
    try:
        assert torch.equal(run("twice", VALUES, device=torch.device("cuda", gpu)), 2 * VALUES)
        assert current_context() == int(other)
    finally:
        cuda.cuCtxPopCurrent()


def test_a_gpu_that_does_not_exist_is_named():
    with pytest.raises(CudaError, match="CUDA_ERROR_INVALID_DEVICE while opening cuda:2"):
        run("twice", VALUES, device=torch.device("cuda", 2))


@pytest.mark.parametrize(("current", "launched"), [(0x7F0012345000, 0x7F0012345000), (0, int(cuda.CU_STREAM_LEGACY))])
def test_a_launch_goes_to_the_current_stream(current, launched):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver, "current_stream", lambda index: current)
        run("twice", VALUES)
    assert routing.stand_in().emulator_last_stream() == launched


def test_cpu_tensors_are_routed_to_cuda():
    assert backend.uses_cuda(torch.device("cpu"))


def test_pytorch_does_not_see_the_stand_in():
    run("twice", VALUES)
    assert not torch.cuda.is_available()
    with FakeTensorMode():
        assert (torch.ones(3, device="cuda") * 2).is_cuda
    weights = torch.ones(3, requires_grad=True)
    (weights**2).sum().backward()
    assert weights.grad.tolist() == [2, 2, 2]


def test_the_emulator_gives_way_to_a_real_driver():
    assert emulator.available()
    # With the stand-in loaded, a fresh look finds a libcuda.so.1, as it does where a driver is installed.
    assert ctypes.CDLL("libcuda.so.1") and not emulator.available.__wrapped__()
