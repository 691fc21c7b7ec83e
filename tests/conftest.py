import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from byre.broker import LocalBroker

settings.register_profile(
    "byre", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("byre")


@pytest.fixture
def broker(tmp_path):
    """A running Mosquitto of this test's own."""
    with LocalBroker(tmp_path / "broker") as running:
        yield running


@pytest.fixture(scope="session")
def data_dir():
    """The folder of data sets, which are not part of the project."""
    folder = Path(os.environ.get("BYRE_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip(f"no data sets at {folder}; set BYRE_DATA to their folder")
    return folder.resolve()
