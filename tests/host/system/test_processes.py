import os
import signal
import subprocess
import sys

import psutil
import pytest

from byre.errors import ByreError
from byre.system.processes import end, spawn
from support import wait_until

# From a thread that ends, it spawns a child that ignores polite signals, drops root and has a child too.
PARENT = """
import sys, threading
from byre.system.processes import spawn
CHILD = '''
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.geteuid() == 0:
    os.setuid(65534)
if os.fork():
    print("ready", flush=True)
time.sleep(120)
'''
thread = threading.Thread(target=spawn, args=([sys.executable, "-c", CHILD],))
thread.start()
thread.join()
print("ready", flush=True)
input()
raise RuntimeError("a crash")
"""


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("death", ["crash", signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_child_outlives_its_parent(death):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", PARENT], process_group=0, **pipes) as parent:
        assert b"ready" in parent.stdout.readline() and parent.stdout.readline()
        family = psutil.Process(parent.pid).children(recursive=True)
        assert len(family) == 3 and all(map(alive, family))
        if death != "crash":
            os.killpg(parent.pid, death)  # as a terminal does
    wait_until(lambda: not any(map(alive, family)))


def test_end_takes_grandchildren_and_spares_others():
    other = spawn(["sleep", "120"])
    child = spawn(["sh", "-c", "sleep 120 & echo $!; wait"], stdout=subprocess.PIPE)
    with child.stdout:
        grandchild = psutil.Process(int(child.stdout.readline()))
    end(child)
    end(child)
    wait_until(lambda: not alive(grandchild))
    assert other.poll() is None
    end(other, grace_s=30)
    assert other.returncode == -signal.SIGTERM


def test_a_missing_program_leaves_nothing(tmp_path):
    before = set(psutil.Process().children())
    with pytest.raises(ByreError, match="Cannot start"):
        spawn([tmp_path / "absent"])
    assert set(psutil.Process().children()) <= before
