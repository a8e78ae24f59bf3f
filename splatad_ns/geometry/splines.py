"""Learned values that change over time. Each curve takes one time or many, and never waits for the device."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import ArrayLike
from torch import Tensor


def locate(knots: Sequence[float] | np.ndarray, times: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The knot before each time, and the share of the way to the next. Beyond the knots, that share leaves 0 to 1."""
    knots = np.asarray(knots)
    before = np.clip(np.searchsorted(knots, times, side="right") - 1, 0, len(knots) - 2)
    return before, (times - knots[before]) / (knots[before + 1] - knots[before])


def linear(values: Float[Tensor, "K *rest"], knots: Sequence[float] | np.ndarray, times: ArrayLike) -> Tensor:
    """Interpolates values that are given at two or more knots. Beyond those, they stay as they last were."""
    before, share = locate(knots, times)
    share = share.clip(0, 1)
    if share.ndim == 0:  # which spares training an upload
        return values[int(before)].lerp(values[int(before) + 1], float(share))
    return values[before].lerp(values[before + 1], values.new_tensor(share).view(-1, *[1] * (values.ndim - 1)))


def cubic_b_spline(controls: Float[Tensor, "K C"], places: ArrayLike) -> Float[Tensor, "*batch C"]:
    """A uniform cubic B-spline, at places from 0 to K − 3. Beyond those, it stays as it last was."""
    places = np.clip(places, 0, len(controls) - 3)
    first = np.minimum(places.astype(int), len(controls) - 4)
    u = places - first
    weights = np.stack([(1 - u) ** 3, 3 * u**3 - 6 * u**2 + 4, -3 * u**3 + 3 * u**2 + 3 * u + 1, u**3], axis=-1) / 6
    near = controls[int(first) : int(first) + 4] if u.ndim == 0 else controls[first[:, None] + np.arange(4)]
    return (near * torch.from_numpy(weights).to(controls, non_blocking=True)[..., None]).sum(dim=-2)
