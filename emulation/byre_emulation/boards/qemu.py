"""The RV32IMC board under QEMU: quick to boot and to run, and so the one for fleets and benchmarks."""

import os
import subprocess
from pathlib import Path
from typing import Any, ClassVar

from byre.system.processes import spawn
from byre_emulation.boards.rv32 import FLASH_BYTES, SETTINGS_ADDRESS, Rv32Board
from byre_emulation.boards.wiring import Line

_QEMU = "qemu-system-riscv32"
_MACHINE = f"""
    -machine virt -m 8M -accel tcg,tb-size=32 -bios none -nodefaults -display none -kernel firmware.elf
    -device loader,file=settings.bin,addr={SETTINGS_ADDRESS:#x},force-raw=on
    -object memory-backend-file,id=flash,mem-path=flash.img,size={FLASH_BYTES},share=on
    -device ivshmem-plain,memdev=flash,addr=1
    -chardev pipe,id=console,path=console -serial chardev:console
    -chardev pipe,id=link,path=link
    -device virtio-serial-device,bus=virtio-mmio-bus.0,max_ports=1 -device virtconsole,chardev=link
"""


class QemuBoard(Rv32Board):
    """With `count_instructions`, `time.ticks_cpu()` counts instructions exactly.

    The board's clock then runs at a nanosecond an instruction while it computes, and falls behind a
    broker's. Without it the clock is the host's, and `ticks_cpu` means nothing.

    QEMU still adds the host's time to that clock whenever the board is not running, as while QEMU starts, and
    other times can cost a few instructions more or fewer. With `repeatable` the clock owes nothing to the
    host, so every run counts the same. A sleep then ends at once, which suits no board with a link.
    """

    _on_renode = False
    _programs: ClassVar[dict[str, str]] = {_QEMU: "qemu-system-misc"}

    def __init__(
        self, folder: Path, *, count_instructions: bool = False, repeatable: bool = False, **options: Any
    ) -> None:
        super().__init__(folder, **options)
        self.count_instructions, self.repeatable = count_instructions, repeatable

    def _make_lines(self, scratch: Path) -> tuple[Line, Line]:
        console, link = (
            Line(scratch / f"{name}.out", scratch / f"{name}.in") for name in ("console", "link")
        )
        for line in (console, link):
            os.mkfifo(line.from_guest)
            os.mkfifo(line.to_guest)
        return console, link

    def _launch(self, scratch: Path) -> subprocess.Popen[bytes]:
        command = [_QEMU, *_MACHINE.split()]
        if self.count_instructions:
            command += ["-icount", "shift=0,sleep=off" if self.repeatable else "shift=0"]
        with self.emulator_log.open("wb") as log:
            return spawn(command, cwd=scratch, stdout=log, stderr=log)
