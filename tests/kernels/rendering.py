"""Renders one set of arguments with the kernels or with the reference, and gives the results in one form."""

import torch

from kernels import reference
from splatad_ns.kernels import lidar_rasterization, rasterization

CONSTANTS = (
    "Ks",
    "azimuths",
    "elevations",
    "times",
    "heights",
    "clear_ranges",
    "measured_ranges",
    "body_ids",
    "present",
)
TOLERANCE = 1e-3


def render(arguments):
    """The kernels' outputs by name, with a row for each ray."""
    if "viewmat" in arguments:
        features, alphas, meta = lidar_rasterization(**arguments)
        depths = {"expected_depth": meta["expected_range"], "median_depth": meta["median_range"]}
        sums = {name: meta[name] for name in ("line_of_sight", "agreement")}
        return {"features": features, "alpha": alphas[:, 0]} | sums | depths
    images, alphas, _ = rasterization(**arguments)
    mode, pixels = arguments["render_mode"], images.flatten(0, 2)
    outputs = {"alpha": alphas.flatten()}
    if mode != "RGB":
        outputs["mean_depth" if mode.endswith("ED") else "expected_depth"], pixels = pixels[:, -1], pixels[:, :-1]
    return outputs | ({"features": pixels} if "RGB" in mode else {})


def render_reference(arguments):
    """The same from the reference, given float64 arguments, with `undecided`."""
    options = dict(arguments)
    shapes = [options.pop(name) for name in ("means", "quats", "scales", "opacities")]
    velocities = options.pop("velocities", None)
    linear, angular = (options.pop(name, None) for name in ("linear_velocity", "angular_velocity"))
    if "rasterize_mode" in options:
        options["antialiased"] = options.pop("rasterize_mode") == "antialiased"

    def posed(features, viewmat, index):
        rates = (viewmat.new_zeros(3) if rate is None else -rate[index] for rate in (linear, angular))
        return reference.pose(*shapes, features, velocities, viewmat, *rates)

    if "viewmat" in options:
        return reference.lidar(posed(options.pop("features"), options.pop("viewmat"), ...), **options)
    colors, viewmats, intrinsics, _ = (options.pop(name) for name in ("colors", "viewmats", "Ks", "render_mode"))
    options.pop("packed", None)
    backgrounds, images = options.pop("backgrounds", None), []
    for c, viewmat in enumerate(viewmats):
        image = reference.camera(posed(colors.expand(len(viewmats), -1, -1)[c], viewmat, c), intrinsics[c], **options)
        if backgrounds is not None:
            image["features"] = image["features"] + (1 - image["alpha"][:, None]) * backgrounds[c]
        images.append(image)
    return {name: torch.cat([image[name] for image in images]) for name in images[0]}


def on_device(arguments, device, dtype=torch.float32):
    """A copy whose tensors are new leaves."""

    def copy(name, value):
        moved = value.detach().to(device, dtype if value.is_floating_point() else None, copy=True)
        return moved.requires_grad_(name not in CONSTANTS)

    return {name: copy(name, value) if torch.is_tensor(value) else value for name, value in arguments.items()}


def differentiate(outputs, arguments, decided=None, apart=False):
    """The outputs, and the gradients of a random weighting of them, on the CPU. Only `decided` rays count.

    With `apart`, each output has gradients of its own, so that a large one cannot hide a fault in a small one.
    """
    leaves = {name: value for name, value in arguments.items() if torch.is_tensor(value) and value.requires_grad}
    results, losses = {}, {}
    for name, output in outputs.items():
        output = output if decided is None else output[decided.to(output.device)]
        weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(len(name))).to(output)
        results[name] = output.detach().cpu()
        losses[name] = (weights * output).sum() * (0.1 if "depth" in name else 1)
    for name, loss in (losses if apart else {"loss": sum(losses.values())}).items():
        gradients = torch.autograd.grad(loss, list(leaves.values()), retain_graph=True, materialize_grads=True)
        results |= {f"d {name} / d {leaf}": gradient.cpu() for leaf, gradient in zip(leaves, gradients, strict=True)}
    return results


def run(arguments, device="cpu", decided=None, apart=False, renderer=render):
    """The kernels' outputs and gradients."""
    arguments = on_device(arguments, device)
    return differentiate(renderer(arguments), arguments, decided, apart)


class Oracle:
    """What the reference gives for a set of arguments. It works that out once, for any number of backends."""

    def __init__(self, arguments, apart=False, renderer=render, reference_renderer=render_reference):
        self.arguments, self.apart, self.renderer = arguments, apart, renderer
        doubles = on_device(arguments, "cpu", torch.float64)
        outputs = reference_renderer(doubles)
        self.decided = ~outputs["undecided"]
        self.alpha = outputs["alpha"].detach()
        names = renderer(on_device(arguments, "cpu" if "distortion" in arguments else "meta"))  # a lens reads Ks
        self.expected = differentiate({name: outputs[name] for name in names}, doubles, self.decided, apart)

    def errors(self, device):
        return relative_errors(run(self.arguments, device, self.decided, self.apart, self.renderer), self.expected)


def relative_errors(found, expected):
    """‖found − expected‖ / ‖expected‖ for each tensor. What should be zero must be exactly zero."""
    assert {k: v.shape for k, v in found.items()} == {k: v.shape for k, v in expected.items()}
    distances = {name: (found[name].double() - value).norm() for name, value in expected.items()}
    return {name: 0.0 if d == 0 else float(d / expected[name].double().norm()) for name, d in distances.items()}


def assert_small(errors, tolerance=TOLERANCE):
    large = {name: error for name, error in errors.items() if not error <= tolerance}
    assert not large, f"relative errors above {tolerance}: {large}"
