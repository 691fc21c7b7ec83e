import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from byre.system.broker import LocalBroker
from support import require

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


@pytest.fixture(scope="session")
def browser():
    """Headless Chromium, which reaches nothing of its own accord."""
    from selenium import webdriver

    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    require(None if chromium and driver else "needs Chromium: apt-get install chromium chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    quiet = "--disable-quic --disable-background-networking --disable-component-update --disable-sync"
    for flag in ["--headless", "--disable-gpu", "--no-first-run", *quiet.split()]:
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
        yield running


@pytest.fixture
def save(tmp_path):
    """Writes text or bytes to a file, and gives its path."""

    def write(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
