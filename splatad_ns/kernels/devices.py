"""Chooses the device, and says which driver or PyTorch wheel a GPU needs if it cannot be used."""

import os
import re
import subprocess
import warnings
from collections.abc import Callable
from typing import NamedTuple

import torch

from splatad_ns.errors import InputError

LEAST_DRIVER = {12: 525, 13: 580}
"""By CUDA's major version."""
OLDEST, FIRST_IN_CUDA_13, LAST_IN_CUDA_12 = (5, 0), (7, 5), (9, 0)
"""The compute capabilities that PyTorch's wheels are built for."""
WHEELS = {
    12: "the cu126 wheels of torch (2.14 or earlier) and torchvision",
    13: "the cu130 wheels of torch and torchvision",
}

Capability = tuple[int, int]


class DeviceError(InputError):
    """CUDA was asked for, and cannot be used."""


class Gpu(NamedTuple):
    """The first GPU as its driver describes it, whatever PyTorch makes of it."""

    name: str
    driver: int
    capability: Capability | None
    """Old drivers do not tell."""


class Obstacle(NamedTuple):
    message: str
    """The cause and the cure."""
    has_gpu: bool


def choose_device(device: torch.device | str | None, warn: Callable[[str], None] = warnings.warn) -> torch.device:
    """The given device, or by default a GPU if one can be used and else the CPU. An unusable GPU raises `DeviceError`
    if it was asked for, and is otherwise reported to `warn`."""
    if device and torch.device(device).type != "cuda":
        return torch.device(device)
    if (obstacle := cuda_obstacle()) is None:
        return torch.device(device or "cuda")
    if device:
        raise DeviceError(f"{obstacle.message} To do without a GPU, give cpu as the device.")
    if obstacle.has_gpu:
        warn(f"The CPU is used. {obstacle.message}")
    return torch.device("cpu")


def cuda_obstacle() -> Obstacle | None:
    """Why PyTorch cannot run on a GPU, or `None` if it can."""
    build = torch.version.cuda
    available = build is not None and torch.cuda.is_available()
    if available and _has_code_for(torch.cuda.get_device_capability()):
        return None
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) in ("", "-1"):
        return Obstacle(f"PyTorch finds no CUDA GPU, since CUDA_VISIBLE_DEVICES is '{visible}'.", False)
    gpu = _find_gpu()
    if available:  # nvidia-smi may be missing, or list another GPU first
        driver = gpu.driver if gpu else LEAST_DRIVER.get(_major(build), 0)
        gpu = Gpu(torch.cuda.get_device_name(), driver, torch.cuda.get_device_capability())
    if gpu is None:
        needs = "its CUDA wheel" if build is None else _driver_for(_major(build))
        return Obstacle(f"PyTorch finds no CUDA GPU. It needs an NVIDIA GPU that nvidia-smi lists, and {needs}.", False)
    return Obstacle(f"PyTorch {torch.__version__} cannot use the {gpu.name}: {_cause_and_cure(gpu, available)}", True)


def _cause_and_cure(gpu: Gpu, available: bool) -> str:
    build, capability = _major(torch.version.cuda), gpu.capability or FIRST_IN_CUDA_13
    generation = "compute capability {}.{}".format(*capability)
    if capability < OLDEST:
        return f"no wheel of PyTorch has code for {generation}."
    suiting = [12] * (capability <= LAST_IN_CUDA_12) + [13] * (capability >= FIRST_IN_CUDA_13)
    best = max((major for major in suiting if gpu.driver >= LEAST_DRIVER[major]), default=suiting[0])
    install = f"Install {WHEELS[best]}" + (f", and {_driver_for(best)}." if gpu.driver < LEAST_DRIVER[best] else ".")

    if torch.version.cuda is None:
        return f"this wheel was built without CUDA. {install}"
    if build in LEAST_DRIVER and build not in suiting:
        return f"this wheel has no code for {generation}. {install}"
    if available:
        return f"this build has no code for {generation}. Install a PyTorch that was built for it."
    if gpu.driver < LEAST_DRIVER.get(build, 0):
        other = f", or {WHEELS[best]}" if gpu.driver >= LEAST_DRIVER[best] else ""
        return f"driver {gpu.driver} is too old for CUDA {torch.version.cuda}. Install {_driver_for(build)}{other}."
    return (
        f"CUDA {torch.version.cuda} did not start on driver {gpu.driver}. Check CUDA_VISIBLE_DEVICES, and restart the "
        "machine if the driver was updated."
    )


def _has_code_for(capability: Capability) -> bool:
    """Machine code serves the later minor versions of its own generation, and PTX all later GPUs."""
    for kind, major, minor in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list())):
        if (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0]):
            return True
    return False


def _major(cuda: str | None) -> int:
    return int((cuda or "0").partition(".")[0])


def _driver_for(major: int) -> str:
    return f"NVIDIA driver {LEAST_DRIVER[major]} or later" if major in LEAST_DRIVER else f"a driver for CUDA {major}"


def _find_gpu() -> Gpu | None:
    if not (found := re.match(r"(.+), (\d+)\.", _query("name,driver_version"))):
        return None
    capability = re.match(r"(\d+)\.(\d+)", _query("compute_cap"))
    return Gpu(found[1], int(found[2]), (int(capability[1]), int(capability[2])) if capability else None)


def _query(fields: str) -> str:
    """A line for each GPU, or nothing if there is no working driver."""
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=20, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return ""
