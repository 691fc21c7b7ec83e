"""Runs viper kernels, compiled for Xtensa, on Renode's ESP32 core.

There is no MicroPython on that core: `port/xtensa/runner.s` stands in for it. So a kernel must be a leaf
that takes ints and pointers, calls nothing, and uses no Python object or global but `const` names.
"""

import shutil
import struct
import subprocess
import tempfile
import time
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from byre.errors import ByreError
from byre.system.processes import end
from byre_emulation.boards.image import PORT, install_advice
from byre_emulation.boards.mpy import ViperModule, compile_viper
from byre_emulation.boards.renode import launch_renode

Buffer: TypeAlias = "bytes | bytearray | array[int] | memoryview"

_TOOLS = "xtensa-lx106-elf-"
_CODE = 0x4008_0000
_FINISHED, _FUNCTION_TABLE = _CODE + 0x10, _CODE + 0x20
_DATA = 0x1000_0000
_STACK_BYTES = 0x4000
_MAX_DATA_BYTES = 256 * 1024 * 1024
_RECORD = struct.Struct("<7I")  # runner.s names the fields
_GUARD = b"\xa5\x5a\xc3\x3c" * 16  # around each buffer, since viper checks no bounds
_NONE, _BOOL, _INT = range(3)  # MicroPython's native types; the rest are unsigned
_FAULTS = {
    0x100: "ran an illegal instruction",
    0x106: "divided by zero",
    0x109: "used a misaligned pointer",
    0x200: "uses a Python object, a global or a call, and so is not a leaf kernel",
}


@dataclass(frozen=True)
class Call:
    """`function` is a name, or `module.name` where several sources have that name."""

    function: str
    arguments: Sequence["int | Buffer"]


@dataclass(frozen=True)
class Result:
    """`buffers` are copies of the call's buffer arguments, in their order, as the kernel left them.

    An array, or a view of one, comes back as an array of its type. Bytes come back as a bytearray.
    """

    value: int | None
    buffers: list["bytearray | array[int]"]


def missing_tools() -> str | None:
    """Why kernels can't run here and what to install, or None if they can."""
    if shutil.which(_TOOLS + "as"):
        return None
    return f"Running Xtensa kernels needs an assembler. {install_advice(['binutils-xtensa-lx106'])}"


def run_calls(source: Path | Sequence[Path], calls: Sequence[Call], timeout_s: float = 300) -> list[Result]:
    """Run every call in one start of Renode. Each gets fresh copies of its buffers; yours are not changed."""
    if reason := missing_tools():
        raise ByreError(reason)
    paths = [source] if isinstance(source, Path) else source
    batch = _Batch({path: compile_viper(path, "xtensawin") for path in paths}, calls)
    with tempfile.TemporaryDirectory(prefix="byre-xtensa-") as scratch:
        memory = _execute(Path(scratch), batch, timeout_s)
    return [batch.result(memory, index) for index in range(len(calls))]


class _Batch:
    """The memory of one run: the stack, a record for each call, then the kernels' context and arguments."""

    stack_top = _DATA + _STACK_BYTES
    records = stack_top + 16
    kernels = _CODE + 0x1000

    def __init__(self, modules: dict[Path, ViperModule], calls: Sequence[Call]) -> None:
        self.calls = calls
        self.code = bytearray()
        self.data = bytearray(self.records - _DATA + _RECORD.size * (len(calls) + 1))
        self._functions: dict[str, list[tuple[int, int, int]]] = {}  # code, function object, argument count
        self._addresses: list[dict[int, int]] = []  # of each call's buffers, by id
        for path, module in modules.items():
            self._load(path.stem, module)
        for index, call in enumerate(calls):
            self._add_call(index, call)

    def _load(self, module_name: str, module: ViperModule) -> None:
        objects = self._add_words([_FUNCTION_TABLE if value is None else value for value in module.objects])
        names = self._add(bytes(4096))  # read only on the way to a call that is refused
        context = self._add_words([0, 0, names, objects])  # mp_module_context_t
        function_object = self._add_words([0, context])  # mp_obj_fun_bc_t
        for name, function in module.functions.items():
            entry = self.kernels + len(self.code), function_object, function.argument_count
            self.code += function.code + bytes(-len(function.code) % 4)
            for key in (name, f"{module_name}.{name}"):
                self._functions.setdefault(key, []).append(entry)

    def _add_call(self, index: int, call: Call) -> None:
        matches = self._functions.get(call.function, [])
        if len(matches) != 1:
            known = ", ".join(name for name in self._functions if "." in name)
            raise ByreError(f"{len(matches)} viper functions are named {call.function}. Use one of: {known}.")
        code, function_object, count = matches[0]
        if len(call.arguments) != count:
            raise ByreError(
                f"{call.function} takes {count} arguments, but call {index} gives {len(call.arguments)}."
            )
        addresses: dict[int, int] = {}
        for argument in call.arguments:
            if not isinstance(argument, int) and id(argument) not in addresses:
                addresses[id(argument)] = self._add(_GUARD + memoryview(argument).tobytes() + _GUARD) + len(
                    _GUARD
                )
        self._addresses.append(addresses)
        words = self._add_words(
            [item if isinstance(item, int) else addresses[id(item)] for item in call.arguments]
        )
        _RECORD.pack_into(self.data, self._record(index), code, function_object, count, words, 0, _NONE, 0)

    def result(self, memory: bytes, index: int) -> Result:
        call = self.calls[index]
        *_, word, kind, fault = _RECORD.unpack_from(memory, self._record(index))
        where = f"On Xtensa, {call.function} (call {index})"
        if fault:
            raise ByreError(f"{where} {_FAULTS.get(fault, f'raised CPU exception {fault & 0xFF}')}.")
        buffers: list[bytearray | array[int]] = []
        for position, argument in enumerate(call.arguments):
            if not isinstance(argument, int):
                view = memoryview(argument)
                start = self._addresses[index][id(argument)] - _DATA
                stop = start + view.nbytes
                if memory[start - len(_GUARD) : start] + memory[stop : stop + len(_GUARD)] != 2 * _GUARD:
                    raise ByreError(f"{where} wrote outside the buffer that is its argument {position}.")
                content = memory[start:stop]
                is_bytes = view.format == "B" and not isinstance(argument, array)
                buffers.append(bytearray(content) if is_bytes else array(view.format, content))
        signed = word - (word >> 31 << 32)
        return Result({_NONE: None, _BOOL: bool(word), _INT: signed}.get(kind, word), buffers)

    def _record(self, index: int) -> int:
        return self.records - _DATA + index * _RECORD.size

    def _add_words(self, words: list[int]) -> int:
        return self._add(struct.pack(f"<{len(words)}I", *(word & 0xFFFF_FFFF for word in words)))

    def _add(self, content: bytes) -> int:
        address = _DATA + len(self.data)
        self.data += content + bytes(-len(content) % 4)
        if len(self.data) > _MAX_DATA_BYTES:
            raise ByreError(
                f"The calls' buffers pass {_MAX_DATA_BYTES >> 20} MiB. Run them in several batches."
            )
        return address


