"""The one way out for anything that is computed from a farm's history, in every family of task.

A request is admitted, its blocks of history are selected, and it is paid for on flash. Only then is the
history read. The reply goes to flash before it is sent, so that no step is ever answered in two ways.
"""

from hashlib import sha256
from struct import pack, unpack_from

from byre_node import frames
from byre_node.compat import const, seldom
from byre_node.privacy.ledger import EVERYTHING, REQUEST, SELECTION, STEP
from byre_node.privacy.noise import sigma_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.privacy.ledger import Ledger

END_OF_TIME = const(0x3FFFFFFF)  # in minutes


class Refusal(Exception):
    """Its argument is one of the reasons in `frames`."""


class Gate:
    """A family's trainer is a subclass. It gives `prepare` and `compute`, and may replace the hooks.

    `node` has a `task`, `ledger`, `history`, `model`, and the names of the releases that are `permitted`.
    """

    def __init__(self, node: "Any") -> None:
        self.node = node

    @property
    def ledger(self) -> "Ledger":
        return self.node.ledger  # type: ignore[no-any-return]

    def prepare(self, kind: int, arguments: bytes, cost: int, limit_bytes: int) -> int:
        """Check a request, reading no history. Returns how many times its cost must be paid.

        That is 0 only if no reading will be looked at. Raises Refusal, or ValueError.
        """
        raise NotImplementedError

    async def compute(self, request: frames.Frame, occasion: bytes) -> "bytes | bytearray":
        """The reply to the request that was prepared. No other request has had this `occasion`."""
        raise NotImplementedError

    async def answer(self, request: frames.Frame) -> "bytes | bytearray":
        """The reply to an ASK or an ADOPT."""
        ledger = self.ledger
        try:
            if request.task != self.node.task.id:
                raise Refusal(frames.OTHER_TASK)
            paid = request.kind == frames.ASK and request.step <= ledger.table[STEP]
            if paid and not request.step:
                raise Refusal(frames.OLD_ROUND)
            if paid and (kept := ledger.kept()) != self._ticket(request):
                if request.checksum != ledger.table[REQUEST] or not _answers(kept, request):
                    raise Refusal(frames.OLD_ROUND)
                return kept
            if not self.holds_model(request):
                return self.frame(frames.BEHIND, request, self.whereabouts())
            if request.kind == frames.ADOPT:
                self.adopt(request)
                return self.frame(frames.REPLY, request, b"")
            self._admit(request, paid)
        except Refusal as refusal:
            return self.refuse(request, refusal.args[0])
        except (ValueError, IndexError):
            return self.refuse(request, frames.MALFORMED)
        return await self._release(request)

    @seldom
    def select(self, selection: int, need: int) -> None:
        """Choose the blocks that are ready and have `need` left. The next payment saves the choice."""
        self.node.history.seal()
        self.forget_selection()
        table, until_minute = self.ledger.table, self.ready_minute()
        table[SELECTION] = selection
        for at in self.ledger.places():
            minute = table[at + 1] >> 1
            table[at + 1] = 2 * minute + (minute <= until_minute and self._can_pay(at, need))

    def permit(self, *releases: str) -> None:
        for name in releases:
            if name not in self.node.permitted.split():
                raise Refusal(frames.NOT_PERMITTED)

    def sigma(self, sensitivity_squared: int, cost: int) -> int:
        """The noise for a part of a request's cost."""
        if self.ledger.budget is None:
            return 0
        if cost < 1:
            raise Refusal(frames.OVER_BUDGET)
        return sigma_for(sensitivity_squared, cost)

    def frame(
        self, kind: int, request: frames.Frame, body: "bytes | bytearray", head: bytes = b""
    ) -> bytearray:
        version = request.model if kind == frames.REPLY else self.node.model.draft_version
        return frames.encode(kind, self.node.task.id, body, request.step, version, head)

    def refuse(self, request: frames.Frame, reason: int) -> bytearray:
        return self.frame(frames.REFUSED, request, pack("<BI", reason, self.ledger.table[STEP]))

    # Each family's trainer may override these.

    def holds_model(self, request: frames.Frame) -> bool:
        return bool(request.model == self.node.model.draft_version)

    def whereabouts(self) -> bytes:
        return bytes(self.node.model.whereabouts())

    def adopt(self, request: frames.Frame) -> None:
        self.node.model.adopt()

    def ready_minute(self) -> int:
        """A block that ends later than this may still be waiting for its labels."""
        return END_OF_TIME

    def has_data(self) -> bool:
        return bool(self.ledger.places(1))

    def forget_selection(self) -> None:
        """Drop whatever was worked out from the blocks that were selected."""

    def spare_the_past(self) -> None:
        """The flash was restored from a copy, so readings that it has yet to store may have been spent."""

    def keeps(self, reply: "bytes | bytearray") -> bool:
        """False only for a reply that the same request and blocks would give again, bit for bit."""
        return True

    def released(self) -> None:
        """The reply is on flash. Only now may what was computed bear on a later request."""

    @seldom
    def _admit(self, request: frames.Frame, paid: bool) -> None:
        ledger, table = self.ledger, self.ledger.table
        if len(request.body) < frames.ASK_BYTES or request.step >> 32:
            raise ValueError("bad size")
        kind, selection, need, cost, seen, limit_bytes = unpack_from(frames.ASK_FORMAT, request.body)
        if seen > table[STEP]:
            # The coordinator has had replies that this ledger lacks, and what they cost is unknown.
            self.node.history.seal()
            self.spare_the_past()
            self._write_off(0)
            table[STEP], table[REQUEST] = seen, 0
            ledger.save(b"")
            if request.step <= seen:
                raise Refusal(frames.OLD_ROUND)
        if selection != table[SELECTION]:
            if paid:
                raise Refusal(frames.OLD_ROUND)
            self.select(selection, need)
        times = self.prepare(kind, bytes(request.body[frames.ASK_BYTES :]), cost, limit_bytes)
        if not self.has_data():
            raise Refusal(frames.NO_DATA)
        if paid:  # its reply never reached flash, so none was sent
            return
        places = ledger.places(1) if times else []
        for at in places:
            if ledger.budget is not None and not (cost and self._can_pay(at, cost * times)):
                raise Refusal(frames.OVER_BUDGET)
        for at in places:
            table[at] = EVERYTHING if ledger.budget is None else table[at] + cost * times
        table[STEP], table[REQUEST] = request.step, request.checksum
        ledger.save(self._ticket(request))

    async def _release(self, request: frames.Frame) -> "bytes | bytearray":
        history = self.node.history
        history.in_use = True
        try:
            reply = await self.compute(request, pack("<II", request.step, request.checksum))
        except (OSError, MemoryError):
            raise  # as a power cut: the request may come again
        except Exception:
            # A failure may itself reveal something about a reading. So the selected blocks are marked as
            # wholly spent, and the coordinator can't repeat the experiment.
            self._write_off(1)
            reply = self.refuse(request, frames.MALFORMED)
            self.ledger.save(reply)
            return reply
        finally:
            history.in_use = False
        if self.keeps(reply):
            self.ledger.save(reply)
        self.released()
        return reply

    @seldom
    def _ticket(self, request: frames.Frame) -> bytes:
        """The proof that this very request was paid for, from these blocks. A checksum could be forged."""
        digest = sha256(("%d %d %s" % (request.step, request.model, self.ledger.blocks(1))).encode())
        digest.update(request.body)
        return b"\0" + digest.digest()

    def _can_pay(self, at: int, cost: int) -> bool:
        return self.ledger.budget is None or self.ledger.table[at] + cost <= self.ledger.budget

    @seldom
    def _write_off(self, selected: int) -> None:
        """Count every block as spent, or those selected."""
        table = self.ledger.table
        for at in self.ledger.places(selected):
            table[at] = max(table[at], self.ledger.budget or EVERYTHING)


def _answers(kept: bytes, request: frames.Frame) -> bool:
    """Whether that is a frame of the request's step."""
    return (
        len(kept) >= frames.OVERHEAD and kept[0] == frames.VERSION and frames.Frame(kept).step == request.step
    )
