"""Get models to nodes: sparse deltas with error feedback, and a full resync for one that missed them."""

import struct
import zlib
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from byre.coordinator import long_vectors
from byre.coordinator.phases import Vector
from byre.task.base import Compiled
from byre_node import frames, sparse
from byre_node.kernels.numbers import PARAMETER_ZERO

_CHUNK_ROOM_BYTES = 128  # what a chunk leaves free in the largest frame
_CHUNKS_AT_ONCE = 8
_FINAL_ROUNDS = 3  # a finished model gets this many rounds' worth of bytes


@dataclass
class Whereabouts:
    """What a node is known to hold, as CRCs."""

    parameters: int
    scaling: int
    download: int = 0
    downloaded_bytes: int = 0


@dataclass
class _Line:
    held: NDArray[np.uint8]
    chain: list[tuple[int, bytes]] = field(default_factory=list)  # each delta's base and frame
    version: int = 0

    def __post_init__(self) -> None:
        self.version = zlib.crc32(self.held.tobytes())


class Delivery:
    def __init__(self, compiled: Compiled, held: dict[int, list[int]]) -> None:
        self._task_id, self._frame_bytes = compiled.id, compiled.frame_bytes
        self._round_bytes = compiled.task.strategy.downlink_bytes
        self.blank = np.full(compiled.parameters, PARAMETER_ZERO, dtype=np.uint8)
        self._lines = {key: _Line(np.array(model, dtype=np.uint8)) for key, model in held.items()}

    def held(self, key: int) -> NDArray[np.uint8]:
        return self._line(key).held

    def version(self, key: int) -> int:
        return self._line(key).version

    def ship(self, key: int, wanted: Vector | bytes, final: bool = False) -> None:
        """Move a model towards `wanted`. What doesn't fit is still owed, and goes with the next delta."""
        if isinstance(wanted, bytes):
            self._lines[key] = _Line(np.frombuffer(wanted, dtype=np.uint8))
            return
        line = self._line(key)
        goal = np.rint(wanted + PARAMETER_ZERO).clip(0, 255).astype(np.int64)
        room = self._round_bytes * (_FINAL_ROUNDS if final else 1)
        while (limit := min(room, self._frame_bytes) - frames.OVERHEAD - 4) >= sparse.MIN_BYTES:
            if np.array_equal(goal, line.held):
                break
            delta, sent = long_vectors.compress(goal - line.held, limit)
            base = line.version
            line.held = (line.held + sent).clip(0, 255).astype(np.uint8)
            line.version = zlib.crc32(line.held.tobytes())
            if line.version == base:
                break
            line.chain.append(
                (base, self._frame(frames.DELTA, struct.pack("<I", base) + delta, line.version))
            )
            room -= self._frame_bytes
        while sum(len(frame) for _, frame in line.chain) > max(
            line.held.nbytes, _FINAL_ROUNDS * self._round_bytes
        ):
            del line.chain[0]

    def route(self, node: Whereabouts, key: int, scaling: bytes) -> list[bytes]:
        """The frames that take a node to a model, or some of the way."""
        line = self._line(key)
        route = [] if node.scaling == zlib.crc32(scaling) else [self._frame(frames.SCALING, scaling, 0)]
        if node.parameters == line.version:
            return route
        for i, (base, _) in reversed(list(enumerate(line.chain))):
            if base == node.parameters:
                return route + [frame for _, frame in line.chain[i:]]
        whole, size = line.held.tobytes(), self._frame_bytes - _CHUNK_ROOM_BYTES
        start = min(node.downloaded_bytes, len(whole)) if node.download == line.version else 0
        for at in range(start, len(whole), size)[:_CHUNKS_AT_ONCE] or [start]:
            chunk = struct.pack("<I", at) + whole[at : at + size]
            route.append(self._frame(frames.CHUNK, chunk, line.version))
        return route

    def _line(self, key: int) -> _Line:
        if key not in self._lines:
            self._lines[key] = _Line(self.blank)
        return self._lines[key]

    def _frame(self, kind: int, body: bytes, version: int) -> bytes:
        return bytes(frames.encode(kind, self._task_id, body, model=version))
