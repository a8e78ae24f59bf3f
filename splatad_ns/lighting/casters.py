"""Gaussians as shadow casters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Float64
from torch import Tensor

from splatad_ns.kernels.pipeline import Gaussians
from splatad_ns.kernels.shadows import Page, render_pages
from splatad_ns.lighting.frustum import Frustum

SURE, VAGUE = 0.5, 1.5
"""The least scale, in tolerances, up to which a Gaussian marks a measured surface, and from which it is only paint."""


@dataclass(frozen=True, eq=False)
class SplatCaster:
    gaussians: Gaussians
    world_from_body: Float64[np.ndarray, "B 4 4"]
    present: Bool[np.ndarray, " B"]
    tolerance: float
    radii: Float[np.ndarray, " B"] | None = None
    """Of spheres about the bodies' origins that hold them. With these, a view that shows none costs nothing."""

    def __call__(self, views: Sequence[Frustum]) -> list[Float[Tensor, "H W"] | None]:
        """Renders the depths at which the Gaussians block the light, as a `Caster`."""
        pages = {index: page for index, view in enumerate(views) if (page := self._page(view))}
        rendered = render_pages(self.gaussians, list(pages.values()), self.tolerance, SURE)
        depths = dict(zip(pages, rendered, strict=True))
        return [depths.get(index) for index in range(len(views))]

    def _page(self, view: Frustum) -> Page | None:
        present, lens = self.present, view.lens
        if self.radii is not None:
            present = present & view.touches(self.world_from_body[:, :3, 3], self.radii)
        if not present.any():
            return None
        view_from_body = view.view_from_world @ self.world_from_body
        return Page(lens.matrix, lens.width, lens.height, view.near, view.far, view.parallel, view_from_body, present)
