"""The colours of the templates, and how measured ones become albedo."""

import numpy as np
import torch
from jaxtyping import Bool, Float, Float64

from splatad_ns.kernels.packets import Template
from splatad_ns.lighting import tone

SRGB = np.zeros((len(Template), 3))
for _template, _colour in {
    Template.GROUND: (0.60, 0.57, 0.52),
    Template.GRASS: (0.39, 0.47, 0.24),
    Template.ROAD: (0.41, 0.41, 0.42),
    Template.WATER: (0.18, 0.27, 0.29),
    Template.DECK: (0.52, 0.51, 0.49),
    Template.ROOF: (0.66, 0.45, 0.36),
    Template.WALL: (0.80, 0.76, 0.68),
    Template.BUSH: (0.34, 0.46, 0.21),
    Template.TREE: (0.34, 0.47, 0.21),
    Template.WOOD: (0.40, 0.33, 0.26),
    Template.POLE: (0.36, 0.38, 0.39),
    Template.CAR: (0.62, 0.63, 0.65),
}.items():
    SRGB[_template] = _colour

WALLS = np.array([(0.82, 0.78, 0.70), (0.80, 0.72, 0.58), (0.84, 0.82, 0.78), (0.78, 0.68, 0.60), (0.73, 0.72, 0.69)])
"""No aerial picture shows them."""
PAINTS = np.array([(0.85, 0.85, 0.84), (0.6, 0.62, 0.64), (0.25, 0.26, 0.29), (0.2, 0.29, 0.45), (0.55, 0.14, 0.13)])
"""Of cars."""
LEAST_KNOWN = 20
_LUMA = np.array([0.3, 0.6, 0.1])


def linear(srgb: Float[np.ndarray, "... 3"]) -> Float64[np.ndarray, "... 3"]:
    """Clips an array of sRGB colours to 0 to 1, and decodes it to linear light."""
    return tone.to_linear(torch.from_numpy(np.clip(srgb, 0, 1))).numpy()


def is_green(colours: Float[np.ndarray, "... 3"]) -> Bool[np.ndarray, " ..."]:
    """Which sRGB colours are those of plants."""
    red, green, blue = np.moveaxis(colours, -1, 0)
    return (2 * green - red - blue > 0.09 * green) & (green > 0.98 * red)


def luma(srgb: Float[np.ndarray, "... 3"]) -> Float64[np.ndarray, " ..."]:
    """The perceived brightness of sRGB colours."""
    return srgb @ _LUMA


def or_else(measured: Float[np.ndarray, "N 3"], otherwise: Float[np.ndarray, "#N 3"]) -> Float64[np.ndarray, "N 3"]:
    """The measured colours, with their NaNs replaced by other colours."""
    return np.where(np.isfinite(measured), measured, otherwise)


def typical(measured: Float[np.ndarray, "N 3"], template: Template) -> Float64[np.ndarray, " 3"]:
    """The median of the colours that are known, or the template's colour if they are too few."""
    known = measured[np.isfinite(measured[:, 0])]
    return np.median(known, axis=0) if len(known) >= LEAST_KNOWN else SRGB[template]


def unshaded(measured: Float[np.ndarray, "N 3"], template: Template) -> Float64[np.ndarray, "N 3"]:
    """Takes out of plants' colours the shadows and the haze that an aerial picture has. Rendering adds its own."""
    lifted = measured * (luma(SRGB[template]) / luma(measured).clip(0.03))[:, None] ** 0.7
    return 0.55 * lifted + 0.45 * SRGB[template]
