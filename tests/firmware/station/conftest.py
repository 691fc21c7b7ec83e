import textwrap
import tomllib

import pytest

from byre.site.wiring import Wiring
from byre.task import compile_task, load_task
from byre_emulation.boards.qemu import QemuBoard
from byre_emulation.boards.unix import UnixBoard
from byre_emulation.parts import run_wired, wired_files
from support import require


@pytest.fixture
def wired(tmp_path):
    """Run the body of a scenario on a node with this wiring. A second call is the same board's next boot."""

    def run(wiring, body, task="dairy-risk", target="unix", files=None, **settings):
        if target == "qemu":
            require(QemuBoard.missing_tools())
        kind = QemuBoard if target == "qemu" else UnixBoard
        board = kind(tmp_path / "board", heap_bytes=1 << (20 if target == "qemu" else 23))
        compiled = compile_task(load_task(task))
        flash = wired_files(compiled, Wiring.model_validate(tomllib.loads(wiring)), board.arch, **settings)
        source = "NOW = 1772430000000\nasync def scenario(rig):\n    station = rig.station\n"
        return run_wired(
            board, flash | (files or {}), source + textwrap.indent(textwrap.dedent(body), "    ")
        )

    return run
