"""A gateway as a thread of this process, so that a fleet of them loads PyTorch once."""

import asyncio
import contextlib
import os
import threading
import traceback
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from byre.images.link import Link
from byre.images.node import Node
from byre.images.reading.examples import Examples
from byre.images.task import Compiled
from byre_emulation.boards.base import Board
from byre_node.boards import cpython

_WORKERS = ThreadPoolExecutor(os.cpu_count())  # shared, as more would only fight for the cores


class GatewayBoard(Board):
    """It speaks MQTT as `byre gateway` does, and is handed its examples."""

    arch = None

    def __init__(
        self, folder: Path, seed: bytes | None, compiled: Compiled, settings: dict[str, Any], own: Examples
    ) -> None:
        super().__init__(folder, seed=seed)
        node = Node(compiled, settings, folder / "data", partial(bytes, seed) if seed else cpython.entropy)
        node.show(own)
        self._link = Link(node, settings, _WORKERS)
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)
        self._stopping = threading.Event()

    def write_files(self, files: Mapping[str, bytes]) -> None:
        raise NotImplementedError("a gateway has no firmware to write")

    def read_files(self) -> dict[str, bytes]:
        return {f"data/{path.name}": path.read_bytes() for path in (self.folder / "data").iterdir()}

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self.running:
            self._thread.join()

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    async def _run(self) -> None:
        running = asyncio.ensure_future(self._link.run())
        while not (self._stopping.is_set() or running.done()):
            await asyncio.wait([running], timeout=0.1)
        if running.done():
            self.console_log.write_text("".join(traceback.format_exception(running.exception())))
        await self._link.work(int)  # a job in hand can't be cut off, and must not outlive the folder
        running.cancel()
        with contextlib.suppress(Exception, asyncio.CancelledError):
            await running
