"""The lighting pass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from splatad_ns.errors import SimulationError
from splatad_ns.lighting.lights import Light
from splatad_ns.lighting.settings import Lighting
from splatad_ns.lighting.shading import shade
from splatad_ns.render.frame import Frame


@dataclass(frozen=True)
class Relight:
    """Shades a frame's G-buffer. `lights` are all that shine, in the world's frame."""

    lighting: Lighting
    lights: Sequence[Light]

    def __call__(self, frame: Frame) -> Frame:
        """The frame with its colours relit, and with its normals."""
        gbuffer = frame.gbuffer(self.lighting)
        rgb = shade(gbuffer, self.lighting, self.lights, frame.casters())
        return replace(frame, rgb=rgb, normals=gbuffer.normal_image())


def passes_without_vehicle(lighting: Lighting | None, subject: str) -> list[Relight]:
    """The passes for a `subject` with no vehicle and no road, and so no headlights and no street lamps."""
    if lighting and (bodies := [light.fixed_to for light in lighting.given_lights if light.fixed_to]):
        raise SimulationError(f"{subject} has no '{bodies[0]}' to fix a light to. Leave out fixed_to.")
    return [Relight(lighting, lighting.given_lights)] if lighting else []
