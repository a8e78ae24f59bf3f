import pytest

from splatad_ns.terrain.build.build import build_terrain
from splatad_ns.terrain.file import save_terrain
from splatad_ns.terrain.placed import Placed
from terrain import village


@pytest.fixture(scope="session")
def tile(tmp_path_factory):
    return village.write(tmp_path_factory.mktemp("village") / "village.laz")


@pytest.fixture(scope="session")
def placed(tile):
    return Placed(build_terrain([tile]), wind=(0, 0))


@pytest.fixture(scope="session")
def terrain_file(placed, tile):
    save_terrain(placed.terrain, path := tile.with_name("village.safetensors"))
    return path
