import pytest
import yard as _yard


@pytest.fixture(scope="session")
def yard():
    return _yard.yard()
