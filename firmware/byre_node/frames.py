"""What nodes and the coordinator say to each other. docs/reference/protocol.md specifies it."""

from binascii import crc32
from struct import pack_into, unpack_from

from byre_node.compat import const

VERSION = const(1)
_HEADER = const("<BBIIBI")
_HEADER_BYTES = const(15)
OVERHEAD = const(19)
MAX_BYTES = const(512)  # of a frame going down; a larger model takes several

# Going down.
ASK = const(1)
ADOPT = const(2)
DELTA = const(3)
CHUNK = const(4)
SCALING = const(5)
RECORD = const(6)
REVIEW = const(7)  # say what is open now, and what the site may have missed
TREATMENTS = const(8)  # for a gateway's printed sheet
ORDER = const(13)  # signed, for `care`
PIECE = const(14)  # of an update
CLOCK = const(15)  # the coordinator's Unix time, as eight bytes of milliseconds
# Going up.
REPLY = const(16)
BEHIND = const(17)
REFUSED = const(18)
SCORES = const(19)
ALERTS = const(20)
SUMMARY = const(24)
# Either way.
RECEIPT = const(32)

ASK_FORMAT = const(
    "<BIIIIH"
)  # release, selection, need, cost, last step seen, reply bytes; then its arguments
ASK_BYTES = const(19)
REPLY_FORMAT = const("<iB")  # errors, and the power of two that the sums are in; then the sparse sums
REPLY_BYTES = const(5)
EVENT_FORMAT = const("<q16sBBH")  # an alert or a record: time, subject, kind, channel, value
EVENT_BYTES = const(28)
SCORE_FORMAT = const("<iBHB")  # milliseconds after the batch's time, class, level, length of the subject

# A SUMMARY has each animal's scores of a quarter of an hour.
QUARTER_MS = const(900000)
LEVELS = const(254)  # a score is 1 to 255, and 0 is none
KEYED = const(255)  # in place of a name's length: its CRC-32 follows
SUMMARY_BYTES = const(400)  # of entries, after which the next frame starts
PLAIN = const(0)  # its forms
WITH_CAUSES = const(1)
BACKLOG = const(2)
BACKLOG_QUARTERS = const(24)

# A record's kind.
VALUE = const(0)  # an outcome, or a slow channel's value
NOTICE = const(1)  # changes nothing, and is receipted all the same
CORRECTION = const(2)
NEW_BASELINE = const(3)

# Why a node refuses.
OTHER_TASK = const(1)
OLD_ROUND = const(2)
NOT_PERMITTED = const(3)
NO_DATA = const(4)
OVER_BUDGET = const(5)
MALFORMED = const(6)


def encode(
    kind: int, task: int, body: "bytes | bytearray" = b"", step: int = 0, model: int = 0, head: bytes = b""
) -> bytearray:
    """`step` is 256 * round + phase. `head` goes before `body`, which saves the heap a copy."""
    start = _HEADER_BYTES + len(head)
    frame = bytearray(start + len(body) + 4)
    pack_into(_HEADER, frame, 0, VERSION, kind, task, step >> 8, step & 255, model)
    frame[_HEADER_BYTES:start], frame[start:-4] = head, body
    pack_into("<I", frame, len(frame) - 4, crc32(memoryview(frame)[:-4]))
    return frame


class Frame:
    """A decoded frame. Raises ValueError for one that is damaged, foreign or of another version."""

    def __init__(self, data: "bytes | bytearray") -> None:
        if len(data) < OVERHEAD:
            raise ValueError("frame is too short")
        self.checksum: int = unpack_from("<I", data, len(data) - 4)[0]
        if crc32(memoryview(data)[:-4]) != self.checksum:
            raise ValueError("frame fails its checksum")
        version, kind, task, round_, phase, model = unpack_from(_HEADER, data)
        if version != VERSION:
            raise ValueError("frame has format version %d" % version)
        self.kind: int = kind
        self.task: int = task
        self.step: int = round_ << 8 | phase
        self.model: int = model
        self.body = memoryview(data)[_HEADER_BYTES:-4]
