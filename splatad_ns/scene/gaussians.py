"""The scene's one set of Gaussians."""

from dataclasses import replace

import torch
from jaxtyping import Float, Int32
from torch import Tensor, nn

from splatad_ns.kernels.chunks import bound_chunks
from splatad_ns.kernels.pipeline import Cloud

LIDAR_BIAS = "lidar_biases"


def cloud_of(params: dict[str, Tensor]) -> Cloud:
    """With the opacities that a camera sees."""
    opacities = params["opacities"] - params[LIDAR_BIAS].clamp(min=0) if LIDAR_BIAS in params else params["opacities"]
    return Cloud(params["means"], params["quats"], params["scales"], opacities, params["features"], raw=True)


class Gaussians(nn.Module):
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
    def blank(count: int, feature_channels: int) -> "Gaussians":
        shapes = {"means": (3,), "quats": (4,), "scales": (3,), "opacities": (), "features": (3 + feature_channels,)}
        params = {name: torch.zeros(count, *shape) for name, shape in shapes.items()}
        return Gaussians(params, torch.zeros(count, dtype=torch.int32))

    def __len__(self) -> int:
        return len(self.body_ids)

    @property
    def lidar_biases(self) -> Float[Tensor, " N"] | None:
        return self.params.get(LIDAR_BIAS)

    def cloud(self) -> Cloud:
        if self._chunks is not None and (torch.is_grad_enabled() or self._bounded != self._edition()):
            self._chunks = None
        return replace(cloud_of(dict(self.params.items())), body_ids=self.body_ids, chunks=self._chunks)

    def prepare_culling(self) -> None:
        """Makes renders skip what they cannot see without reading it, until the Gaussians change, move to another
        device or are rendered with gradients. Call it again after a change through `.data`, which leaves no trace."""
        self._chunks = bound_chunks(self.params["means"], self.params["scales"], self.body_ids)
        self._bounded = self._edition()

    def _edition(self) -> list[tuple[int, ...]]:
        arrays = (self.params["means"], self.params["scales"], self.body_ids)
        return [(id(array), array.data_ptr(), 0 if array.is_inference() else array._version) for array in arrays]
