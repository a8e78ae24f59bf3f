"""Terrain in a camera: the layer that traces it, and a picture of that layer alone."""

import math
from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import max_pool2d

from splatad_ns.lighting import tone
from splatad_ns.lighting.frustum import Frustum, PixelRays, dot, on_device
from splatad_ns.lighting.gbuffer import GBuffer
from splatad_ns.lighting.settings import Lighting
from splatad_ns.lighting.shading import shade
from splatad_ns.render.frame import Frame, Shot, render_frame
from splatad_ns.render.relight import passes_without_vehicle
from splatad_ns.terrain.daylight import SKYLIGHT
from splatad_ns.terrain.placed import Placed

STRIDE, TILE = 2, 4
"""Rays between the points that are kept, and along the side of a square that shares a guess."""
SLACK, SLACK_METRES = 1.02, 0.3
"""A guess is so many times the remembered distance, and so much more."""
SKY = 1e6
"""Metres at which a ray that met nothing is remembered."""
TOLERANCE = 0.04
"""Metres by which a traced point may lie off its surface."""
NEAR = 0.05
"""Metres from the camera within which nothing shows."""
SHADOW_PIXELS = 1.5
"""Pixels to a texel of a shadow map."""
SAMPLES = 2
"""Rays along each side of a pixel."""


@dataclass
class History:
    """What the last frame of a sequence hit. A wrong guess from it costs time and changes nothing."""

    points: Float[Tensor, "3 P"] | None = None

    def remember(self, rays: PixelRays, distances: Float[Tensor, "H W"]) -> None:
        """Keeps the points that a frame's rays met, for the next frame."""
        reach = max_pool2d(distances.where(distances > 0, SKY)[None], STRIDE, ceil_mode=True)
        self.points = (rays.origins[:, ::STRIDE, ::STRIDE] + rays.directions[:, ::STRIDE, ::STRIDE] * reach).flatten(1)

    def guesses(self, camera: Frustum) -> Float[Tensor, "H W"] | None:
        """A distance for each pixel: that of the farthest remembered point near it, or infinity if there is none."""
        if self.points is None:
            return None
        rows, columns = (math.ceil(side / TILE) for side in camera.shape)
        local = camera.local_tensor(self.points)
        x, y, z = local
        column, row = camera.lens.project(x, y, z.clamp(min=1e-3))
        # What falls outside is gathered in a border, which is then cut off.
        column = column.div_(TILE).add_(1).clamp_(0, columns + 1).long()
        row = row.div_(TILE).add_(1).clamp_(0, rows + 1).long()
        places = row.mul_(columns + 2).add_(column).mul_(z > 1e-3)
        farthest = z.new_zeros(rows + 2, columns + 2)
        farthest.view(-1).scatter_reduce_(0, places, dot(local, local).sqrt_(), "amax")
        farthest = farthest[1:-1, 1:-1]
        tiles = max_pool2d(farthest.where(farthest > 0, torch.inf)[None], 3, 1, 1)[0].mul_(SLACK).add_(SLACK_METRES)
        return tiles.repeat_interleave(TILE, 0).repeat_interleave(TILE, 1)[: camera.lens.height, : camera.lens.width]


@dataclass(frozen=True, eq=False)
class TerrainLayer:
    """Terrain on its own, with its sky."""

    placed: Placed
    recorded: float = 1.0
    """The share of the day's light that is kept. At 0 the colour is the albedo, without the day's shadows."""
    samples: int = SAMPLES
    history: History | None = None

    def draw(self, shot: Shot, below: Frame | None) -> Frame:
        """Traces several samples for each pixel, as a first layer."""
        fine = self.gbuffer(shot.frustum, shot.viewpoint.time)
        casters = [self.placed.caster]
        return Frame(fine.colour, fine.depth, fine.alpha, lambda _: fine, lambda: casters, samples=self.samples)

    def gbuffer(self, camera: Frustum, time: float = 0.0, rays: PixelRays | None = None) -> GBuffer:
        """The surfaces by day, with a pixel for each sample. `rays` replace the samples' own, for a rolling shutter."""
        placed, daylight, history = self.placed, self.placed.daylight, self.history
        fine = camera.shrunk(1 / self.samples)
        rays = rays or fine.rays(placed.device)
        guesses = history.guesses(fine) if history else None
        spread = camera.lens.pixel_angle
        traced = placed.trace(rays.origins, rays.directions, near=NEAR, spread=spread, time=time, guesses=guesses)
        if history:
            history.remember(rays, traced.distances)

        colours = tone.to_srgb(traced.albedo * on_device(daylight.gain, placed.device)[:, None, None])
        albedo = GBuffer(
            camera=fine,
            colour=colours.permute(1, 2, 0),
            sky=(traced.distances == 0).float(),
            alpha=torch.ones_like(traced.distances),
            depth=traced.distances * rays.forward,
            points=rays.points(traced.distances),
            normals=traced.normals,
            tolerance=TOLERANCE,
            material=torch.stack([traced.roughness, traced.specular]),
            crisp=True,
            coarseness=SHADOW_PIXELS * self.samples,
        )
        if self.recorded:
            lit = shade(albedo, Lighting(recorded=0, ambient=SKYLIGHT), [daylight.sun], [placed.caster])
            lit = lit.permute(2, 0, 1)
            colours = lit.contiguous() if self.recorded >= 1 else colours.lerp(lit, self.recorded)
        colours = daylight.with_atmosphere(colours, traced, rays.directions, placed.view_distance)
        return replace(albedo, colour=colours.permute(1, 2, 0))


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
