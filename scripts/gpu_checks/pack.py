"""What a GPU host is expected to have, and what is packed for it."""

from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PACK = ROOT / "gpu-check"
WHEELS, KITTI = PACK / "wheels", PACK / "kitti"
SCENE, TERRAIN = PACK / "scene.safetensors", PACK / "terrain.safetensors"
DRIVE: dict[str, Any] = {"frames": 9, "width": 160, "height": 90, "cameras": 2, "beams": 24, "columns": 360}
"""The built-in drive on which `SCENE` is trained. `TERRAIN` is an aerial scan of its street."""

ON_HOST = {
    "cuda-bindings": "cuda",
    "hypothesis": "hypothesis",
    "jaxtyping": "jaxtyping",
    "jinja2": "jinja2",
    "matplotlib": "matplotlib",
    "ninja": "ninja",
    "numpy": "numpy",
    "opencv-python-headless": "cv2",
    "pillow": "PIL",
    "pytest": "pytest",
    "pyyaml": "yaml",
    "rich": "rich",
    "safetensors": "safetensors",
    "scipy": "scipy",
    "torch": "torch",
}
"""Each package with the name under which it is imported."""
PACKED = {
    "annotated-types": "annotated_types",
    "gsplat": "gsplat",
    "plyfile": "plyfile",
    "psutil": "psutil",
    "pydantic": "pydantic",
    "pydantic-core": "pydantic_core",
    "pytorch-msssim": "pytorch_msssim",
    "typing-extensions": "typing_extensions",
    "typing-inspection": "typing_inspection",
}
"""Likewise. They have the versions in constraints.txt."""
NOT_CALLED = {"laspy", "lazrs", "pyproj", "torchmetrics"}
"""Imported only inside functions that no case calls: for LAS files, map projections and LPIPS."""
