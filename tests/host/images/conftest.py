import pytest

from support.pictures import needs_extra


@pytest.fixture(scope="session")
def extra():
    needs_extra()
