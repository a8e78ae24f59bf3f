"""How much memory training may spend on keeping decoded captures."""

import contextlib
import os
from pathlib import Path

import psutil
import torch

from splatad_ns.scene.scene import Scene

RESERVED_MEMORY = "SPLATAD_RESERVED_GB"
"""The variable by which a batch tells a job its part of the host's memory. What is free then is the others' too."""
COPIES = 14
"""Of each Gaussian's parameters: with their gradients and Adam's moments they are 4, which densification doubles. The
rest is for the splats and their lists."""
PIXEL_BYTES = 2_000
"""Of a step on an image, most of it for the decoder's layers and their gradients."""
SHARE = 0.5
"""Of the memory that is to spare. The rest is left for scoring, the viewer and other programs."""
LEAST = 0.25e9
"""Bytes that the cache gets in any case, so that it can decode ahead."""


def free_memory(device: torch.device) -> float:
    """The bytes that this process could still take on a device."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    limit = min(_cgroup_limit(), 1e9 * float(os.environ.get(RESERVED_MEMORY, "inf")))
    return min(psutil.virtual_memory().available, limit - psutil.Process().memory_info().rss)


def cache_budget(scene: Scene, max_gaussians: int) -> float:
    """Bytes for the capture cache, which leave room for the scene at its cap and for a step on its largest image."""
    gaussian_bytes = sum(4 * values.shape[1:].numel() for values in scene.gaussians.params.values())
    pixels = max((camera.width * camera.height for camera in scene.recording.cameras), default=0)
    needed = COPIES * gaussian_bytes * max(max_gaussians, len(scene.gaussians)) + PIXEL_BYTES * pixels
    return max(SHARE * (free_memory(scene.device) - needed), LEAST)


def _cgroup_limit(membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> float:
    """The limit of a container or a Slurm job, which psutil does not see. Infinite if there is none."""
    limits = [float("inf")]
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, path = line.split(":", 2)
        group, name = Path(path.lstrip("/")), "memory.limit_in_bytes" if controllers else "memory.max"
        for folder in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):  # a group without a limit has no file, or says "max"
                limits.append(int((root / controllers / folder / name).read_text()))
    return min(limits)
