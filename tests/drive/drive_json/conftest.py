import pytest
from own_rig import Rig


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path / "essai n°1 [é]")
