"""Real lenses, and their models written out from the published equations in PyTorch, for any dtype."""

import math

import torch

from splatad_ns.sensors import Distortion, Lens

# Width, height, fx, fy, cx and cy, with the first pixel's centre at (0.5, 0.5).
LENSES = {
    "barrel": Lens.of(1920, 1216, 967.5, 972.8, 960.5, 608.5, Distortion("pinhole", (-0.333, 0.102, -1e-3, 1.3e-3, 0))),
    "folding": Lens.of(1280, 800, 700, 710, 630, 410, Distortion("pinhole", (-0.31, 0, 1e-3, -2e-3))),
    "all of OpenCV": Lens.of(
        1280,
        960,
        900,
        880,
        650,
        470,
        Distortion("pinhole", (0.9, 0.2, 2e-3, -3e-3, 0.01, 1.2, 0.4, 0.05, 4e-3, -2e-3, -5e-3, 1e-3, 0.03, -0.02)),
    ),
    "fisheye": Lens.of(
        1280, 704, 284.3, 247.7, 642.4, 345.2, Distortion("fisheye", (0.0933, -0.0043, 0.0059, -0.0024))
    ),
    "circle": Lens.of(1000, 1000, 290, 290, 500, 500, Distortion("fisheye", (0, 0, 0, 0), math.radians(95))),
    "ftheta": Lens.of(
        1920, 1080, 1, 1, 955, 545, Distortion("ftheta", (0, 930, 12, -40, 9, -1.5, 1.01, 0.004, -0.003))
    ),
    "ftheta backward": Lens.of(
        1920, 1080, 1, 1, 955, 545, Distortion("ftheta-backward", (0, 1.07e-3, -2e-8, 6e-11, 0, 0))
    ),
    "mei": Lens.of(
        1400, 1400, 1336.3, 1335.8, 717.4, 706.3, Distortion("mei", (2.2134, 0.0168, 1.6549, 4.2e-4, 4.2e-4))
    ),
    "mei under 1": Lens.of(1280, 960, 620, 625, 640, 480, Distortion("mei", (0.9, -0.2, 0.05))),
}


def to_pixel(lens, point):
    """Without any limit, so a model folds back wherever its equations do."""
    model, k = lens.distortion.model, list(lens.distortion.coefficients)
    x, y, z = point.unbind(dim=-1)
    if model == "pinhole":
        a, b = _tilted(*_opencv(x / z, y / z, *k[:12]), *k[12:])
    elif model == "mei":
        under = z + k[0] * point.norm(dim=-1)
        a, b = _opencv(x / under, y / under, *k[1:])
    else:
        aside = (x * x + y * y).sqrt()
        radius = _radius(model, k, torch.atan2(aside, z))
        c, d, e = k[6:] or (1, 0, 0)
        a, b = (c * x + d * y) * radius / aside, (e * x + y) * radius / aside
    return torch.stack([lens.fx * a + lens.cx, lens.fy * b + lens.cy], dim=-1)


def _radius(model, k, angle):
    if model == "fisheye":
        return angle * (1 + sum(value * angle ** (2 * n) for n, value in enumerate(k, 1)))
    if model == "ftheta":
        return sum(k[n] * angle**n for n in range(1, 6))
    radius = angle / k[1]
    for _ in range(8):  # Newton's method
        radius = radius - (sum(k[n] * radius**n for n in range(1, 6)) - angle) / (
            k[1] + sum(n * k[n] * radius ** (n - 1) for n in range(2, 6))
        )
    return radius


def _opencv(a, b, k1, k2, p1=0, p2=0, k3=0, k4=0, k5=0, k6=0, s1=0, s2=0, s3=0, s4=0):
    q = a * a + b * b
    d = (1 + k1 * q + k2 * q**2 + k3 * q**3) / (1 + k4 * q + k5 * q**2 + k6 * q**3)
    return (
        a * d + 2 * p1 * a * b + p2 * (q + 2 * a * a) + s1 * q + s2 * q**2,
        b * d + p1 * (q + 2 * b * b) + 2 * p2 * a * b + s3 * q + s4 * q**2,
    )


def _tilted(a, b, about_x=0.0, about_y=0.0):
    """The plane is turned about x and then y, and projected back along its own normal."""
    y, z = b * math.cos(about_x) + math.sin(about_x), math.cos(about_x) - b * math.sin(about_x)
    x, z = a * math.cos(about_y) - z * math.sin(about_y), a * math.sin(about_y) + z * math.cos(about_y)
    normal = -math.sin(about_y) * math.cos(about_x), math.sin(about_x), math.cos(about_y) * math.cos(about_x)
    return (normal[2] * x - normal[0] * z) / z, (normal[2] * y - normal[1] * z) / z
