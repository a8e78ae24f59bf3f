"""The edges that stay at the same pixels in a camera's images. Lengths are in pixels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from scipy import ndimage, spatial

from splatad_ns.geometry.neighbourhoods import labelled

BLACK = 16.0
"""Added to pixel values before their logarithm is taken, so that noise in the dark is not taken for contrast."""
FAINT = 0.008
"""A change in log brightness per pixel that counts as half an edge."""
FINE, COARSE = 1.0, 4.0
"""Two blurs. An edge is steeper under the first than under the second, and smooth shading is not."""
STEADY = 0.7
"""The least steadiness of a curve's pixels."""
CHANCE = 0.4
"""By chance, streaky texture exceeds `STEADY` by up to this over the square root of the number of images."""
ONE_DIRECTION = 0.9
"""How well the directions around a pixel must agree. At a corner or a junction they do not, and a curve ends."""
LONGEST_GAP, SHARPEST_BEND = 10, math.radians(10)
"""Between one pixel of a curve and the next."""
WOBBLE = 0.2
"""The median shift between images beyond which a curve is not rigid. The vehicle's shadow, lane lines and other
vehicles stay about in place, but shift as the vehicle pitches and steers."""
CLIPPED = 250
"""An overexposed surface bleeds past its edge by a varying amount, so an edge beside one may wobble twice as far."""

Map = Float[np.ndarray, "H W"]
Pixels = Bool[np.ndarray, "H W"]


class Edges(NamedTuple):
    steadiness: Map
    """On the middle line of an edge: 1 if every image has it in the same direction, and less if it comes and goes."""
    normals: Float[np.ndarray, "H W 2"]
    """Unit vectors across the edges, as x and y."""
    curves: Int[np.ndarray, "H W"]
    """Each smooth curve of steady pixels has a number from 1. Other pixels have 0."""
    rigid: Pixels
    """The curves that are in nearly every image, at the same place."""


def steady_edges(images: Sequence[UInt8[np.ndarray, "H W 3"]]) -> Edges:
    """Finds the edges that keep their place and direction. Their contrast may change from image to image."""
    votes, strengths = [], []
    for image in images:
        brightness = np.log(image.astype(np.float32) + BLACK)
        direction, strength = _gradient(brightness, FINE)
        sharpness = (strength - _gradient(brightness, COARSE)[1]).clip(min=0)
        votes.append(direction * sharpness**2 / (sharpness**2 + FAINT**2))
        strengths.append(strength)
    vote = np.mean(votes, axis=0)
    weighted = vote * np.abs(vote) ** 2
    nearby, weight = ndimage.gaussian_filter(weighted, 2.0), ndimage.gaussian_filter(np.abs(weighted), 2.0)
    angle = np.angle(nearby) / 2
    normals = np.stack([np.cos(angle), np.sin(angle)], axis=-1)
    steadiness = np.abs(vote) * _crests(np.median(strengths, axis=0), normals)
    smooth = (nearby * vote.conj()).real > ONE_DIRECTION * weight * np.abs(vote)
    curves = _curves(steadiness > STEADY, smooth, normals)

    clipped = ndimage.maximum_filter(np.mean([image.max(axis=2) >= CLIPPED for image in images], axis=0), size=7) > 0.5
    wobbles = _wobbles(curves, normals, strengths) / np.where(clipped, 2, 1)
    beyond_chance = _medians(steadiness, curves) > STEADY + CHANCE / math.sqrt(len(images))
    return Edges(steadiness, normals, curves, beyond_chance & (_medians(wobbles, curves) < WOBBLE))


