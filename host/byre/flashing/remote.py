"""The filesystem on a board's flash, read only where needed and written only where changed.

Reading all of a 16 MB flash over a serial line would take minutes.
"""

from collections.abc import Callable, Iterator

from byre.build.filesystem import BLOCK_BYTES

_PIECE_BYTES = 512


class RemoteFlash:
    """A block device for littlefs-python. Nothing reaches the board: `changes` says what should.

    The library swallows what its callbacks raise, so a failure waits for `check`.
    """

    def __init__(self, read: Callable[[int, int], bytes], offset: int) -> None:
        self._read, self._offset = read, offset
        self._pieces: dict[int, bytes] = {}
        self._changed: dict[int, bytearray] = {}  # in the order of their last change
        self._failure: BaseException | None = None

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def read(self, _config: object, block: int, start: int, size: int) -> bytearray:
        if block in self._changed:
            return self._changed[block][start : start + size]
        at = block * BLOCK_BYTES + start
        pieces = range(at // _PIECE_BYTES, (at + size - 1) // _PIECE_BYTES + 1)
        return bytearray(b"".join(map(self._piece, pieces))[at % _PIECE_BYTES :][:size])

    def prog(self, config: object, block: int, start: int, data: bytes) -> int:
        content = self.read(config, block, 0, BLOCK_BYTES)
        content[start : start + len(data)] = data
        return self._change(block, content)

    def erase(self, _config: object, block: int) -> int:
        return self._change(block, bytearray(b"\xff" * BLOCK_BYTES))

    def sync(self, _config: object) -> int:
        return 0

    def changes(self) -> Iterator[tuple[int, bytes]]:
        """Offsets and bytes. New files' blocks come first, and the folders that point to them last."""
        self.check()
        were_read = {piece * _PIECE_BYTES // BLOCK_BYTES for piece in self._pieces}
        order = sorted(self._changed.keys() - were_read) + [
            each for each in self._changed if each in were_read
        ]
        runs: list[list[int]] = []
        for block in order:
            if runs and runs[-1][-1] == block - 1:
                runs[-1].append(block)
            else:
                runs.append([block])
        for run in runs:
            yield self._offset + run[0] * BLOCK_BYTES, b"".join(self._changed[block] for block in run)

    def _change(self, block: int, content: bytearray) -> int:
        self._changed.pop(block, None)
        self._changed[block] = content
        return 0

    def _piece(self, number: int) -> bytes:
        if number not in self._pieces and not self._failure:
            try:
                self._pieces[number] = self._read(self._offset + number * _PIECE_BYTES, _PIECE_BYTES)
            except BaseException as error:
                self._failure = error
        return self._pieces.get(number, b"\xff" * _PIECE_BYTES)
