"""`splatad doctor`."""

import platform
from importlib import metadata
from typing import TYPE_CHECKING, Literal

from splatad_ns.cli import system
from splatad_ns.cli.terminal import CommandError, choose_device, say, show_table

if TYPE_CHECKING:
    import torch


def doctor(device: Literal["cpu", "cuda"] | None = None) -> None:
    """Name missing system packages, the device and its back end, and compare a small render with the CPU's.

    Args:
        device: By default, a CUDA GPU if there is one.
    """
    for line in system.advice(system.for_running()):  # first, since an import may need one of them
        say(line, "yellow")
    from splatad_ns.benchmark import parity  # PyTorch would slow the other verbs

    chosen = choose_device(device)
    show_table("Installation", ("Part", "Found"), _facts(chosen))
    try:
        errors = parity.relative_errors(chosen)
    except (ImportError, RuntimeError) as error:
        raise CommandError(f"The kernels did not run on {chosen}: {error}") from error
    rows = [(name, f"{error:.1e}") for name, error in errors.items()]
    show_table("Against the CPU's scalar build", ("Result", "Relative error"), rows)
    if wrong := [name for name, error in errors.items() if not error <= parity.TOLERANCE]:
        raise CommandError(
            f"On {chosen}, these are off by more than {parity.TOLERANCE}: {', '.join(wrong)}. "
            "Do not trust its renders, and report this output."
        )
    say(f"The kernels work on {chosen}.", "bold green")


def _facts(device: "torch.device") -> list[tuple[str, str]]:
    import torch

    from splatad_ns.benchmark.measures import device_name
    from splatad_ns.kernels import backend, devices, driver, nvrtc
    from splatad_ns.kernels.layer import decoder_dtype

    facts = [(name, metadata.version(name)) for name in ("splatad-ns", "torch", "gsplat")]
    facts += [("Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")]
    facts += [("Device", device_name(device)), ("Back end", backend.name(device))]
    facts += [("Camera decoder", str(decoder_dtype(device)).removeprefix("torch."))]
    if not backend.uses_cuda(device):
        obstacle = devices.cuda_obstacle()
        gpu = f"none. {obstacle.message}" if obstacle else "not used, as asked"
        return [*facts, ("Threads", str(torch.get_num_threads())), ("GPU", gpu)]
    for name, find in (("Driver", driver.version), ("NVRTC", nvrtc.version)):
        try:
            facts.append((name, f"CUDA {find()}"))
        except (ImportError, RuntimeError) as error:
            facts.append((name, str(error)))
    return [*facts, ("Kernel cache", str(nvrtc.cache_folder()))]
