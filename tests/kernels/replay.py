"""Records calls of the CPU kernels with their memory, and, as a script, makes them again in another process.

The script does without PyTorch, which takes over a minute to start on an emulated processor.
"""

import contextlib
import ctypes
import importlib
import pickle
import struct
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock


@contextlib.contextmanager
def recording(build):
    """Runs the kernels in `build`. Yields a list of the calls, and a list of what each left in memory or returned."""
    import torch

    from splatad_ns.kernels import backend

    sizes, calls, effects = {}, [], []

    def address_of(tensor, plain=torch.Tensor.data_ptr):
        sizes[plain(tensor)] = tensor.nbytes
        return plain(tensor)

    def recorded(path):
        def call(packed, threads):
            words = enumerate(struct.unpack(f"{len(packed) // 8}Q", packed))
            pointers = {word: address for word, address in words if address and address in sizes}
            calls.append((path, packed, {word: ctypes.string_at(at, sizes[at]) for word, at in pointers.items()}))
            result = _find(build, path)(packed, threads)
            effects.append(_effect([ctypes.string_at(at, sizes[at]) for at in pointers.values()], result))
            return result

        return call

    def spy(path):
        found = _find(build, path)
        names = [name for name in dir(found) if not name.startswith("_")]
        return recorded(path) if callable(found) else SimpleNamespace(**{name: spy((*path, name)) for name in names})

    with (
        mock.patch.object(torch.Tensor, "data_ptr", address_of),
        mock.patch.object(backend, "cpu_kernels", lambda: spy(())),
    ):
        yield calls, effects


def replay(calls):
    """The build that this processor chooses, and the effects of the calls in it."""
    name = importlib.import_module("_cpu_portable").widest_build()
    build, effects = importlib.import_module(f"_cpu_{name}"), []
    for path, packed, memory in calls:
        packed = bytearray(packed)
        buffers = {word: ctypes.create_string_buffer(content, len(content)) for word, content in memory.items()}
        for word, buffer in buffers.items():
            struct.pack_into("Q", packed, 8 * word, ctypes.addressof(buffer))
        result = _find(build, path)(bytes(packed), 1)
        effects.append(_effect([buffer.raw for buffer in buffers.values()], result))
    return name, effects


def _find(module, path):
    return _find(getattr(module, path[0]), path[1:]) if path else module


def _effect(memory, result):
    return memory, None if result is None else result.tobytes()


if __name__ == "__main__":
    builds, file = sys.argv[1], Path(sys.argv[2])
    sys.path.insert(0, builds)
    file.write_bytes(pickle.dumps(replay(pickle.loads(file.read_bytes()))))
