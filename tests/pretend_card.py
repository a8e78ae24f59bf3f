"""A pretend GPU. Values stay on the CPU, but tensors that were sent to `CARD` say that they are there, and fail as a
real card's would. It also counts the operators that would be launched, and the times that the host would wait."""

import contextlib
from collections import Counter
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from splatad_ns.kernels import backend

CARD, CPU = torch.device("cuda", 0), torch.device("cpu")
FREE_BYTES = 24 * 10**9
PROPERTIES = {Tensor.device.__get__: CARD, Tensor.is_cpu.__get__: False, Tensor.is_cuda.__get__: True}
READING = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__format__", "equal", "allclose"}
SIZED_BY_DATA = {"nonzero", "unique", "unique_consecutive", "masked_select", "bincount", "cull", "bin"}
SIZED_BY_DATA |= {"shadow_pages"}
MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "is_set_to"}
FREE = {"empty", "empty_like", "new_empty", "empty_strided", "lift_fresh", "_local_scalar_dense", "_unsafe_view"}
FREE |= {"new_empty_strided"}


class Card(TorchFunctionMode):
    """A tensor is on the card if its storage is. The inside of a backward pass is not checked."""

    storages = WeakIdKeyDictionary()
    """Of all cards, since the product caches some tensors by their device."""

    def __init__(self):
        super().__init__()
        self.launches, self.waits, self.downloaded = Counter(), Counter(), 0
        self.moved = Counter()  # bytes of the arguments and the results, by operator
        self.busy = False

    def holds(self, tensor):
        return tensor.untyped_storage() in self.storages

    @contextlib.contextmanager
    def counting(self):
        """Counts from 0 what happens inside."""
        self.launches, self.waits, self.downloaded = Counter(), Counter(), 0
        self.moved = Counter()
        with _Launches(self):
            yield

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "").removesuffix(".default")
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        there = [self.holds(each) for each in tensors]
        if function in PROPERTIES and there[0]:
            return PROPERTIES[function]
        if name in ("to", "cpu", "cuda"):
            return self._moved(name, *args, **kwargs)
        if name in ("numpy", "__array__") and there[0]:
            assert kwargs.get("force"), "a tensor on the card was read as an array"
            return self._moved("cpu", args[0]).numpy(force=True)
        if any(there):
            self._check(name, args, kwargs, tensors, there)
        wanted = kwargs.get("device")
        on_card = any(there) if wanted is None else torch.device(wanted).type == "cuda"
        if wanted is not None and on_card:
            kwargs["device"] = CPU
        return self._run(on_card, function, *args, **kwargs)

    def _check(self, name, args, kwargs, tensors, there):
        indexing = name in ("__getitem__", "__setitem__")
        indices = [each for each in tree_leaves(args[1]) if isinstance(each, Tensor)] if indexing else []
        if not (name in MAY_MIX or name.startswith("new_") or (indexing and there[0])):
            stray = [each for each, held in zip(tensors, there, strict=True) if not held and each.dim()]
            assert not stray, f"{name} was given tensors on the card and on the host"
        assert kwargs.get("generator") is None, f"{name} was given the host's generator"
        if name in READING | SIZED_BY_DATA or any(each.dtype == torch.bool for each in indices):
            self.waits[name] += 1

    def _run(self, on_card, function, *args, **kwargs):
        self.busy = on_card
        try:
            result = function(*args, **kwargs)
        finally:
            self.busy = False
        given = [each.untyped_storage() for each in tree_leaves(args) if isinstance(each, Tensor)]
        for each in tree_leaves(result) if on_card else ():
            if isinstance(each, Tensor) and not any(each.untyped_storage() is storage for storage in given):
                self.storages[each.untyped_storage()] = True
        return result

    def _moved(self, name, tensor, *args, copy=False, **kwargs):
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs) if name == "to" else (name, *[None] * 3)
        if args and isinstance(args[0], Tensor):
            device = CARD if self.holds(args[0]) else CPU
        before = self.holds(tensor)
        after = before if device is None else torch.device(device).type == "cuda"
        if before and not after:
            self.waits["download"] += 1
            self.downloaded += tensor.nbytes
        options = {"copy": copy or before != after, "memory_format": layout or torch.preserve_format}
        return self._run(after, tensor.to, dtype or tensor.dtype, **options)


class _Launches(TorchDispatchMode):
    """An operator counts once, though a sort, or our `cull` and `bin`, launch several kernels."""

    def __init__(self, card):
        super().__init__()
        self.card = card

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.overloadpacket.__name__
        launches = self.card.busy and not (function.is_view or name in FREE or function.namespace == "profiler")
        with torch._C.DisableTorchFunction():
            result = function(*args, **kwargs or {})
            if launches:
                self.card.launches[name] += 1
                tensors = [each for each in tree_leaves((args, result)) if isinstance(each, Tensor)]
                self.card.moved[name] += sum(each.numel() * each.element_size() for each in tensors)
        return result


@contextlib.contextmanager
def pretend_card():
    """Yields the `Card`. The CPU's kernels do its work."""
    with (
        mock.patch.object(backend, "uses_cuda", lambda device: False),
        mock.patch.object(torch.cuda, "default_generators", (torch.default_generator,)),
        mock.patch.object(torch.cuda, "synchronize", lambda device=None: None),
        mock.patch.object(torch.cuda, "mem_get_info", lambda device=None: (FREE_BYTES, FREE_BYTES)),
        Card() as card,
    ):
        yield card
