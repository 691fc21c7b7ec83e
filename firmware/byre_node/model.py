"""The model's vector: shared parameters, then this node's scaling.

The heap has room for one copy, so the others wait on flash. The draft follows training, and only a draft
that the coordinator has finished becomes the live model that scores.
"""

from array import array
from binascii import crc32
from struct import pack, unpack_from

from byre_node import frames, sparse
from byre_node.compat import const, ptr32, zeros
from byre_node.download import Download
from byre_node.kernels.numbers import PARAMETER_ZERO, move
from byre_node.storage import Storage
from byre_node.task import Task

_FORMAT = const(1)
LIVE = "live"
DRAFT = "draft"
LOCAL = "local"  # the draft after this node's own steps in a round

# The scaling is each feature's centre, each feature's gain, and then these, counted from the end.
THRESHOLD = const(-2)  # the probability that counts as at risk
READY = const(-1)  # whether there was evidence enough to show scores


def stamp(task: Task) -> bytes:
    """What a model's file starts with."""
    return pack("<BI", _FORMAT, task.id)


class Model:
    def __init__(self, storage: Storage, task: Task) -> None:
        self._storage = storage
        self._size = task.parameters
        self._stamp = stamp(task)
        self._download = Download(storage, "incoming")
        self._held = ""
        self.vector = zeros("H", task.parameters + 2 * task.features + 2)
        self.use(LIVE)
        self._note_live()
        self.use(DRAFT)
        self._note_draft()

    def use(self, name: str) -> None:
        """Make `vector` the named copy. One that is absent, or another task's, is blank."""
        if name != self._held:
            found = bytearray(len(self._stamp))
            if not self._storage.read(name, found, self.vector) or found != self._stamp:
                for i in range(len(self.vector)):
                    self.vector[i] = PARAMETER_ZERO if i < self._size else 0
            self._held = name

    def save(self, name: str) -> None:
        self._held = ""  # in case the write fails
        self._storage.write(name, self._stamp, self.vector)
        self._held = name

    def adopt(self) -> None:
        self.use(DRAFT)
        self.save(LIVE)
        self._note_live()

    def receive(self, frame: frames.Frame, scratch: ptr32) -> None:
        """Apply a delta, chunk or scaling to the draft. One that doesn't fit it changes nothing."""
        self.use(DRAFT)
        view = memoryview(self.vector)
        if frame.kind == frames.SCALING:
            if len(frame.body) != 2 * (len(view) - self._size):
                return
            view[self._size :] = array("H", frame.body)
        else:
            if frame.kind == frames.DELTA:
                if unpack_from("<I", frame.body)[0] != self._parameters_crc:
                    return
                sparse.expand(frame.body[4:], scratch, self._size)
                move(self.vector, scratch, self._size, 1)
            elif self._download.add(frame, 2 * self._size):
                self._download.take(view[: self._size])
            else:
                return
            if crc32(view[: self._size]) != frame.model:
                self._held = ""
                return
        self.save(DRAFT)
        self._note_draft()

    def whereabouts(self) -> bytes:
        """What the coordinator must know to bring the draft up to date."""
        return pack("<IIII", self._parameters_crc, self._scaling_crc, *self._download.progress())

    def _checksums(self) -> tuple[int, int]:
        view = memoryview(self.vector)
        return crc32(view[: self._size]), crc32(view[self._size :])

    def _note_draft(self) -> None:
        self._parameters_crc, self._scaling_crc = self._checksums()
        self.draft_version = self._parameters_crc ^ self._scaling_crc

    def _note_live(self) -> None:
        parameters, scaling = self._checksums()
        self.live_version = parameters ^ scaling
        self.ready = bool(self.vector[READY])
