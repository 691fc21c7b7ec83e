"""Which block of the ledger each example belongs to.

The examples stay in the farm's own files. Each is known by a hash of its pixels, so one that is renamed,
copied, relabelled, or removed and put back, keeps what it has cost.
"""

import hashlib
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byre_node.privacy.ledger import Ledger
from byre_node.storage import Storage

_FILE = "examples-1"
_ENTRY = np.dtype([("digest", "<u8"), ("block", "<i4")])
_NEVER = -1  # the block of an example whose cost can't be vouched for


class History:
    def __init__(self, storage: Storage, ledger: Ledger) -> None:
        self._storage, self._ledger = storage, ledger
        entries = np.zeros(storage.size(_FILE) // _ENTRY.itemsize, _ENTRY)
        storage.read(_FILE, entries)
        self._blocks: dict[int, int] = dict(
            zip(entries["digest"].tolist(), entries["block"].tolist(), strict=True)
        )
        # One file without the other means that part of the record was lost, or made for other inputs.
        self._in_doubt = bool(self._blocks) if ledger.fresh else bool(ledger.blocks() and not self._blocks)
        self._hashes: list[int] = []
        self._old: list[int] = []
        self.in_use = False  # the gate sets it; here nothing seals a block while a request is answered

    def show(self, inputs: NDArray[Any], old: NDArray[np.bool_] | None = None) -> None:
        """The node's examples. On a gateway that replaces another, `old` marks those from before it.

        A copy has a new date, so such a gateway takes all of the first examples that it is shown as old.
        """
        self._hashes = [
            int.from_bytes(hashlib.blake2b(example.tobytes(), digest_size=8).digest()) for example in inputs
        ]
        if old is not None and len(inputs):
            self._in_doubt |= not self._blocks
            self._old = [key for key, is_old in zip(self._hashes, old, strict=True) if is_old]

    def seal(self) -> None:
        """Enter the examples that are new, as one block."""
        ledger = self._ledger
        if self._in_doubt:
            self._blocks = dict.fromkeys([*self._blocks, *self._hashes], _NEVER)
            self._save()
            self._in_doubt = False
        if ledger.fresh:
            ledger.restart()
            ledger.fresh = False
        if spent := [key for key in self._old if key not in self._blocks]:
            self._blocks |= dict.fromkeys(spent, _NEVER)
            self._save()
        if new := [key for key in self._hashes if key not in self._blocks]:
            self._blocks |= dict.fromkeys(new, ledger.open_block)
            self._save()
        if new or ledger.open_block in self._blocks.values():  # the latter after a power cut just here
            ledger.seal(int(time.time() // 60))

    def selected(self) -> NDArray[np.intp]:
        """The places of the examples that the ledger has selected. Under noise, copies count once."""
        if self._ledger.budget is None:
            return np.arange(len(self._hashes))
        blocks = set(self._ledger.blocks(selected=1))
        places = {key: at for at, key in enumerate(self._hashes) if self._blocks.get(key) in blocks}
        return np.array(sorted(places.values()), dtype=np.intp)

    def _save(self) -> None:
        self._storage.write(_FILE, np.array(list(self._blocks.items()), _ENTRY).tobytes(), durable=True)
