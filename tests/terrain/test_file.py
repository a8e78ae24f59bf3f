import json

import pytest
import safetensors.torch
import torch

from splatad_ns.errors import TerrainError
from splatad_ns.terrain.file import FORMAT, HEADER_KEY, holds_terrain, load_terrain


def test_a_terrain_comes_back_as_it_was(placed, terrain_file):
    loaded = load_terrain(terrain_file)
    assert (loaded.frame, loaded.spacing) == (placed.terrain.frame, 1.0) and holds_terrain(terrain_file)
    assert all(map(torch.equal, vars(loaded.packets).values(), vars(placed.terrain.packets).values()))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, _: header.update(version=FORMAT.version + 1), f"format version {FORMAT.version + 1}.*Upgrade"),
        (lambda header, _: header.pop("middle"), "damaged"),
        (lambda header, _: header.update(drawn=10**9), "damaged"),
        (lambda header, _: header.clear(), "no terrain"),
        (lambda _, tensors: tensors["packets"][5].fill_(torch.nan), "damaged"),
        (lambda _, tensors: tensors["packets"][5, 3].fill_(99), "damaged"),
        (lambda _, tensors: tensors.update(neighbours=tensors["neighbours"][1:].clone()), "damaged"),
    ],
)
def test_a_newer_or_damaged_file_is_refused_by_name(change, message, terrain_file, tmp_path):
    with safetensors.safe_open(terrain_file, "pt") as file:
        header = json.loads(file.metadata()[HEADER_KEY])
    change(header, tensors := safetensors.torch.load(terrain_file.read_bytes()))
    safetensors.torch.save_file(tensors, tmp_path / "other", {HEADER_KEY: json.dumps(header)} if header else None)
    with pytest.raises(TerrainError, match=f"other .*{message}"):
        load_terrain(tmp_path / "other")


@pytest.mark.parametrize("kept", [0, 20, -1])
def test_a_file_that_is_cut_short_is_named(kept, terrain_file, tmp_path):
    (tmp_path / "cut").write_bytes(terrain_file.read_bytes()[:kept])
    with pytest.raises(TerrainError, match="cut is cut short"):
        load_terrain(tmp_path / "cut")
