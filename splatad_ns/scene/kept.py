"""Keeps what is derived from a frozen scene's parameters alone, so that no render computes it again."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

T = TypeVar("T")

_KEPT = WeakIdKeyDictionary()


def kept(derive: Callable[..., T], source: Tensor, *others: Any) -> T:
    """`derive(source, *others)`. Unless one of those learns, it is called again only when one has changed.

    The result is shared, so leave it as it is. It must not be `source` or a view of it, which would never be freed."""
    tensors = [each for each in (source, *others) if isinstance(each, Tensor)]
    if any(each.requires_grad or each.is_inference() for each in tensors):
        return derive(source, *others)
    editions = [edition(each) if isinstance(each, Tensor) else each for each in (source, *others)]
    entries = _KEPT.setdefault(source, {})
    if (entry := entries.get(derive)) is None or entry[0] != editions:
        with torch.inference_mode(False):  # a later render may want gradients
            entry = entries[derive] = editions, derive(source, *others), others  # which keeps their ids in use
    return entry[1]


def edition(array: Tensor) -> tuple[int, ...]:
    """Changes when a tensor is replaced, moved or written to. A write through `.data` leaves no trace."""
    has_memory = array.untyped_storage().device.type != "meta"
    return id(array), array.data_ptr() if has_memory else 0, 0 if array.is_inference() else array._version
