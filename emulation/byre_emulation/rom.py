"""A stand-in for an ESP32's ROM loader and esptool's stub, on a loopback port, for `byre flash` to write to.

    python -m byre_emulation.rom FOLDER

Given a board, it starts that on the filesystem that was written, and is then its serial console.
"""

import hashlib
import select
import socket
import struct
import sys
import threading
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Self

from byre.flashing import firmware
from byre.flashing.chips import CHIPS, Chip
from byre_emulation.boards.qemu import QemuBoard
from byre_emulation.boards.rv32 import FLASH_BYTES, Rv32Board

_SYNC = b"\xc0\x00\x08\x24\x00"
_CHIP_MAGIC_AT, _ESP32_MAGIC = 0x40001000, 0x00F01D83
_SECTOR = 4096


def stand_in_image(chip: Chip, version: str = "1.28.0", board: str = "A stand-in") -> bytes:
    """Laid out as MicroPython's image of that version is, but with no code. `board` goes in its banner."""

    def program(constants: bytes) -> bytes:
        header = struct.pack(
            "<BBBBIB3xHBHH4xB", 0xE9, 1, 2, 0x20, 0x40380000, 0xEE, chip.image_id, 0, 0, 9999, 1
        )
        constants += bytes(-len(constants) % 4)
        body = header + struct.pack("<II", 0x3FCD0000, len(constants)) + constants
        checksum = 0xEF
        for byte in constants:
            checksum ^= byte
        body += bytes(15 - len(body) % 16) + bytes([checksum])
        return body + hashlib.sha256(body).digest()

    rows = [
        (1, 2, 0x9000, 0x6000, b"nvs"),
        (1, 1, 0xF000, 0x1000, b"phy_init"),
        (0, 0, 0x10000, 0x1F0000, b"factory"),
    ]
    if tuple(map(int, version.split(".")[:2])) < (1, 26):
        rows.append((1, 0x81, 0x200000, 0x200000, b"vfs"))
    table = b"".join(struct.pack("<HBBII16sI", 0x50AA, *row, 0) for row in rows)
    table += b"\xeb\xeb" + b"\xff" * 14 + hashlib.md5(table).digest()
    start = program(b"a bootloader").ljust(firmware.TABLE_AT - chip.offset, b"\xff") + table
    banner = bytes(40000) + f"MicroPython v{version} on 2026-04-06; {board} with {chip.name}".encode()
    return start.ljust(0x10000 - chip.offset, b"\xff") + program(banner)


