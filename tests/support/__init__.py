"""What tests in several folders share."""

import os
import subprocess
import sys
import time

import pytest

from byre_emulation.boards.script import run_on

__all__ = ["byre", "require", "run_on", "wait_until"]


def require(reason):
    """Skip if there is a reason why a tool is missing. BYRE_REQUIRE_TOOLS=1 makes that a failure."""
    if reason is None:
        return
    if os.environ.get("BYRE_REQUIRE_TOOLS") == "1":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def wait_until(condition, timeout_s=60):
    """Poll `condition` until it gives something true, and return that."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout_s} s"
        time.sleep(0.01)
    return result


def byre(*arguments, status=0, **options):
    """Run the command as a user would, and check its exit status."""
    command = [sys.executable, "-m", "byre_cli", *map(str, arguments)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done
