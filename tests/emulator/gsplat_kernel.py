"""Runs gsplat's own blending kernel in the emulator, as an independent check on ours."""

import ctypes
import re

import torch

from emulator.routing import emulated
from emulator.toolchain import CSRC
from splatad_ns.kernels import driver, nvrtc

_TILE_SIZE = 16
_SHARED_BYTES_PER_THREAD = 4 + 12 + 12  # an index, a position with an opacity, and a conic


class _BlendArguments(ctypes.Structure):
    _fields_ = (
        ("tensors", ctypes.c_void_p * 9),
        *((name, ctypes.c_uint) for name in ("gaussians", "intersections", "width", "height")),
    )


def gsplat_blend(means2d, conics, colors, opacities, width, height, tile_offsets, flatten_ids):
    """The image [C, H, W, D] and alpha [C, H, W, 1] that gsplat's `rasterize_to_pixels` gives, without gradients.

    Takes means2d [C, N, 2], conics [C, N, 3], colors [C, N, D] and opacities [C, N], with tile_offsets [C, rows,
    columns] from gsplat's `_isect_offset_encode` and flatten_ids from its `_isect_tiles`, for tiles of 16 pixels.
    """
    cameras, gaussians, channels = colors.shape
    grid = (cameras, -(-height // _TILE_SIZE), -(-width // _TILE_SIZE))
    for name, tensor, shape in (
        ("means2d", means2d, (cameras, gaussians, 2)),
        ("conics", conics, (cameras, gaussians, 3)),
        ("opacities", opacities, (cameras, gaussians)),
        ("tile_offsets", tile_offsets, grid),
    ):
        if tensor.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, not {tuple(tensor.shape)}")

    image = torch.empty(cameras, height, width, channels, dtype=torch.float32)
    alpha = torch.empty(cameras, height, width, 1, dtype=torch.float32)
    last_ids = torch.empty(cameras, height, width, dtype=torch.int32)
    floats = [tensor.detach().cpu().float().contiguous() for tensor in (means2d, conics, colors, opacities)]
    integers = [tensor.cpu().int().contiguous() for tensor in (tile_offsets, flatten_ids)]
    pointers = tuple(tensor.data_ptr() for tensor in (*floats, *integers, image, alpha, last_ids))
    with emulated():
        driver.launch(
            _program(channels),
            "blend",
            _BlendArguments(pointers, gaussians, len(flatten_ids), width, height),
            grid=grid,
            block=(_TILE_SIZE, _TILE_SIZE, 1),
            shared_bytes=_TILE_SIZE**2 * _SHARED_BYTES_PER_THREAD,
            device=image.device,
        )
    return image, alpha


def _program(channels):
    # The rest of the file is host code that needs PyTorch's headers.
    source = (nvrtc.gsplat_sources() / "rasterize_to_pixels_fwd.cu").read_text()
    (kernel,) = re.findall(
        r"^template [^\n]*\n__global__ void rasterize_to_pixels_fwd_kernel.*?^}", source, re.M | re.S
    )
    epilogue = f"namespace gsplat {{\n{kernel}\n}}\nBLEND_ENTRY_POINT"
    return nvrtc.Program(CSRC / "gsplat_blend.cu", (("CHANNELS", str(channels)),), epilogue)
