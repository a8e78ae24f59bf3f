"""The paper's metrics for one image or one sweep."""

import functools
import socket
import warnings
from http.client import HTTPException
from pathlib import Path
from pickle import UnpicklingError

import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy.spatial import KDTree
from torch import Tensor, nn

from splatad_ns.training.similarity import masked, ssim

LPIPS_SMALLEST_SIDE = 32
DOWNLOAD_TIMEOUT = 3.0
"""Seconds of silence after which a download is given up."""


def image_metrics(
    rgb: Float[Tensor, "H W 3"], truth: Float[Tensor, "H W 3"], mask: Bool[Tensor, "H W"] | None = None
) -> dict[str, float]:
    """PSNR and SSIM over the pixels that the mask keeps."""
    rgb, truth, share = masked(rgb, truth, mask)
    error, similarity = (rgb - truth).square().mean() / share, float(ssim(rgb, truth))
    return {"psnr": float(-10 * error.log10()), "ssim": 1 - (1 - similarity) / float(share)}


def lpips(
    rgb: Float[Tensor, "H W 3"], truth: Float[Tensor, "H W 3"], mask: Bool[Tensor, "H W"] | None = None
) -> dict[str, float]:
    """LPIPS with AlexNet, by its name; or nothing, with a warning, if it cannot be computed."""
    if min(rgb.shape[:2]) < LPIPS_SMALLEST_SIDE:
        warnings.warn(f"lpips is left out: it needs images of {LPIPS_SMALLEST_SIDE} pixels a side.", stacklevel=1)
        return {}
    if (network := _lpips_network(rgb.device)) is None:
        return {}
    rgb, truth, share = masked(rgb, truth, mask)
    return {"lpips": float(network(*(x.permute(2, 0, 1)[None] for x in (rgb, truth))) / share)}


@functools.cache
def _lpips_network(device: torch.device) -> nn.Module | None:
    from torchmetrics.image import LearnedPerceptualImagePatchSimilarity  # slow to import

    # torch.hub sets no timeout, so a network that drops packets would stall it for minutes.
    timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(DOWNLOAD_TIMEOUT)
    try:
        network = LearnedPerceptualImagePatchSimilarity(net_type="alex", normalize=True)
    except (OSError, RuntimeError, EOFError, HTTPException, UnpicklingError) as error:
        cause, folder = f"{type(error).__name__}: {error}".splitlines()[0], Path(torch.hub.get_dir(), "checkpoints")
        warnings.warn(
            f"lpips is left out: AlexNet's weights could not be downloaded or read ({cause}). "
            f"To get it offline, put torchvision's file of them in {folder}.",
            stacklevel=1,
        )
        return None
    finally:
        socket.setdefaulttimeout(timeout)
    return network.to(device)


def chamfer_distance(points: Float[np.ndarray, "N 3"], truth: Float[np.ndarray, "M 3"]) -> float:
    """The squared distances to the nearest neighbour in both directions, summed, per true point; in m²."""
    workers = torch.get_num_threads()
    there, back = (KDTree(a).query(b, workers=workers)[0] for a, b in ((truth, points), (points, truth)))
    return float((np.square(there).sum() + np.square(back).sum()) / len(truth))