def _gradient(brightness: Float[np.ndarray, "H W 3"], blur: float) -> tuple[np.ndarray, Map]:
    """Its direction and its size. The direction is a complex number at twice the angle, which makes opposite gradients
    equal. It is shorter than 1 where the colours disagree.
    """
    smooth = cv2.GaussianBlur(brightness, (0, 0), blur)
    x, y = cv2.Sobel(smooth, -1, 1, 0, scale=1 / 8), cv2.Sobel(smooth, -1, 0, 1, scale=1 / 8)
    xx, xy, yy = (np.einsum("hwc,hwc->hw", a, b) / 3 for a, b in ((x, x), (x, y), (y, y)))
    return (xx - yy + 2j * xy) / (xx + yy + 1e-12), np.sqrt(xx + yy)


def _across(values: Map, pixels: Pixels, normals: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The values at each offset along the normal (rows) from each of the pixels (columns)."""
    (rows, columns), (x, y) = pixels.nonzero(), normals[pixels].T
    places = [rows + offsets[:, None] * y, columns + offsets[:, None] * x]
    return ndimage.map_coordinates(values, places, order=1, mode="nearest")


def _crests(strength: Map, normals: Float[np.ndarray, "H W 2"]) -> Pixels:
    """Where the gradient is greatest across its edge. Next to the border the blur lacks data, so none is there."""
    crests = np.zeros(strength.shape, dtype=bool)
    crests[2:-2, 2:-2] = True
    behind, here, ahead = _across(strength, crests, normals, np.arange(-1, 2))
    crests[crests.nonzero()] = (here > behind) & (here >= ahead)
    return crests


def _curves(steady: Pixels, smooth: Pixels, normals: Float[np.ndarray, "H W 2"]) -> Int[np.ndarray, "H W"]:
    """Joins smooth pixels that continue each other, so a bonnet's edge runs on past the lane line that ends at it.

    The pixels of corners and junctions form curves of their own.
    """
    places, normal, plain = np.argwhere(steady)[:, ::-1], normals[steady], smooth[steady]
    a, b = spatial.KDTree(places).query_pairs(LONGEST_GAP, output_type="ndarray").T
    step = places[b] - places[a]
    parallel = np.abs((normal[a] * normal[b]).sum(axis=1)) > math.cos(SHARPEST_BEND)
    in_line = (np.abs((step * normal[[a, b]]).sum(axis=2)) < 1).all(axis=0)
    joined = np.where(plain[a] & plain[b], parallel & in_line, ~plain[a] & ~plain[b] & (np.abs(step).max(axis=1) == 1))
    curves = np.zeros(steady.shape, dtype=int)
    curves[steady] = 1 + labelled(len(places), np.column_stack([a, b])[joined])
    return curves


def _wobbles(curves: Int[np.ndarray, "H W"], normals: Float[np.ndarray, "H W 2"], strengths: Sequence[Map]) -> Map:
    """At each pixel of a curve, the median over the images of its distance from its usual place."""
    on_curve, offsets = curves > 0, np.arange(-2, 3)
    profiles = np.array([_across(strength, on_curve, normals, offsets) for strength in strengths]) ** 2
    places = offsets @ profiles / (profiles.sum(axis=1) + 1e-12)
    shifts = (places - np.median(places, axis=0))[..., None] * normals[on_curve]

    # Noise and passing scenery pull single pixels either way. A real shift is shared by a stretch of the curve.
    def pooled(values: np.ndarray) -> np.ndarray:
        canvas = np.zeros((*curves.shape, *values.shape[1:]), dtype=np.float32)
        canvas[on_curve] = values
        return cv2.GaussianBlur(canvas, (0, 0), 3.0)[on_curve]

    lengths = np.linalg.norm([pooled(shift) for shift in shifts], axis=-1) / pooled(np.ones(on_curve.sum()))
    wobbles = np.zeros(curves.shape)
    wobbles[on_curve] = np.median(lengths, axis=0)
    return wobbles


def _medians(values: Map, curves: Int[np.ndarray, "H W"]) -> Map:
    """At each pixel of a curve, the median over that curve. Other pixels get 0."""
    return np.asarray(ndimage.median(values * (curves > 0), curves, np.arange(curves.max() + 1)))[curves]
