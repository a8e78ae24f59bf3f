"""The small networks that turn blended features into what a sensor reports."""

import torch
from jaxtyping import Float
from torch import Tensor, nn


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(inputs, outputs, 3, padding=1)
        self.second = nn.Conv2d(outputs, outputs, 3, padding=1)
        self.skip = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.skip(x)).relu_()


class CameraDecoder(nn.Module):
    """(M, b) = network(features, ray direction, embedding); colour = (1 + M) · base colour + b"""

    def __init__(self, inputs: int, width: int, convolutional: bool) -> None:
        super().__init__()
        hidden: list[nn.Module] = (
            [Residual(inputs, width), Residual(width, width)]
            if convolutional
            else [nn.Conv2d(inputs, width, 1), nn.ReLU(inplace=True), nn.Conv2d(width, width, 1), nn.ReLU(inplace=True)]
        )
        last = nn.Conv2d(width, 6, 1)
        for parameter in last.parameters():  # so that training starts from the base colour
            parameter.data *= 0.01
        self.network = nn.Sequential(*hidden, last)

    def forward(self, base: Float[Tensor, "H W 3"], inputs: Float[Tensor, "H W C"]) -> Float[Tensor, "H W 3"]:
        gain, bias = self.network(inputs[None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1)[0].split(3, dim=-1)
        return torch.addcmul(base + bias, gain, base)


class LidarDecoder(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        layers = [nn.Linear(inputs, width), nn.ReLU(inplace=True), nn.Linear(width, width), nn.ReLU(inplace=True)]
        self.network = nn.Sequential(*layers, nn.Linear(width, 2))

    def forward(self, inputs: Float[Tensor, "R C"]) -> tuple[Float[Tensor, " R"], Float[Tensor, " R"]]:
        """The intensity, and the logit of the chance that the ray is dropped."""
        intensity, drop = self.network(inputs).unbind(dim=1)
        return intensity.sigmoid(), drop
