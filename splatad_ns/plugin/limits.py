"""The values that the model's numeric flags may take."""

import math
from dataclasses import fields, is_dataclass
from typing import Any

from splatad_ns.plugin.messages import RunError

SHARE, WIDTH = (0, 1), (1, 1024)
LIMITS = {
    "feature_channels": (0, 1024),
    "embedding_channels": (0, 1024),
    "camera_decoder_width": WIDTH,
    "lidar_decoder_width": WIDTH,
    "trajectory_knot_spacing": (0.01, math.inf),
    "seeding.range_preference": (0, 10),
    "seeding.view_preference": (0.001, math.inf),
    "seeding.actor_share": SHARE,
    "seeding.scale": (0.001, math.inf),
    "seeding.opacity": (0.01, 0.99),
    "kept_rays": (0.01, 1),
    "max_gaussians": (1, 2**31 - 1),
    "rounds": (1, math.inf),
    **dict.fromkeys(("start", "stop", "warm_up", "settled", "quarter_size_until", "half_size_until"), SHARE),
}
"""By the end of a setting's dotted name. Any other number must be finite and not negative."""


def check_limits(config: Any, prefix: str) -> None:
    for field in fields(config):
        name, value = f"{prefix}.{field.name}", getattr(config, field.name)
        if is_dataclass(value):
            check_limits(value, name)
        elif isinstance(value, int | float):
            least, most = next((pair for end, pair in LIMITS.items() if name.endswith(f".{end}")), (0, math.inf))
            if not (math.isfinite(value) and least <= value <= most):
                allowed = f"{least} to {most}" if math.isfinite(most) else f"a finite number, {least} or more"
                raise RunError(f"{name.replace('_', '-')} is {value}. Give {allowed}.")
