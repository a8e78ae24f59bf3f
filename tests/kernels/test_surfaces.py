"""The CPU's blend for G-buffers, which goes splat by splat, against the blend that goes tile by tile."""

import math
from dataclasses import replace

import pytest
import torch

from kernels.test_cpu_builds import BUILDS, runnable, threads
from splatad_ns.geometry.motion import Motion
from splatad_ns.kernels import backend
from splatad_ns.kernels.pipeline import Bodies, Gaussians, blend, project
from splatad_ns.kernels.surfaces import blend_surfaces, renumbered
from splatad_ns.kernels.views import camera_view
from splatad_ns.sensors import Pinhole
from splatad_ns.simulation import fisheye, pose

OUTPUTS = ("features", "alpha", "expected_depth", "crossing_depth")


def view_of(width=101, height=75, **shutter):
    return camera_view(
        torch.tensor(Pinhole.centred(width, height, 60).matrix).float(), width, height, near_plane=0.1, **shutter
    )


def splats_in(view, count=5000):
    """They crowd to the left, where rays stop, and the camera moves and turns fast."""
    generator = torch.Generator().manual_seed(0)
    means, quats, scales, logits = torch.randn(count, 11, generator=generator).split([3, 4, 3, 1], dim=1)
    means = means * torch.tensor([1.2, 2, 1.2]) + torch.tensor([-2.0, 0, 6])
    gaussians = Gaussians(means, quats, 0.7 * scales - 2.3, 3 * logits[:, 0], logits, raw=True)
    motion = Motion.moving(torch.eye(4)[None], torch.tensor([[9.0, -20, -10]]), torch.tensor([[0.5, 2, 0]]))
    splats = project(gaussians, Bodies(motion), view)
    return splats, torch.rand(len(splats.ids), 2, generator=generator)


def assert_as_by_tiles(view):
    splats, features = splats_in(view)
    ours, theirs = blend_surfaces(splats, features, view), blend(renumbered(splats), features, view)
    for name in OUTPUTS:  # rounding may put a few rays on the other side of a threshold
        assert getattr(ours, name).isclose(getattr(theirs, name), rtol=1e-3, atol=1e-4).float().mean() > 0.997, name
    assert (ours.alpha - theirs.alpha).abs().max() < 0.005
    return theirs.alpha


@pytest.mark.parametrize("name", BUILDS)
@pytest.mark.parametrize("readout", [None, "top_to_bottom", "right_to_left"])
def test_it_gives_what_the_tiles_give(name, readout):
    runnable(name)
    with backend.cpu_build(name):
        alpha = assert_as_by_tiles(view_of(readout_time=0.05, readout_direction=readout) if readout else view_of())
    assert (alpha == 0).any() and (alpha > 0.9998).any()


@pytest.mark.parametrize("size", [(1, 1), (3, 70), (70, 3)])
def test_it_takes_any_size(size):
    assert assert_as_by_tiles(view_of(*size)).max() > 0.5


def test_a_pixel_outside_a_fisheyes_circle_stays_empty():
    lens = fisheye("wide", pose(), 60, 60, math.radians(300)).lens
    view = camera_view(torch.tensor(lens.matrix).float(), 60, 60, near_plane=0.1).through(lens)
    hidden = torch.zeros(60, 60, dtype=torch.bool)
    hidden[:, :25] = True
    alpha = assert_as_by_tiles(replace(view, arrays=[*view.arrays[:2], ~hidden])).view(60, 60)
    assert not alpha[hidden].any() and alpha[:, 25].max() > 0.9


def test_the_number_of_threads_does_not_matter():
    view, found = view_of(), []
    for count in (1, 3):
        with threads(count):
            found.append(blend_surfaces(*splats_in(view), view))
    assert all(getattr(found[0], name).equal(getattr(found[1], name)) for name in OUTPUTS)


def test_no_splats_leave_it_empty():
    assert not blend_surfaces(*splats_in(view_of(), 0), view_of()).alpha.any()
