"""What every emulated board can do."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar


class Board(ABC):
    """One node's hardware. Its flash and console log live in `folder`, and outlast the object.

    `seed` is 32 bytes that stand in for the board's entropy; with None the entropy is real.
    """

    arch: ClassVar[str | None]  # for `mpy-cross -march`; None where there is no native emitter

    def __init__(self, folder: Path, *, seed: bytes | None = None, heap_bytes: int | None = None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.seed = seed
        self.heap_bytes = heap_bytes
        self.console_log = folder / "console.log"

    @classmethod
    def missing_tools(cls) -> str | None:
        """Why this board can't run here and what to install, or None if it can."""
        return None

    @abstractmethod
    def write_files(self, files: Mapping[str, bytes]) -> None:
        """Add files to the flash of a stopped board. Names are relative, with `/` between folders."""

    @abstractmethod
    def read_files(self) -> dict[str, bytes]:
        """Every file on the flash of a stopped board."""

    @abstractmethod
    def start(self) -> None:
        """Power on, and return at once. The board runs `main.py`, and prints to `console_log`."""

    @abstractmethod
    def stop(self) -> None:
        """Cut the power with no warning. Harmless on a stopped board."""

    @property
    @abstractmethod
    def running(self) -> bool:
        """Whether the board has power and its emulator lives."""
