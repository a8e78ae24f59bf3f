"""gsplat's own device code gives the right answers in the emulator."""

import ctypes

import torch
from gsplat.cuda import _torch_impl

import emulator
from emulator.toy_kernels import PROJECTION
from splatad_ns.kernels import driver


class ProjectionArguments(ctypes.Structure):
    _fields_ = (("tensors", ctypes.c_void_p * 5), ("focal", ctypes.c_float), ("size", ctypes.c_int))


def test_projection_matches_gsplats_pytorch_version():
    torch.manual_seed(0)
    means, quats, scales = torch.randn(64, 3) + torch.tensor([0, 0, 5]), torch.randn(64, 4), torch.rand(64, 3)
    means2d, covars2d = torch.empty(1, 64, 2), torch.empty(1, 64, 2, 2)
    pointers = tuple(tensor.data_ptr() for tensor in (means, quats, scales, means2d, covars2d))
    arguments = ProjectionArguments(pointers, 100, 80)
    driver.launch(PROJECTION, "project", arguments, grid=(2, 1, 1), block=(32, 1, 1), device=means.device)

    covars, _ = _torch_impl._quat_scale_to_covar_preci(quats, scales, compute_preci=False)
    intrinsics = torch.tensor([[[100.0, 0, 40], [0, 100, 40], [0, 0, 1]]])
    expected = _torch_impl._persp_proj(means[None], covars[None], intrinsics, 80, 80)
    torch.testing.assert_close((means2d, covars2d), expected, rtol=1e-4, atol=1e-3)


def test_blending_kernel_matches_front_to_back_compositing():
    torch.manual_seed(0)
    cameras, count, width, height = 2, 300, 37, 21
    means2d = torch.rand(cameras, count, 2) * torch.tensor([width, height])
    conics = torch.tensor([0.1, -0.04, 0.1]) + 0.08 * torch.rand(cameras, count, 3)
    colors, opacities = torch.rand(cameras, count, 5), 0.1 * torch.rand(cameras, count)
    depths = 1 + torch.arange(count).float().expand(cameras, -1)
    # Every Gaussian reaches every tile, so each list is longer than one batch of 256.
    _, keys, flatten_ids = _torch_impl._isect_tiles(means2d, torch.full((cameras, count), 99), depths, 16, 3, 2)
    offsets = _torch_impl._isect_offset_encode(keys, cameras, 3, 2)
    image, alpha = emulator.gsplat_blend(means2d, conics, colors, opacities, width, height, offsets, flatten_ids)

    dx = means2d[:, None, None, :, 0] - (torch.arange(width) + 0.5)[:, None]
    dy = means2d[:, None, None, :, 1] - (torch.arange(height) + 0.5)[:, None, None]
    a, b, c = conics[:, None, None].unbind(-1)
    alphas = opacities[:, None, None] * torch.exp(-(0.5 * (a * dx * dx + c * dy * dy) + b * dx * dy))
    alphas = alphas * (alphas >= 1 / 255)
    weights = alphas * (1 - alphas).cumprod(-1) / (1 - alphas)
    torch.testing.assert_close(image, torch.einsum("chwn,cnd->chwd", weights, colors))
    torch.testing.assert_close(alpha, weights.sum(-1, keepdim=True))
