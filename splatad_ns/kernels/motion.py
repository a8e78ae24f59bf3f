"""Corrects, advances and combines poses and velocities, each in one kernel with its gradient.

Written in PyTorch's operators they were half of all that a training step launched, and a GPU waited for the host.
"""

from enum import IntEnum
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.autograd.function import once_differentiable

from splatad_ns.geometry.motion import MOTION_FLOATS, Motion
from splatad_ns.kernels import backend, checks
from splatad_ns.kernels.arguments import pack


class Operation(IntEnum):
    """As numbered in csrc/math/motion.h."""

    CORRECT, ADVANCE, COMPOSE, SEEN_FROM, RAISE = range(5)


def corrected(motion: Motion, change: Float[Tensor, "*#B width"]) -> Motion:
    """Adds a translation to each pose, and rotates it about its own origin by a rotation vector. A `change` that is
    12 wide, and not 6, also adds a linear and an angular velocity."""
    return _combined(Operation.CORRECT, motion, change)


def advanced(motion: Motion, seconds: Float[Tensor, ""]) -> Motion:
    """The motion a short time later, at constant velocities."""
    return _combined(Operation.ADVANCE, motion, seconds[None])


def composed(motion: Motion, extrinsics: Motion) -> Motion:
    """The motion of something fixed to a body, given its pose in the body's frame."""
    return _combined(Operation.COMPOSE, motion, extrinsics.table)


def seen_from(bodies: Motion, sensor: Motion) -> Motion:
    """The bodies' poses in a sensor's frame, and the velocities with which a body's point at q in that frame moves at
    linear + angular × q."""
    return _combined(Operation.SEEN_FROM, bodies, sensor.table)


def raised(seen: Motion, height: Float[Tensor, ""]) -> Motion:
    """What `seen_from` gave, as seen from so far up the sensor's z axis."""
    return _combined(Operation.RAISE, seen, height[None])


def _combined(operation: Operation, motion: Motion, operands: Tensor) -> Motion:
    """`operands` has one row for all bodies, or one for each."""
    tensors, batch = checks.Tensors(), motion.table.shape[:-1]
    tensors.require("motion", motion.table, *batch, MOTION_FLOATS)
    tensors.require("operands", operands, *(batch if operands.ndim > 1 else ()), "width")
    checks.integer("the operands' width", operands.shape[-1], 1, MOTION_FLOATS)
    arrays = motion.table.contiguous(), operands.contiguous()
    return Motion(_Combine.apply(*arrays, operation) if torch.is_grad_enabled() else _forward(*arrays, operation))


def _run(kernel: str, items: int, motions: Tensor, operands: Tensor, operation: int, **arrays: Tensor) -> None:
    count, width = motions.numel() // MOTION_FLOATS, operands.shape[-1]
    sizes = {"count": count, "width": width, "stride": width if operands.ndim > 1 else 0}
    arguments = pack("MotionArgs", motions=motions, operands=operands, operation=operation, **sizes, **arrays)
    backend.run(backend.cuda_program("motion"), kernel, arguments, count * items, motions.device)


@backend.operator("motion_forward", lambda motions, *_: torch.empty_like(motions))
def _forward(motions: Tensor, operands: Tensor, operation: int) -> Tensor:
    _run("motion_forward", 1, motions, operands, operation, results=(results := torch.empty_like(motions)))
    return results


def _new_gradients(motions: Tensor, operands: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return torch.empty_like(motions), motions.new_empty(*motions.shape[:-1], operands.shape[-1])


@backend.operator("motion_backward", _new_gradients)
def _backward(motions: Tensor, operands: Tensor, operation: int, v_results: Tensor) -> tuple[Tensor, Tensor]:
    """The operands' gradient has a row for each body. Autograd sums them if all share one."""
    v_motions, v_operands = _new_gradients(motions, operands)
    gradients = {"v_results": v_results, "v_motions": v_motions, "v_operands": v_operands}
    _run("motion_backward", MOTION_FLOATS + operands.shape[-1], motions, operands, operation, **gradients)
    return v_motions, v_operands


class _Combine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, motions: Tensor, operands: Tensor, operation: int) -> Tensor:
        ctx.operation = operation
        ctx.save_for_backward(motions, operands)
        return _forward(motions, operands, operation)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, v_results: Tensor) -> tuple[Tensor | None, ...]:
        return *_backward(*ctx.saved_tensors, ctx.operation, v_results.contiguous()), None
