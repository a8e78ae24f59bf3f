import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def test_data():
    """The folder of real dataset samples, whose licences keep them out of the repository."""
    folder = os.environ.get("SPLATAD_TEST_DATA")
    if not folder:
        pytest.skip("needs real data: set SPLATAD_TEST_DATA to the folder of dataset samples")
    if not Path(folder).is_dir():
        pytest.fail(f"SPLATAD_TEST_DATA is {folder}, which is not a folder")
    return Path(folder)
