"""A board that is a process of MicroPython's unix port: the quickest, but with the host's word size."""

import functools
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from byre.system import programs
from byre.system.files import read_folder, write_folder
from byre.system.processes import end, spawn
from byre_emulation.boards.base import Board

DEFAULT_HEAP_BYTES = 256 * 1024
_X64 = 2  # in bits 10-13 of sys.implementation._mpy


@functools.cache
def _native_arch(micropython: Path) -> str | None:
    probe = "import sys; print(sys.implementation._mpy >> 10 & 15)"
    answer = subprocess.check_output([micropython, "-c", probe], stdin=subprocess.DEVNULL)
    return "x64" if int(answer) == _X64 else None


def launcher(heap_bytes: int) -> tuple[list[str], dict[str, str]]:
    """The command that starts MicroPython, and its environment."""
    program = programs.find("micropython")
    env = {key: value for key, value in program.env.items() if not key.startswith(("MICROPY", "BYRE_"))}
    env["MICROPYPATH"] = ".frozen"  # the default adds the user's and the system's libraries
    return [str(program.path), "-X", f"heapsize={heap_bytes}"], env


class _Arch:
    """A class attribute that is worked out on first use, since that may fetch MicroPython."""

    def __get__(self, *_: object) -> str | None:
        return _native_arch(programs.find("micropython").path)


class UnixBoard(Board):
    """Its flash is the folder `flash`, which is also its working directory."""

    arch = _Arch()

    def __init__(self, folder: Path, *, seed: bytes | None = None, heap_bytes: int | None = None) -> None:
        super().__init__(folder, seed=seed, heap_bytes=heap_bytes or DEFAULT_HEAP_BYTES)
        self.flash = folder / "flash"
        self.flash.mkdir(exist_ok=True)
        self._process: subprocess.Popen[bytes] | None = None

    def write_files(self, files: Mapping[str, bytes]) -> None:
        if outside := [name for name in files if os.path.isabs(name) or ".." in name.split("/")]:
            raise ValueError(f"{outside[0]!r} is outside the flash")
        write_folder(self.flash, files)

    def read_files(self) -> dict[str, bytes]:
        return read_folder(self.flash)

    def start(self) -> None:
        if self.running:
            return
        self.stop()
        command, env = launcher(self.heap_bytes or DEFAULT_HEAP_BYTES)
        if self.seed is not None:
            env["BYRE_SEED"] = self.seed.hex()
        with self.console_log.open("ab") as console:
            self._process = spawn(
                [*command, "main.py"],
                cwd=self.flash,
                env=env,
                stdout=console,
                stderr=console,
            )

    def stop(self) -> None:
        if self._process is not None:
            end(self._process)
            self._process = None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None
