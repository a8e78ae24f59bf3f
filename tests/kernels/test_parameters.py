"""The kernels that look up, penalise and step many small parameters at once, against plain PyTorch."""

import numpy as np
import pytest
import torch
from torch.nn.functional import pad
from torch.testing import assert_close

from splatad_ns.kernels.fused_adam import adam_steps
from splatad_ns.kernels.gather import Rows, gather
from splatad_ns.kernels.penalties import Penalty, mean_norm, penalise


def parameters(device, *shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).to(device).requires_grad_() for shape in shapes]


def test_gathered_rows_and_their_gradients_are_those_of_indexing(device):
    tables = knots, own, poses, velocities = parameters(device, (9, 3), (5, 6), (7, 300, 6), (7, 300, 9))
    weights = [0.1, 0.5, 0.3, 0.1]
    found = gather([Rows(knots, 5, weights), Rows(own, 0)], [Rows(own, 4)])
    found += gather([Rows(poses, 2, [0.25, 0.75]), Rows(velocities, 5, [0.5, 0.5])], blank=1)
    bodies = torch.cat([poses[2].lerp(poses[3], 0.75), velocities[5:].mean(dim=0)], dim=1)
    expected = torch.cat([knots.new_tensor(weights) @ knots[5:], own[0]]), own[4], pad(bodies, (0, 0, 1, 0))
    assert_close(found, expected)
    pulls = [torch.randn_like(each) for each in expected]
    assert_close(torch.autograd.grad(found, tables, pulls), torch.autograd.grad(expected, tables, pulls))


def test_a_table_without_actors_gives_the_blank_line_alone(device):
    (found,) = gather([Rows(*parameters(device, (3, 0, 6)), 1, [0.5, 0.5])], blank=1)
    assert found.tolist() == [[0] * 6]


@pytest.mark.parametrize(("first", "weights"), [(-1, [1]), (8, [1, 1]), (0, [1] * 5)])
def test_rows_beyond_a_table_are_refused(first, weights):
    with pytest.raises(IndexError, match="cannot be gathered"):
        gather([Rows(torch.zeros(9, 3), first, weights)])


def test_penalties_add_the_gradients_of_autograd(device):
    shapes = (40, 6), (7, 3), (5, 3, 8), (9, 3, 4, 6, 3, 4), (2, 4, 3, 8), (6, 3)
    learned = poses, knots, changes, offsets, logits, frozen = parameters(device, *shapes)
    poses.data[3] = 0
    frozen.requires_grad_(False)
    weights = {"turn": 0.5, "exposure": 2.0, "deformation": 0.3, "glare": 1.5}
    plain = {
        "turn": torch.cat([poses[:, 3:], knots, frozen]).norm(dim=1).mean(),
        "exposure": changes[:, 1].diff(dim=0).square().mean(),
        "deformation": offsets.square().mean() + sum(offsets.diff(dim=axis).square().mean() for axis in (0, 3, 4, 5)),
        "glare": 0.3 * logits[1, 2].sigmoid().mean(),
    }
    expected = {name: weights[name] * value for name, value in plain.items()}
    gradients = torch.autograd.grad(sum(expected.values()) + knots.sum(), learned[:-1])

    knots.grad = torch.ones_like(knots)
    closed = {
        "turn": mean_norm((poses, np.s_[:, 3:]), (knots, ...), (frozen, ...)),
        "exposure": [Penalty(changes, np.s_[:, 1], smooth_along=(0,))],
        "deformation": [Penalty(offsets, square=1.0, smooth_along=(0, 3, 4, 5))],
        "glare": [Penalty(logits, (1, 2), sigmoid=0.3)],
    }
    assert_close(penalise(closed, weights), expected, rtol=1e-5, atol=0)
    assert_close([each.grad for each in learned], [*gradients, None], rtol=1e-4, atol=1e-9)


def test_more_penalties_than_one_launch_takes(device):
    learned = parameters(device, *[(2, 3)] * 40)
    found = penalise({"all": [Penalty(each, square=1.0) for each in learned]}, {"all": 1.0})
    assert_close(found["all"], sum(each.square().mean() for each in learned))


@pytest.mark.parametrize("index", [[0, 2], np.s_[:, ::2], 0])
def test_a_penalty_on_what_is_no_block_of_rows_is_refused(index):
    with pytest.raises(ValueError, match="contiguous rows"):
        penalise({"a": [Penalty(torch.ones(4, 6), index, square=1.0)]}, {"a": 1.0})


def test_many_adams_step_as_pytorchs_do(device):
    """One parameter misses a step, one is in float64, and there are more than one launch takes."""

    def trained(step):
        learned = parameters(device, (5000, 3), (), (0, 6), (7,), *[(3,)] * 60)
        learned.append(torch.ones(3, dtype=torch.float64, device=device, requires_grad=True))
        groups = [(learned[:3], 1e-2, 0), (learned[3:-1], 1e-3, 0.1), (learned[-1:], 0.1, 0)]
        optimizers = [torch.optim.Adam(own, lr, eps=1e-15, weight_decay=decay, fused=True) for own, lr, decay in groups]
        for number in range(4):
            sum(((each + number).sin()).sum() for each in learned[number == 1 :]).backward()
            step(optimizers)
        assert all(each.grad is None for each in learned)
        return learned, [each.state_dict()["state"] for each in optimizers]

    def one_by_one(optimizers):
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()

    assert_close(trained(adam_steps), trained(one_by_one))
