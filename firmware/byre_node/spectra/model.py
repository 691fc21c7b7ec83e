"""What the coordinator has sent. It stays on flash, and is read a row at a time.

The draft is whatever came last: a model, a basis or some questions. A file has its CRC, its length, and then
its content. The node scores with its own corrected copy of the live model, once `correction` has made one.
"""

from binascii import crc32
from struct import unpack, unpack_from

from byre_node import frames
from byre_node.compat import const, seldom
from byre_node.download import Download
from byre_node.storage import Storage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import IO

LIVE = const("live")
DRAFT = const("draft")
OWN = const(
    "own"
)  # in place of a CRC and a length, it has the live version and the samples that it was made from
MAX_BYTES = const(400000)
# A model has this; a centre; its probes; and for each target a row, or with NETWORKS a network on the probes.
MODEL_FORMAT = const("<BBBBII")  # format, kind, probes, ending, task, and the distance that is unusual
MODEL_BYTES = const(12)
FORMAT = const(1)
LINEAR = const(0)
NETWORKS = const(1)
# What a model may end with.
FOLDS = const(1)  # for each target, the row that was fitted without each fold
CORRECTIONS = const(2)  # each probe's mean on this node, as an int32; and for each target a row to add


class Model:
    @seldom
    def __init__(self, storage: Storage, task_id: int) -> None:
        self._storage = storage
        self._task_id = task_id
        self._download = Download(storage, "incoming")
        self.draft_version = self._version(DRAFT)
        self.live_version = self._version(LIVE) if self._scores(LIVE) else 0
        self.scoring = OWN if self._scores(OWN) else LIVE

    def open(self, name: str) -> "IO[bytes]":
        """At its content."""
        file = self._storage.open(name)
        file.seek(8)
        return file

    @seldom
    def adopt(self, trial: "Callable[[], None]") -> bool:
        """`trial` scores with the draft, and raises if that would stop the node."""
        if not self._scores(DRAFT):
            return False
        trial()
        self._storage.rename(DRAFT, LIVE)
        self.live_version, self.draft_version = self.draft_version, 0
        return True

    def corrected(self) -> bytes:
        """What the corrected copy starts with, if there is one."""
        stamp = bytearray(8)
        return bytes(stamp) if self.scoring == OWN and self._storage.read(OWN, stamp) else b""

    def uncorrect(self) -> None:
        self.scoring = LIVE
        self._storage.remove(OWN)

    @seldom
    def receive(self, frame: frames.Frame) -> None:
        if frame.kind != frames.CHUNK or len(frame.body) < 5 or frame.model == self.draft_version:
            return
        head = bytearray(8)
        if unpack_from("<I", frame.body)[0]:
            self._storage.read("incoming", head)
        else:
            head[:] = bytes(frame.body[:8]) + bytes(8)
        total_bytes = unpack_from("<I", head, 4)[0]
        if total_bytes <= MAX_BYTES and self._download.add(frame, total_bytes):
            self._storage.rename("incoming", DRAFT)
            self.draft_version = self._version(DRAFT)

    @seldom
    def whereabouts(self) -> tuple[int, int, int, int]:
        return (self.draft_version, 0) + self._download.progress()

    def _version(self, name: str) -> int:
        """0 unless the file is whole and sound."""
        if not self._storage.size(name):
            return 0
        with self._storage.open(name) as file:
            claimed, found = file.read(4), 0
            while part := file.read(512):
                found = crc32(part, found)
        return found if unpack("<I", claimed)[0] == found else 0

    def _scores(self, name: str) -> bool:
        """Whether the file is a model for this task."""
        head = bytearray(8 + MODEL_BYTES)
        self._storage.read(name, head)
        fields = unpack_from(MODEL_FORMAT, head, 8)
        is_whole = self._storage.size(name) >= len(head)
        return bool(is_whole and fields[0] == FORMAT and fields[4] == self._task_id and fields[5])