class _Session:
    """One connection in download mode: SLIP frames in, SLIP frames out."""

    def __init__(self, rom: "RomLoader") -> None:
        self._rom, self._stub = rom, False
        self._at, self._inflate = 0, zlib.decompressobj()
        # The SPI controller's first data register, which holds the flash's id after a command.
        self._flash_id_at = 0x3FF42080 if rom.chip.name == "ESP32" else 0x60002058

    def answer(self, frame: bytes) -> list[bytes]:
        if len(frame) < 8:
            return []  # esptool acknowledging what it has read
        operation, body, flash = frame[1], frame[8:], self._rom.flash
        words = struct.unpack_from("<4I", body.ljust(16, b"\0"))
        match operation:
            case 0x08:  # sync
                return [self._reply(operation, 0x20120707)] * 8
            case 0x09:  # write the bits of a register that the mask selects
                address, value, mask, _ = words
                self._rom.written[address] = self._rom.written.get(address, 0) & ~mask | value & mask
            case 0x0A:  # read a register
                return [self._reply(operation, self._register(words[0]))]
            case 0x14 if self._rom.chip.name == "ESP32":  # security info, which the first chip lacks
                return [self._reply(operation, error=5)]
            case 0x14:
                return [self._reply(operation, data=struct.pack("<12xII", self._rom.chip.image_id, 3))]
            case 0x06:  # run what was put in RAM
                reply, self._stub = self._reply(operation), True
                return [reply, b"OHAI"]
            case 0x02 | 0x10:  # begin a write, plain or deflated
                self._at, self._inflate = words[3], zlib.decompressobj()
                self._program(self._at, b"\xff" * (-(-words[0] // _SECTOR) * _SECTOR))
            case 0x03 | 0x11:
                data = self._inflate.decompress(body[16:]) if operation == 0x11 else body[16:]
                self._program(self._at, data)
                self._at += len(data)
            case 0x13:
                hashed = hashlib.md5(flash[words[0] : words[0] + words[1]])
                return [
                    self._reply(
                        operation, data=hashed.digest() if self._stub else hashed.hexdigest().encode()
                    )
                ]
            case 0xD2:  # read
                data = bytes(flash[words[0] : words[0] + words[1]])
                self._rom.bytes_read += len(data)
                pieces = [data[at : at + _SECTOR] for at in range(0, len(data), _SECTOR)]
                return [self._reply(operation), *pieces, hashlib.md5(data).digest()]
        return [self._reply(operation)]

    def _program(self, at: int, data: bytes) -> None:
        rom = self._rom
        data = data[: len(rom.flash) - at]
        rom.flash[at : at + len(data)] = data
        rom.writes += 1
        if rom.bad_byte is not None:
            rom.flash[rom.bad_byte] = 0

    def _register(self, address: int) -> int:
        flash_id = (len(self._rom.flash).bit_length() - 1) << 16 | 0x40EF
        clock = {0x3FF40014: 347}  # the ESP32's UART divider, from which esptool works out its crystal
        known = {_CHIP_MAGIC_AT: _ESP32_MAGIC, self._flash_id_at: flash_id, **clock, **self._rom.fuses}
        return known.get(address, 0)

    def _reply(self, operation: int, value: int = 0, data: bytes = b"", error: int = 0) -> bytes:
        status = bytes([bool(error), error]) + (b"" if self._stub else b"\0\0")
        return struct.pack("<BBHI", 1, operation, len(data) + len(status), value) + data + status


class RomLoader:
    """`url` is the port to give esptool. `bad_byte` is an address at which the flash has worn out.

    `fuses` holds words for esptool to read, and `written` the registers that it has set, both by address.
    """

    def __init__(
        self, chip: str = "esp32c3", flash_bytes: int = 4 << 20, board: Rv32Board | None = None
    ) -> None:
        self.chip, self.board = CHIPS[chip], board
        self.flash = bytearray(b"\xff" * flash_bytes)
        self.bad_byte: int | None = None
        self.writes = self.bytes_read = 0
        self.fuses: dict[int, int] = {}
        self.written: dict[int, int] = {}
        self._server = socket.create_server(("127.0.0.1", 0))
        self.url = f"socket://127.0.0.1:{self._server.getsockname()[1]}"
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._closing = False

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing = True
        self._thread.join()
        self._server.close()
        self._power_off()

    def _serve(self) -> None:
        while self._ready([self._server]):
            with self._server.accept()[0] as line, suppress(OSError):
                line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if first := self._be_console(line):
                    self._power_off()
                    try:
                        self._be_loader(line, first)
                    finally:
                        self._power_on()

    def _ready(self, sockets: list[socket.socket]) -> list[socket.socket]:
        """Empty once it is closing."""
        while not self._closing:
            if ready := select.select(sockets, [], [], 0.05)[0]:
                return ready
        return []

    def _be_console(self, line: socket.socket) -> bytes:
        """Until esptool speaks, which stands for its pulse on the reset line. Returns what it said."""
        ends = [line]
        if self.board and self.board.running:
            ends.append(
                socket.create_connection(("127.0.0.1", int(self.board.console_url().rpartition(":")[2])))
            )
        try:
            while ready := self._ready(ends):
                data = ready[0].recv(65536)
                if not data or (ready[0] is line and _SYNC in data):
                    return data
                for end in ends:
                    if end is not ready[0]:
                        end.sendall(data)
            return b""
        finally:
            for end in ends[1:]:
                end.close()

    def _be_loader(self, line: socket.socket, data: bytes) -> None:
        session, partial = _Session(self), b""
        while data:
            *frames, partial = (partial + data).split(b"\xc0")
            for frame in frames:
                for reply in session.answer(
                    frame.replace(b"\xdb\xdc", b"\xc0").replace(b"\xdb\xdd", b"\xdb")
                ):
                    line.sendall(
                        b"\xc0" + reply.replace(b"\xdb", b"\xdb\xdd").replace(b"\xc0", b"\xdb\xdc") + b"\xc0"
                    )
            line.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)  # or each read waits 40 ms for Nagle
            data = line.recv(65536) if self._ready([line]) else b""

    def _filesystem(self) -> slice:
        table = firmware.partitions(
            bytes(self.flash[firmware.TABLE_AT : firmware.TABLE_AT + firmware.TABLE_BYTES])
        )
        place = firmware.filesystem_partition(table, len(self.flash)) if table else None
        return slice(place.offset, place.offset + place.size) if place else slice(0)

    def _power_on(self) -> None:
        if self.board and len(content := self.flash[self._filesystem()]) == FLASH_BYTES:
            self.board.flash.write_bytes(content)
            self.board.start()

    def _power_off(self) -> None:
        if self.board and self.board.running:
            self.board.stop()
            self.flash[self._filesystem()] = self.board.flash.read_bytes()


def main(folder: Path) -> None:
    board = QemuBoard(folder)
    image = folder / "stand-in.bin"
    image.write_bytes(stand_in_image(CHIPS["esp32c3"]))
    with RomLoader(board=board) as rom, suppress(KeyboardInterrupt):
        print(
            f"A blank ESP32-C3 awaits: byre flash SITE FARM --port {rom.url} --firmware {image}", flush=True
        )
        threading.Event().wait()


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "board"))
