"""`Part`: something that a scene learns."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from torch import Tensor, nn

from splatad_ns.kernels.penalties import Penalty

Regularisers = Mapping[str, Tensor | Sequence[Penalty]]
"""Each is a scalar for autograd, or the sum of some penalties in closed form, which launch nothing of their own."""


class Part(nn.Module):
    """A module that says how it is trained. Its rates and weights are the settings of the names that it gives."""

    rate: ClassVar[str]

    def parameter_groups(self) -> dict[str, list[nn.Parameter]]:
        """The parameters, by the name of their learning rate. By default, all have `rate`."""
        return {self.rate: list(self.parameters())}

    def penalties(self, sensor: int, time: float) -> Regularisers:
        """The regularisers for a step on that sensor's capture at that time, by the name of their weight."""
        return {}
