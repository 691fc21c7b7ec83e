"""The dials and counters that the host shares with the running chip, through a mapped file."""

import ctypes
import mmap
from dataclasses import dataclass
from pathlib import Path

_CYCLES_PER_S = 160_000_000
_MAX_SECTORS = 4096


@dataclass(frozen=True)
class Stats:
    """Since the board was last started."""

    seconds: float  # by the chip's own clock
    instructions: int
    resets: int
    programmed_bytes: int
    uart_bytes: int  # that have come down UART1's line
    uart_lost_bytes: int  # of those, the ones that overran its FIFO
    sector_erases: dict[int, int]  # by the sector's number; a sector has 4,096 bytes

    @property
    def erases(self) -> int:
        return sum(self.sector_erases.values())


class Panel(ctypes.Structure):
    """Follows `Panel` in chip/chip.h."""

    _fields_ = (
        ("idle_speed", ctypes.c_double),
        ("seeded", ctypes.c_uint32),
        ("seed", ctypes.c_uint8 * 32),
        ("resets", ctypes.c_uint32),
        ("cycles", ctypes.c_uint64),
        ("instructions", ctypes.c_uint64),
        ("programmed_bytes", ctypes.c_uint64),
        ("uart_bytes", ctypes.c_uint64),
        ("uart_lost_bytes", ctypes.c_uint64),
        ("erases", ctypes.c_uint32 * _MAX_SECTORS),
    )

    @classmethod
    def create(cls, path: Path) -> "Panel":
        path.write_bytes(bytes(ctypes.sizeof(cls)))
        with path.open("r+b") as file:
            return cls.from_buffer(mmap.mmap(file.fileno(), 0))

    def stats(self) -> Stats:
        return Stats(
            self.cycles / _CYCLES_PER_S,
            self.instructions,
            self.resets,
            self.programmed_bytes,
            self.uart_bytes,
            self.uart_lost_bytes,
            {sector: count for sector, count in enumerate(self.erases) if count},
        )
