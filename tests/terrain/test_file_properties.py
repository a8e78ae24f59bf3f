"""Any terrain comes back from its file, and any damaged file is read or refused by name."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import strategies as st
from properties import for_all
from spoiled import JUNK_FLOATS, cut, unless_refused, with_a_wrong_byte

from splatad_ns.errors import TerrainError
from splatad_ns.kernels.packets import FIELDS, KIND, NEIGHBOURS, RADIUS, Packets, Template
from splatad_ns.terrain.file import HEADER_KEY, SPACINGS, Terrain, load_terrain, save_terrain
from splatad_ns.terrain.map_frame import MapFrame

NUMBERS = st.floats(allow_nan=False, allow_infinity=False)
JUNK = JUNK_FLOATS | st.sampled_from([None, True, "", "1", [], [1], [np.nan, 0], ["a", "b"], {}, -1, 0, 2.5, 10**400])
STORED = Path(__file__).parents[1] / "stored" / "terrain-1.safetensors"


@for_all(st.integers(1, 40), st.integers(0, 5), st.none() | st.text(), NUMBERS, NUMBERS, st.floats(*SPACINGS))
def test_any_terrain_comes_back_as_it_was(tmp_path_factory, drawn, hidden, crs, x, y, spacing):
    rng, count = np.random.default_rng(drawn), drawn + hidden
    records = rng.uniform(-1e3, 1e3, (count, FIELDS)).astype(np.float32)
    records[:, KIND], records[:, RADIUS] = rng.integers(len(Template), size=count), rng.uniform(0.01, 4, count)
    records[:, RADIUS + 1 :] /= 1e3
    links = rng.integers(-1, count, (count, NEIGHBOURS), np.int32)
    terrain = Terrain(Packets.bounded(*map(torch.from_numpy, (records, links)), drawn), MapFrame(crs, (x, y)), spacing)
    save_terrain(terrain, path := tmp_path_factory.getbasetemp() / "any terrain")
    loaded = load_terrain(path)
    assert (loaded.frame, loaded.spacing) == (terrain.frame, spacing)
    assert all(map(torch.equal, vars(loaded.packets).values(), vars(terrain.packets).values()))


def parts():
    with safetensors.safe_open(STORED, "pt") as file:
        return json.loads(file.metadata()[HEADER_KEY]), safetensors.torch.load(STORED.read_bytes())


def packed(header, tensors):
    return safetensors.torch.save(tensors, {HEADER_KEY: json.dumps(header)})


@st.composite
def with_a_wrong_header(draw):
    header, tensors = parts()
    del header[key := draw(st.sampled_from(sorted(header)))]
    return packed(draw(st.just(header) | JUNK | JUNK.map(lambda junk: header | {key: junk})), tensors)


@st.composite
def with_a_wrong_tensor(draw):
    header, tensors = parts()
    tensor = tensors.pop(name := draw(st.sampled_from(sorted(tensors))))
    value = draw(JUNK_FLOATS if name == "packets" else st.integers(-(2**31), 2**31 - 1))
    changed = tensor.double().clone()
    changed[draw(st.integers(0, len(tensor) - 1)), draw(st.integers(0, tensor.shape[1] - 1))] = value
    others = tensor[:0], tensor[1:], tensor[0], tensor[0, 0], tensor[:, 1:], tensor.double(), tensor.bool(), None
    other = draw(st.just(changed.to(tensor.dtype)) | st.sampled_from(others))
    return packed(header, tensors if other is None else tensors | {name: other.contiguous()})


DAMAGED = with_a_wrong_header() | with_a_wrong_tensor() | cut(STORED.read_bytes())


@for_all(DAMAGED | with_a_wrong_byte(STORED.read_bytes(), 0, 1500), examples=80)
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path_factory, content):
    (path := tmp_path_factory.getbasetemp() / "damaged terrain").write_bytes(content)
    with unless_refused(path.name):
        terrain = load_terrain(path)
        links = terrain.packets.neighbours
        assert SPACINGS[0] <= terrain.spacing <= SPACINGS[1] and isinstance(terrain.frame.crs, str | None)
        assert np.isfinite(terrain.frame.middle).all() and terrain.bounds.abs().max() < 1e7
        assert links.min() >= -1 and links.max() < len(links)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, _: header.update(spacing=0), "its spacing is wrong"),
        (lambda header, _: header.update(middle=[np.nan, 0]), "its middle is wrong"),
        (lambda header, _: header.update(crs=7), "its crs is wrong"),
        (lambda _, tensors: tensors["neighbours"][0].fill_(10**6), "a neighbour that is not there"),
        (lambda _, tensors: tensors["packets"][0, 0].fill_(1e12), "an impossible value"),
    ],
)
def test_a_value_that_would_fail_later_is_named_at_once(change, message, tmp_path):
    change(*(stored := parts()))
    (tmp_path / "town").write_bytes(packed(*stored))
    with pytest.raises(TerrainError, match=f"town holds a damaged terrain .*{message}"):
        load_terrain(tmp_path / "town")
