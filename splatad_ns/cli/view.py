"""`splatad view`."""

import socket
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from splatad_ns.cli.terminal import CommandError, choose_device, say

if TYPE_CHECKING:
    from splatad_ns.simulation import Scenario

SIZES = range(32, 4097)


def view(
    file: Path,
    /,
    scenario: Path | None = None,
    lighting: str | None = None,
    up: Literal["x", "y", "z", "-x", "-y", "-z"] | None = None,
    size: int = 1024,
    host: str = "127.0.0.1",
    port: int = 7007,
    device: Literal["cpu", "cuda"] | None = None,
) -> None:
    """Show a scene, a terrain or any 3D Gaussian Splatting file in the browser, with lights to drag about.

    Args:
        file: A .ply or a .splat; a terrain file; or a scene file, a run's folder or its config.yml.
        scenario: A YAML file with the lighting to start with and, for a scene, its route, actors and terrain.
        lighting: dusk, night, off, or a scenario from which to take it. It replaces that of --scenario.
        up: A splat file's vertical axis, as in --up=-y. By default the one that it names, or else a guess.
        size: Pixels along the picture's longer side, once the view is still.
        host: The address to listen on. Whoever can reach it can work the controls.
        port: If it is taken, the next free one is used.
        device: By default, a CUDA GPU if there is one.
    """
    if size not in SIZES or not 0 < port < 2**16:
        raise CommandError(f"--size must be from {SIZES[0]} to {SIZES[-1]}, and --port from 1 to 65535.")
    try:  # viser would wait for ever
        socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise CommandError(f"--host {host} is not an address of this machine ({error.strerror}).") from error
    from splatad_ns.simulation import Scenario, Simulator  # PyTorch would slow the other verbs
    from splatad_ns.simulation.scenario import lighting_named
    from splatad_ns.simulation.splat_scene import SplatScene
    from splatad_ns.terrain.file import Terrain, holds_terrain, load_terrain

    given = Scenario.load(scenario) if scenario else Scenario()
    given = given if lighting is None else given.with_lighting(lighting_named(lighting))
    scene: Simulator | SplatScene | Terrain
    if file.suffix.lower() in (".ply", ".splat"):
        _check_lighting_only(given, "a splat file")
        scene = SplatScene.load(file, up, choose_device(device))
    elif not up and holds_terrain(file):
        _check_lighting_only(given, "a terrain")
        scene = load_terrain(file, choose_device(device))
    elif file.is_file() and file.suffix.lower() not in ("", ".safetensors", ".yml"):
        raise CommandError(f"{file} is of no kind that can be shown. Give a .ply, a .splat or a .safetensors scene.")
    elif up:
        raise CommandError("--up is for a .ply or a .splat. A scene or a terrain has z up.")
    else:
        scene = given.apply(Simulator.load(file, choose_device(device)))
    from splatad_ns.viewer.app import FileViewer
    from splatad_ns.viewer.subjects import subject_of

    viewer = FileViewer(subject_of(scene), given, host, port, size)
    address = f"[{host}]" if ":" in host else host
    say(f"Showing {file} at http://{address}:{viewer.server.get_port()} until Ctrl+C.")
    with suppress(KeyboardInterrupt):
        while True:
            viewer.step()
    viewer.server.stop()


def _check_lighting_only(scenario: "Scenario", shown: str) -> None:
    if others := scenario.entry.model_dump(exclude_defaults=True).keys() - {"version", "lighting"}:
        raise CommandError(f"{scenario.path}: {shown} is no drive, so it takes no {min(others)}. Leave that out.")
