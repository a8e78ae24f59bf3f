"""The figures of Hess et al., "SplatAD", CVPR 2025, measured on an A100, in the names and units of our tables."""

from collections.abc import Iterable
from dataclasses import dataclass

PANDASET, ARGOVERSE2, NUSCENES = "PandaSet", "Argoverse 2", "nuScenes"
FULL = "Full"

_COLUMNS = (
    *("psnr", "ssim", "lpips", "megapixels_per_sec"),
    *("depth_median_l2", "intensity_rmse", "ray_drop_accuracy", "chamfer_distance", "megarays_per_sec"),
    "training_minutes",
)
_BY_DATASET = {
    ("novel_view", PANDASET): (26.70, 0.814, 0.193, 104.1, 0.01, 0.059, 0.967, 1.6, 19.5, 60),
    ("novel_view", ARGOVERSE2): (28.40, 0.826, 0.271, 133.8, 0.02, 0.052, 0.926, 2.8, 9.5, 72),
    ("novel_view", NUSCENES): (27.53, 0.849, 0.302, 104.3, 0.02, 0.036, 0.938, 1.7, 5.7, 72),
    ("reconstruction", PANDASET): (29.74, 0.893, 0.175, 104.1, 0.02, 0.053, 0.974, 1.6, 17.4, 60),
}

_ABLATION_COLUMNS = ("psnr", "lpips", "depth_median_l2", "chamfer_distance", "megapixels_per_sec", "megarays_per_sec")
ABLATIONS: dict[str, tuple[float | None, ...]] = {
    FULL: (27.54, 0.255, 0.02, 2.0, 114.1, 11.4),
    "No camera rolling shutter": (27.48, 0.258, 0.02, 2.1, 116.3, 11.5),
    "MLP in place of the CNN": (27.23, 0.264, 0.02, 2.2, 178.0, 11.6),
    "No antialiasing": (27.60, 0.268, 0.02, 1.5, 114.5, 11.0),
    "No sensor embeddings": (27.28, 0.264, 0.02, 2.1, 121.0, 11.5),
    "No velocity optimisation": (27.55, 0.257, 0.02, None, 114.1, 11.4),
    "No lidar rolling shutter": (27.42, 0.260, 0.03, 2.1, 114.2, 12.2),
    "No MCMC": (27.35, 0.259, 0.01, 2.1, 130.6, 14.1),
    "Expected range in place of median": (27.54, 0.255, 0.02, 4.9, 114.1, 11.4),
}

_FRECHET = {
    "lane_0m": 276.3,
    "lane_2m": 520.7,
    "lane_3m": 647.2,
    "up_1m": 613.2,
    "actors_rotated": 355.1,
    "actors_moved": 345.1,
}


_CAVEAT = (
    "The paper's figures come from the authors' release, on an A100. Its lidar blur is 0.0172 deg² for every lidar, "
    "and ours follows the beams' divergence. See docs/batch.md for all differences."
)
_PEDESTRIANS = (
    "On PandaSet and Argoverse 2 the release leaves pedestrians in the static world. Here they are actors, and are "
    "rotated and moved with the others."
)
_CAVEATS_BY_DATASET = {
    PANDASET: _PEDESTRIANS,
    ARGOVERSE2: _PEDESTRIANS,
    NUSCENES: "The presets' ten nuScenes scenes have not been confirmed to be the paper's.",
}
_CAVEATS_BY_ROW = {
    "No MCMC": "Without MCMC the release prunes below an opacity of 0.1, splits above 0.5 m and has no cap. "
    "Ours uses 0.005, 0.2 m and max-gaussians."
}


@dataclass(frozen=True)
class Published:
    data: str
    """What the paper measured them on."""
    metrics: dict[str, float]


def caveats(row: str, datasets: Iterable[str | None]) -> list[str]:
    """Where even the presets differ from the release, for figures on these datasets beside a row of the paper."""
    found = [_CAVEAT, *(_CAVEATS_BY_DATASET.get(dataset or "") for dataset in datasets), _CAVEATS_BY_ROW.get(row)]
    return list(dict.fromkeys(filter(None, found)))


def of_dataset(protocol: str, row: str | None, dataset: str | None) -> Published | None:
    """The paper's figures on one dataset, which it gives for the full method only."""
    if row != FULL or dataset is None or (values := _BY_DATASET.get((protocol, dataset))) is None:
        return None
    return Published(dataset, dict(zip(_COLUMNS, values, strict=True)))


def overall(protocol: str, row: str | None) -> Published | None:
    """The paper's figures for a row of its ablations, over all its data."""
    if protocol == "novel_view" and row is not None:
        pairs = zip(_ABLATION_COLUMNS, ABLATIONS[row], strict=True)
        return Published("its three datasets", {name: value for name, value in pairs if value is not None})
    return Published("its data", _FRECHET) if (protocol, row) == ("extrapolation", FULL) else None
