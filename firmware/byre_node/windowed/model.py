"""The model: parameters that a cluster shares, and a scaling that is this node's own.

The heap has room for one copy, so the others wait on flash. The draft follows training, and only a draft
that the coordinator has finished becomes the live model that scores.
"""

from array import array
from binascii import crc32
from struct import pack, unpack_from

from byre_node import frames
from byre_node.compat import const, ptr16, seldom, zeros
from byre_node.kernels.numbers import PARAMETER_ZERO
from byre_node.storage import Storage
from byre_node.windowed.task import Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from byre_node.download import Download

_FORMAT = const(1)
LIVE = const("live")
DRAFT = const("draft")
LOCAL = const("local")  # the draft after this node's own steps in a round

# The scaling is the learner's, but it ends with these.
THRESHOLD = const(-2)  # the probability that counts as at risk; with a list, an ordinary animal's logit
READY = const(-1)  # 1 if it may score, plus twice the weight of the first-week distance, in 256ths


@seldom
def stamp(task: Task) -> bytes:
    """What a model's file starts with."""
    return pack("<BI", _FORMAT, task.id)


class Model:
    @seldom
    def __init__(self, storage: Storage, task: Task, parameters: bytearray) -> None:
        self._storage = storage
        self._stamp = stamp(task)
        self._held = ""
        self.parameters = parameters
        self.scaling = zeros("H", task.scaling)
        self.use(LIVE)
        self._note_live()
        self.use(DRAFT)
        self._note_draft()

    def use(self, name: str) -> None:
        """Bring the named copy into the heap. One that is absent, or another task's, is blank."""
        if name != self._held:
            self._read(name)

    @seldom
    def _read(self, name: str) -> None:
        found = bytearray(len(self._stamp))
        if not self._storage.read(name, found, self.parameters, self.scaling) or found != self._stamp:
            for i in range(len(self.parameters)):
                self.parameters[i] = PARAMETER_ZERO
            self.scaling[:] = zeros("H", len(self.scaling))
        self._held = name

    @seldom
    def save(self, name: str) -> None:
        self._held = ""  # in case the write fails
        self._storage.write(name, self._stamp, self.parameters, self.scaling)
        self._held = name

    @seldom
    def adopt(self) -> None:
        self.use(DRAFT)
        self.save(LIVE)
        self._note_live()

    @seldom
    def receive(self, frame: frames.Frame, scratch: ptr16) -> None:
        """Apply a delta, chunk or scaling to the draft. One that doesn't fit it changes nothing."""
        self.use(DRAFT)
        parameters = self.parameters
        if frame.kind == frames.SCALING:
            if len(frame.body) != 2 * len(self.scaling):
                return
            self.scaling[:] = array("H", bytes(frame.body))
        else:
            if frame.kind == frames.DELTA:
                if unpack_from("<I", frame.body)[0] != self._parameters_crc:
                    return
                from byre_node.sparse import add_to

                add_to(parameters, frame.body[4:], scratch)
            elif self._download.add(frame, len(parameters)):
                self._download.take(parameters)
            else:
                return
            if crc32(parameters) != frame.model:
                self._held = ""
                return
        self.save(DRAFT)
        self._note_draft()

    @seldom
    def whereabouts(self) -> bytes:
        """What the coordinator must know to bring the draft up to date."""
        scaling_crc = self.draft_version ^ self._parameters_crc
        return pack("<IIII", self._parameters_crc, scaling_crc, *self._download.progress())

    @property
    def _download(self) -> "Download":
        from byre_node.download import Download

        return Download(self._storage, "incoming")

    @seldom
    def _note_draft(self) -> None:
        self._parameters_crc = crc32(self.parameters)
        self.draft_version = self._parameters_crc ^ crc32(self.scaling)

    @seldom
    def _note_live(self) -> None:
        self.live_version = crc32(self.parameters) ^ crc32(self.scaling)
        self.ready = bool(self.scaling[READY] & 1)