def _assemble(scratch: Path, batch: _Batch) -> bytes:
    symbols = [f"--defsym=STACK_TOP={batch.stack_top:#x}", f"--defsym=RECORDS={batch.records:#x}"]
    for tool, *arguments in (
        ["as", *symbols, "-o", "runner.o", str(PORT / "xtensa" / "runner.s")],
        ["ld", "--no-relax", f"-Ttext={_CODE:#x}", f"--entry={_CODE:#x}", "-o", "runner.elf", "runner.o"],
        ["objcopy", "-O", "binary", "-j", ".text", "runner.elf", "runner.bin"],
    ):
        subprocess.run([_TOOLS + tool, *arguments], cwd=scratch, check=True)
    return (scratch / "runner.bin").read_bytes()


def _execute(scratch: Path, batch: _Batch, timeout_s: float) -> bytes:
    """The data memory once every call has ended."""
    code = _assemble(scratch, batch).ljust(batch.kernels - _CODE, b"\0") + batch.code
    (scratch / "code.bin").write_bytes(code)
    (scratch / "data.bin").write_bytes(batch.data)
    (scratch / "esp32.repl").write_text(
        f'cpu: CPU.Xtensa @ sysbus {{ cpuType: "esp32"; frequency: 240000000 }}\n'
        f"code: Memory.MappedMemory @ sysbus {_CODE:#x} {{ size: {(len(code) | 0xFFFF) + 1:#x} }}\n"
        f"data: Memory.MappedMemory @ sysbus {_DATA:#x} {{ size: {(len(batch.data) | 0xFFFF) + 1:#x} }}\n"
    )
    save = (
        "from System.IO import File; from Antmicro.Renode.Logging import Logger; "
        "self.IsHalted = True; Logger.Flush(); "
        f"File.WriteAllBytes('saving', machine.SystemBus.ReadBytes({_DATA}, {len(batch.data)})); "
        "File.Move('saving', 'memory.bin')"
    )
    script = f"""
        mach create
        machine LoadPlatformDescription $ORIGIN/esp32.repl
        sysbus LoadBinary $ORIGIN/code.bin {_CODE:#x}
        sysbus LoadBinary $ORIGIN/data.bin {_DATA:#x}
        cpu PC {_CODE:#x}
        cpu AddHook {_FINISHED:#x} "{save}"
        emulation SetGlobalQuantum "0.01"
        emulation SetGlobalAdvanceImmediately true
        start
    """
    (scratch / "run.resc").write_text(script)
    log, memory = scratch / "renode.log", scratch / "memory.bin"
    with launch_renode(scratch, "run.resc", log) as renode:
        try:
            _wait_for(memory, renode, log, timeout_s)
        finally:
            end(renode)
    return memory.read_bytes()


def _wait_for(memory: Path, renode: subprocess.Popen[bytes], log: Path, timeout_s: float) -> None:
    deadline = time.monotonic() + timeout_s
    while True:
        finished = memory.exists()  # before the log is read, so that the log is whole
        said = " ".join(log.read_text(errors="replace").split())
        if "non existing peripheral" in said or "CPU abort" in said:
            raise ByreError(f"An Xtensa kernel went outside the board's memory. Renode said: {said[-200:]}")
        if finished:
            return
        if renode.poll() is not None or "There was an error" in said:
            raise ByreError(f"Renode could not run the Xtensa kernels. It said: {said[-400:]}")
        if time.monotonic() > deadline:
            raise ByreError(f"The Xtensa kernels did not end in {timeout_s} s. Look for an endless loop.")
        time.sleep(0.02)
