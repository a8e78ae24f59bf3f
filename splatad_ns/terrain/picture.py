"""Terrain in a camera: its rays, its G-buffer, and the layer that they make."""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor

from splatad_ns.kernels.terrain import Traced
from splatad_ns.lighting import tone
from splatad_ns.lighting.frustum import Frustum, on_device
from splatad_ns.lighting.gbuffer import GBuffer
from splatad_ns.lighting.settings import Lighting
from splatad_ns.render.frame import Frame, Shot, render_frame
from splatad_ns.render.relight import passes_without_vehicle
from splatad_ns.terrain.history import History
from splatad_ns.terrain.placed import Placed, rays_of

GRAIN = 0.04
"""Metres, as in `GBuffer`."""
NEAR = 0.05
"""Metres from the camera within which nothing shows."""
SHADOW_PIXELS = 1.5
"""To a texel of a shadow map."""
SAMPLES = 2
"""Along each side of a pixel."""


@dataclass(frozen=True)
class TracedView:
    """What a camera's samples meet."""

    fine: Frustum
    """The camera, with a pixel for each sample."""
    samples: int
    origins: Float[Tensor, "3 #H #W"]
    directions: Float[Tensor, "3 H W"]
    forward: Float[Tensor, "H W"]
    """The z that each ray gains in a metre."""
    traced: Traced

    @staticmethod
    def of(
        placed: Placed,
        camera: Frustum,
        time: float = 0.0,
        samples: int = SAMPLES,
        history: History | None = None,
        rays: tuple[Tensor, Tensor, Tensor] | None = None,
    ) -> "TracedView":
        """`rays` take the place of `rays_of` the fine camera, as for a rolling shutter."""
        fine = camera.shrunk(1 / samples)
        origins, directions, forward = rays or rays_of(fine, placed.device)
        guesses = history.guesses(fine) if history else None
        traced = placed.trace(origins, directions, near=NEAR, spread=1 / camera.fx, time=time, guesses=guesses)
        if history:
            history.remember(origins, directions, traced.distances)
        return TracedView(fine, samples, origins, directions, forward, traced)


def gbuffer_of(sight: TracedView, placed: Placed, recorded: float = 1.0) -> GBuffer:
    """Like the splats', its colour is a picture by day. Where the `recorded` light is to be replaced, it is the
    albedo, and the day's shadows leave no trace."""
    gain = on_device(placed.daylight.gain, placed.device)[:, None, None]
    traced, colours = sight.traced, tone.to_srgb(sight.traced.albedo * gain)
    gbuffer = GBuffer(
        camera=sight.fine,
        colour=colours.permute(1, 2, 0),
        sky=(traced.distances == 0).float(),
        alpha=torch.ones_like(traced.distances),
        depth=traced.distances * sight.forward,
        points=torch.addcmul(sight.origins, sight.directions, traced.distances),
        normals=traced.normals,
        grain=GRAIN,
        finish=traced.finish,
        crisp=True,
        coarseness=SHADOW_PIXELS * sight.samples,
    )
    if recorded:
        lit = placed.daylight.shone_on(gbuffer, [placed.caster]).permute(2, 0, 1)
        colours = lit.contiguous() if recorded >= 1 else colours.lerp(lit, recorded)
    colours = placed.daylight.through_air(colours, traced, sight.directions, placed.view_distance)
    return replace(gbuffer, colour=colours.permute(1, 2, 0))


@dataclass(frozen=True, eq=False)
class TerrainLayer:
    """Terrain on its own, with its sky."""

    placed: Placed
    recorded: float = 1.0
    """The share of the day's light that is kept."""
    samples: int = SAMPLES
    history: History | None = None

    def draw(self, shot: Shot, below: Frame | None) -> Frame:
        """Traces several samples for each pixel."""
        traced = TracedView.of(self.placed, shot.frustum, shot.viewpoint.time, self.samples, self.history)
        fine = gbuffer_of(traced, self.placed, self.recorded)
        casters = [self.placed.caster]
        return Frame(fine.colour, fine.depth, fine.alpha, lambda _: fine, lambda: casters, samples=self.samples)


def render(
    placed: Placed,
    camera: Frustum,
    time: float = 0.0,
    lighting: Lighting | None = None,
    samples: int = SAMPLES,
    history: History | None = None,
) -> Float[Tensor, "H W 3"]:
    """A picture of a terrain on its own, in sRGB from 0 to 1."""
    layer = TerrainLayer(placed, lighting.recorded if lighting else 1, samples, history)
    return render_frame(Shot.still(camera, time), [layer], passes_without_vehicle(lighting, "A terrain")).rgb
