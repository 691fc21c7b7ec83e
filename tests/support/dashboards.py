"""Fixtures for the tests of a running dashboard."""

import pytest

from byre.task import compile_task, load_task
from support.served import serving


@pytest.fixture(scope="session")
def dairy():
    return compile_task(load_task("dairy-risk"))


@pytest.fixture(autouse=True)
def quick_passwords(monkeypatch):
    """scrypt is slow on purpose."""
    from werkzeug.security import generate_password_hash

    quick = lambda password: generate_password_hash(password, "scrypt:128:8:1")  # noqa: E731
    monkeypatch.setattr("byre.dashboard.accounts.generate_password_hash", quick)


@pytest.fixture
def site(dairy, broker, tmp_path):
    with serving(dairy, broker, tmp_path) as running:
        yield running
