"""The scene's one set of Gaussians."""

from dataclasses import replace
from typing import Any

import torch
from jaxtyping import Float, Int32
from torch import Tensor, nn

from splatad_ns.kernels.pipeline import Gaussians, bound_chunks
from splatad_ns.scene.kept import edition, kept
from splatad_ns.scene.part import Part

LIDAR_BIAS = "lidar_biases"


def gaussians_of(params: dict[str, Tensor]) -> Gaussians:
    """Parameters as the kernels take them, with the opacities that a camera sees."""
    opacities = params["opacities"]
    if LIDAR_BIAS in params:
        opacities = kept(_seen_by_cameras, opacities, params[LIDAR_BIAS])
    return Gaussians(params["means"], params["quats"], params["scales"], opacities, params["features"], raw=True)


def _seen_by_cameras(opacities: Tensor, lidar_biases: Tensor) -> Tensor:
    return opacities - lidar_biases.clamp(min=0)


class GaussianParameters(Part):
    """`params` has the names that gsplat's strategies expect: `means` in the frame of each Gaussian's body, `quats`,
    logarithmic `scales`, `opacities` as logits, and `features`, of which the first three are the base colour.

    It may have `lidar_biases`: the logit that a lidar sees less the one that a camera sees. `opacities` is then the
    greater of the two, so that densification keeps a Gaussian which either sensor needs.
    """

    body_ids: Int32[Tensor, " N"]

    def __init__(self, params: dict[str, Tensor], body_ids: Int32[Tensor, " N"]) -> None:
        super().__init__()
        self.params = nn.ParameterDict({name: nn.Parameter(values) for name, values in params.items()})
        self.register_buffer("body_ids", body_ids)
        self._chunks: Tensor | None = None
        self._bounded: list[tuple[int, ...]] = []

    @staticmethod
    def blank(count: int, feature_channels: int) -> "GaussianParameters":
        """Zeros in the right shapes, for a stored scene to be loaded into."""
        shapes = {"means": (3,), "quats": (4,), "scales": (3,), "opacities": (), "features": (3 + feature_channels,)}
        params = {name: torch.zeros(count, *shape) for name, shape in shapes.items()}
        return GaussianParameters(params, torch.zeros(count, dtype=torch.int32))

    def __len__(self) -> int:
        return len(self.body_ids)

    @property
    def lidar_biases(self) -> Float[Tensor, " N"] | None:
        return self.params.get(LIDAR_BIAS)

    def tensors(self) -> Gaussians:
        """The Gaussians as the kernels take them, with the opacities that a camera sees."""
        chunks = self._chunks if not torch.is_grad_enabled() and self._bounded == self._edition() else None
        return replace(gaussians_of(dict(self.params.items())), body_ids=self.body_ids, chunks=chunks)

    def parameter_groups(self) -> dict[str, list[nn.Parameter]]:
        """Each attribute has a rate of its own name."""
        return {name: [values] for name, values in self.params.items()}

    def prepare_culling(self) -> None:
        """Makes renders without gradients skip what they cannot see, until the Gaussians change or move to another
        device. Call it again after a change through `.data`, which leaves no trace."""
        self._chunks = bound_chunks(self.params["means"], self.params["scales"], self.body_ids)
        self._bounded = self._edition()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self._chunks is not None:  # a copy's tensors lie elsewhere
            self.prepare_culling()

    def _edition(self) -> list[tuple[int, ...]]:
        return [edition(array) for array in (self.params["means"], self.params["scales"], self.body_ids)]
