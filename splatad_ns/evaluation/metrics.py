"""The metrics of one image or one sweep: the paper's, and the count of phantom returns."""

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

from splatad_ns.drive.lane import Lane, road_height
from splatad_ns.drive.log import SweepCapture
from splatad_ns.drive.motion import compensate
from splatad_ns.kernels.ssim import masked, ssim
from splatad_ns.scene.recording import Recording
from splatad_ns.sensors import Sweep

LPIPS_SMALLEST_SIDE = 32
DOWNLOAD_TIMEOUT = 3.0
"""Seconds of silence after which a download is given up."""
ALONE, ALONE_SHARE = 1.0, 0.05
"""Metres from every real return, and at least this share of the range. Nearer to one, a return is of a real thing whose
outline is a little off."""
CLEARANCE, GROUND_RETURNS = 0.4, 32
"""Metres above the lowest of so many real returns around it. A grazing ray ends far short on a road that is a little
too high, and that is no obstacle."""
SHORT = 0.1
"""The share of the real range by which a return must fall short of it."""
AHEAD = 10.0
"""Seconds of the vehicle's path that are searched."""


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


def phantoms(render: Sweep, truth: Sweep, capture: SweepCapture, recording: Recording) -> Bool[np.ndarray, " R"]:
    """The rays of a render that return well in front of what the real ones met, or in the lane that the vehicle then
    drove through. Both sweeps have the same rays."""
    lidar, ego = capture.sensor, recording.ego
    ours, theirs = (compensate(sweep, lidar, ego, capture.time) for sweep in (render, truth))
    end = float(np.clip(ego.times[-1], capture.time, capture.time + AHEAD))
    lane = Lane(ego, recording.sensors, road_height(lidar, truth), (capture.time, end))
    suspect = render.returned & ((render.ranges < (1 - SHORT) * truth.ranges) | lane.holds(ours))
    if len(real := theirs[truth.returned]):
        suspect[suspect] = stand_alone(ours[suspect], render.ranges[suspect], real)
    return suspect


def stand_alone(
    points: Float[np.ndarray, "N 3"], ranges: Float[np.ndarray, " N"], real: Float[np.ndarray, "M 3"]
) -> Bool[np.ndarray, " N"]:
    """Which simulated returns lie above the ground, and away from all the `real` ones."""
    distances, _ = KDTree(real).query(points)
    _, around = KDTree(real[:, :2]).query(points[:, :2], range(1, min(GROUND_RETURNS, len(real)) + 1))
    raised = points[:, 2] > real[around, 2].min(axis=1) + CLEARANCE
    return raised & (distances > np.maximum(ALONE, ALONE_SHARE * ranges))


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
