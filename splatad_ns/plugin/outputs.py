"""The model's pictures for the viewer and `ns-render`. Those of the lighting cost nothing until they are read."""

import functools
import os
from collections import UserDict
from collections.abc import Callable

import torch
from torch import Tensor

from splatad_ns.drive.sensors import Camera
from splatad_ns.lighting.gbuffer import GBuffer
from splatad_ns.plugin.messages import refusing
from splatad_ns.scene.rig import Viewpoint
from splatad_ns.scene.scene import Scene
from splatad_ns.simulation import SimulationError, Simulator
from splatad_ns.simulation.scenario import lighting_named

VARIABLE = "SPLATAD_LIGHTING"
"""`ns-render` has no flag that reaches a model."""


class Outputs(UserDict[str, Tensor | Callable[[], Tensor]]):
    def __getitem__(self, name: str) -> Tensor:
        if not isinstance(value := self.data[name], Tensor):
            with torch.no_grad():
                value = self.data[name] = value()
        return value


def default_names() -> tuple[str, ...]:
    """The outputs for a command that names none: `relit` is among them only if a lighting is named."""
    return ("rgb", "depth", "accumulation", *(["relit"] if os.environ.get(VARIABLE) else []))


def outputs_of(scene: Scene, steps: int, lens: Camera, viewpoint: Viewpoint, edited: Simulator | None) -> Outputs:
    """`edited` is the viewer's scene, or a camera path's. If it has lighting, `rgb` is relit too."""
    time = min(max(viewpoint.time, scene.recording.span[0]), scene.recording.span[1])
    staging = edited.staging(time) if edited else scene.staging(viewpoint.time)
    image = scene.render_camera(lens, viewpoint, staging=staging)

    @functools.cache
    def lit() -> tuple[Simulator, GBuffer]:
        simulator = edited if edited and edited.lighting else _lit_by_default(edited or _simulator(scene, steps))
        return simulator, simulator.gbuffer(image, lens, viewpoint, staging)

    @functools.cache
    def relit() -> Tensor:
        simulator, gbuffer = lit()
        return simulator.relight(gbuffer, time, staging)

    plain = {"depth": image.depth[..., None], "accumulation": image.alpha[..., None]}
    rgb = relit if edited and edited.lighting else image.rgb
    return Outputs({"rgb": rgb, **plain, "normal": lambda: lit()[1].normal_image() / 2 + 0.5, "relit": relit})


@functools.lru_cache(1)
def _simulator(scene: Scene, steps_taken: int) -> Simulator:
    """Kept, with its shadow maps, until training takes a step."""
    return Simulator(scene)


def _lit_by_default(simulator: Simulator) -> Simulator:
    with refusing():
        try:
            return simulator.with_lighting(lighting_named(os.environ.get(VARIABLE) or "night"))
        except SimulationError as error:
            raise SimulationError(f"{VARIABLE}: {error}") from error
