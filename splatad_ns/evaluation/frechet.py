"""The Fréchet distance between two sets of images, in DINOv2's features."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import snapshot_download
from jaxtyping import Float, UInt8
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor

from splatad_ns.errors import InputError

SIDE = 224
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""ImageNet's, which DINOv2 expects."""
FILES = ["config.json", "model.safetensors"]
TIMM_NAMES = {
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.": "",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "attention.attention.query": "attn.qkv",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}

Describe = Callable[[UInt8[np.ndarray, "H W 3"]], Float[np.ndarray, " D"]]


def frechet_distance(a: Float[np.ndarray, "N D"], b: Float[np.ndarray, "M D"]) -> float:
    """|μa − μb|² + tr(Σa + Σb − 2 √(Σa Σb)). With Σ = Rᵀ R, the trace of the root is the sum of the singular values
    of Ra Rbᵀ, which stays exact with fewer images than features."""
    ra, rb = (np.asarray(np.linalg.qr((x - x.mean(axis=0)) / np.sqrt(len(x) - 1), mode="r")) for x in (a, b))
    spread = np.square(ra).sum() + np.square(rb).sum() - 2 * np.linalg.norm(ra @ rb.T, "nuc")
    return max(float(np.square(a.mean(axis=0) - b.mean(axis=0)).sum() + spread), 0.0)


def dinov2(name: str, device: torch.device) -> Describe:
    """Gives an image's class token. `name` is a model on Hugging Face, or a folder that holds one."""
    folder = Path(name) if Path(name).is_dir() else _download(name)
    try:
        model = _transformer(json.loads((folder / FILES[0]).read_bytes()), load_file(folder / FILES[1])).to(device)
    except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"{name} cannot be loaded ({_cause(error)}). Give --features a small, base or large DINOv2."
        ) from error

    @torch.no_grad()
    def describe(pixels: UInt8[np.ndarray, "H W 3"]) -> Float[np.ndarray, " D"]:
        square = np.array(Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.BICUBIC))
        batch = torch.tensor((square / 255 - MEAN) / DEVIATION, dtype=torch.float32).permute(2, 0, 1)[None]
        return model(batch.to(device))[0].double().cpu().numpy()

    return describe


def _download(name: str) -> Path:
    try:
        return Path(snapshot_download(name, allow_patterns=FILES))
    except Exception as error:  # the errors of its HTTP client come through, and that client changes between releases
        raise InputError(
            f"{name} is no folder, and cannot be downloaded ({_cause(error)}). Check the name, the network and any "
            "proxy, or give --features the folder of a DINOv2."
        ) from error


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


def _transformer(config: dict[str, int], stored: dict[str, Tensor]) -> VisionTransformer:
    """timm comes with nerfstudio. With transformers installed, every ns-* command would import that too."""
    weights = {}
    for key, value in stored.items():
        if ".query." in key:
            value = torch.cat([stored[key.replace("query", part)] for part in ("query", "key", "value")])
        for theirs, ours in TIMM_NAMES.items():
            key = key.replace(theirs, ours)
        if "attention" not in key and key != "mask_token":
            weights[key] = value
    patch, (token, grid) = config["patch_size"], weights["pos_embed"].tensor_split([1], dim=1)
    grid = grid.unflatten(1, (config["image_size"] // patch, -1)).permute(0, 3, 1, 2)
    grid = torch.nn.functional.interpolate(grid, SIDE // patch, mode="bicubic")
    weights["pos_embed"] = torch.cat([token, grid.flatten(2).transpose(1, 2)], dim=1)
    sizes = {"embed_dim": "hidden_size", "depth": "num_hidden_layers", "num_heads": "num_attention_heads"}
    model = VisionTransformer(SIDE, patch, num_classes=0, init_values=1.0, **{k: config[v] for k, v in sizes.items()})
    model.load_state_dict(weights)
    return model.eval()
