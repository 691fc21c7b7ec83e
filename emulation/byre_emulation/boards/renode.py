"""The RV32IMC board under Renode: slower than QEMU, and a second opinion on it."""

import os
import shutil
import subprocess
from pathlib import Path

from byre.system import programs
from byre.system.processes import spawn
from byre_emulation.boards.image import PORT
from byre_emulation.boards.rv32 import Rv32Board
from byre_emulation.boards.wiring import Line


def launch_renode(scratch: Path, script: str, log: Path) -> subprocess.Popen[bytes]:
    """Run the script of that name in `scratch`. Renode lives on after it, unless it says `quit`."""
    renode = programs.find("renode")
    # Renodes that share settings or temporary files lock and delete each other's.
    env = {**renode.env, "XDG_CONFIG_HOME": str(scratch), "TMPDIR": str(scratch)}
    with log.open("wb") as output:
        return spawn(
            [renode.path, "--disable-gui", "--console", "--plain", script],
            cwd=scratch,
            env=env,
            stdin=subprocess.PIPE,  # its monitor must not see the end of its input
            stdout=output,
            stderr=output,
        )


class RenodeBoard(Rv32Board):
    """`time.ticks_cpu()` always counts instructions. Renode itself is fetched on first use."""

    _on_renode = True

    def _make_lines(self, scratch: Path) -> tuple[Line, Line]:
        os.mkfifo(scratch / "link.in")
        return Line(scratch / "console", scratch / "console"), Line(scratch / "link", scratch / "link.in")

    def _launch(self, scratch: Path) -> subprocess.Popen[bytes]:
        for name in ("board.repl", "board.resc", "controller.py", "feeder.py"):
            shutil.copy(PORT / "renode" / name, scratch)
        return launch_renode(scratch, "board.resc", self.emulator_log)
