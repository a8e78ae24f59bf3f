"""Runs unmodified CUDA kernels on the CPU, behind a stand-in driver, so that the real launch code runs too."""

from emulator.gsplat_kernel import gsplat_blend
from emulator.routing import COUNTS, ORDERS, available, counted, emulated, mutated

__all__ = ["COUNTS", "ORDERS", "available", "counted", "emulated", "gsplat_blend", "mutated"]
