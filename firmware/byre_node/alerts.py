"""Alerts wait on flash until the coordinator has stored them.

An alert may be sent more than once, since the coordinator recognises a repeat by its content.
"""

import asyncio
from struct import pack

from byre_node.compat import const, seldom
from byre_node.frames import EVENT_BYTES, EVENT_FORMAT
from byre_node.storage import Storage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    class Keeper(Protocol):
        def on_alert(self, kind: int) -> None: ...

        def find_room(self) -> int:
            """Asked once the files are full. Returns a larger limit."""


# Kinds 0 to 7 are the limit and sensor events of kernels.readings. An odd kind ends the even one before it.
BREACHED = const(0)
AT_RISK = const(8)
HERD_FULL = const(10)
LISTED = const(20)  # its channel and value hold the reason
HERD_MOVED = const(22)
# These are no alerts, and have no ends. The first two have an alert's kind as their value.
STILL_OPEN = const(24)
RETRACTED = const(25)  # from a gateway: rows that came late show that this event never happened
REVIEWING = const(26)
REVIEWED = const(27)  # whatever has not been said to be open, since REVIEWING, is over
SPELT = const(28)  # eight bytes of a long tag, in place of the time; which eight; and the tag's length
COUNTING = const(29)  # what is left of a withdrawal that firmware of the first release began
TREATED_BEFORE = const(30)  # a treatment, told again
NOTHING = const(255)  # it is passed over

TREATMENTS = const("treatments1")  # a board's file of their events. The digit is the format's version.

_BATCH_BYTES = const(224)
MAX_BYTES = const(244720)  # 8,740 alerts


class Alerts:
    """The file "alerts" is being sent, and "later" takes what comes once that is half of MAX_BYTES.

    When both are full the oldest go, and are counted in `lost`: the newest say how the herd is now.
    """

    @seldom
    def __init__(self, storage: Storage, wake: asyncio.Event) -> None:
        self._storage = storage
        self._wake = wake
        self._delivered = 0
        self.lost = 0
        self.keeper: Keeper | None = None  # the station, on a board that has one
        self._size, self._later = storage.size("alerts"), storage.size("later")
        if not self._size:
            self._next_file()

    @property
    def waiting(self) -> int:
        """In the file that is being sent."""
        return (self._size - self._delivered) // EVENT_BYTES

    def more_than(self, batch: bytes) -> bool:
        return self._size + self._later > self._delivered + len(batch)

    @seldom
    def add(self, time_ms: int, subject: bytes, kind: int, channel: int, value: int) -> None:
        keeper, held = self.keeper, self._size + self._later
        if keeper:
            keeper.on_alert(kind)
        alert = pack(EVENT_FORMAT, time_ms, subject, kind, channel, value)
        try:
            if held >= MAX_BYTES and not (keeper and held < keeper.find_room()):
                self.lost += self.waiting
                self._next_file()
            if self._later or self._size >= MAX_BYTES >> 1:
                self._later = self._append("later", self._later, alert)
            else:
                self._size = self._append("alerts", self._size, alert)
        except OSError:  # a full flash must not silence the farm's own alarm
            self.lost += 1
            self._size, self._later = self._storage.size("alerts"), self._storage.size("later")
        self._wake.set()

    @seldom
    def oldest(self) -> bytes:
        """The next batch to send."""
        with self._storage.open("alerts") as file:
            file.seek(self._delivered)
            return file.read(min(_BATCH_BYTES, self.waiting * EVENT_BYTES))

    @seldom
    def delivered(self, batch: bytes) -> None:
        if self.waiting and self.oldest().startswith(batch):  # unless it was given up meanwhile
            self._delivered += len(batch)
        if not self.waiting:
            self._next_file()

    def _append(self, name: str, size: int, alert: bytes) -> int:
        alert = b"\xff" * (-size % EVENT_BYTES) + alert  # finish a torn one as NOTHING
        self._storage.append(name, alert, durable=True)
        return size + len(alert)

    def _next_file(self) -> None:
        if self._later:
            self._storage.rename("later", "alerts")
        else:
            self._storage.remove("alerts")
        self._size, self._later, self._delivered = self._later, 0, 0
