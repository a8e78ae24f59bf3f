"""Differentiable Gaussian splatting for cameras and lidars, on the CPU and in CUDA. Tensors in, tensors out."""

from splatad_ns.kernels.camera import rasterization
from splatad_ns.kernels.lidar import lidar_rasterization

__all__ = ["lidar_rasterization", "rasterization"]
