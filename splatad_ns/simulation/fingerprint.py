"""Tells whether two renders have the same inputs."""

import hashlib
from importlib.metadata import version

from splatad_ns.scene.file import pack
from splatad_ns.scene.scene import Scene
from splatad_ns.simulation.scenario import Scenario
from splatad_ns.simulation.simulator import scene_file


def fingerprint(scene: Scene, scenario: Scenario, flags: object) -> dict[str, str]:
    """Digests all that a render depends on. Files count by what they hold, and `flags` by its `repr`."""
    return {
        "the scene": _scene_digest(scene),
        "the scenario or the flags": hashlib.sha256(f"{scenario.entry!r} {flags!r}".encode()).hexdigest(),
        "a file that the scenario names": _files_digest(scenario),
        "the device": scene.device.type,
        "the release of splatad-ns": version("splatad-ns"),
    }


def _scene_digest(scene: Scene) -> str:
    """As it was loaded: a training may have replaced its file since."""
    header, tensors = pack(scene)
    digest = hashlib.sha256(header.encode())
    for tensor in tensors.values():
        digest.update(tensor.numpy().data)
    return digest.hexdigest()


def _files_digest(scenario: Scenario) -> str:
    entry, digest = scenario.entry, hashlib.sha256()
    paths = [scene_file(scenario.file(edit.scene)) for edit in entry.actors if edit.scene]
    paths += [scenario.file(lidar.rays) for lidar in entry.lidars or () if lidar.rays]
    paths += [scenario.file(entry.terrain.file)] if entry.terrain else []
    for path in dict.fromkeys(paths):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
