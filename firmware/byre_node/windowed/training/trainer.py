"""The node's side of a round: compute, add noise, sparsify, pay, and only then reply."""

import asyncio
from struct import pack, unpack_from

from byre_node import frames, sparse
from byre_node.compat import const, lock_heap, ptr16, unlock_heap, zeros
from byre_node.kernels.numbers import ZERO, blend, clear, move, narrow, widen
from byre_node.kernels.outcomes import UNKNOWN
from byre_node.privacy.noise import Noise
from byre_node.windowed.model import DRAFT, LOCAL
from byre_node.windowed.training.releases import RELEASES, Census, Gradient

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.windowed.node import Node

ERROR_SHARE = const(32)  # a gradient's count of errors takes this fraction of its cost
_UNITS_AT_A_TIME = const(32)


class Trainer:
    def __init__(self, node: "Node", sums: ptr16) -> None:
        self._node = node
        self.sums = sums
        self._wide = zeros("I", node.task.wide_sums)

    async def answer(self, request: frames.Frame) -> "bytes | bytearray":
        """The reply to an ASK or an ADOPT."""
        node = self._node
        if request.task != node.task.id:
            return self._refuse(request, frames.OTHER_TASK)
        if request.kind == frames.ASK and request.step <= node.ledger.step:
            return node.ledger.reply_to(request.checksum) or self._refuse(request, frames.OLD_ROUND)
        if request.model != node.model.draft_version:
            return self._frame(frames.BEHIND, request, node.model.whereabouts())
        if request.kind == frames.ADOPT:
            node.model.adopt()
            return self._frame(frames.REPLY, request, b"")
        try:
            return await self._release(request)
        except (ValueError, IndexError):
            return self._refuse(request, frames.MALFORMED)
        finally:
            node.history.in_use = False

    async def _release(self, request: frames.Frame) -> "bytes | bytearray":
        node, sums, wide = self._node, self.sums, self._wide
        ledger = node.ledger
        if len(request.body) < frames.ASK_BYTES:
            raise ValueError("bad size")
        kind, selection, need, cost, seen, limit_bytes = unpack_from(frames.ASK_FORMAT, request.body)
        kinds = RELEASES
        if kind >= len(RELEASES):  # FedLO's are a plug-in
            kinds += __import__("byre_node.windowed.training.fedlo", None, None, ("_",)).KINDS
        if kinds[kind].name not in node.permitted:
            return self._refuse(request, frames.NOT_PERMITTED)
        room = sums if issubclass(kinds[kind], Gradient) else wide
        release: Any = kinds[kind](node.task, node.learner, room, bytes(request.body[frames.ASK_BYTES :]))
        limit_bytes -= frames.OVERHEAD + frames.REPLY_BYTES
        if release.count > len(room) or limit_bytes < sparse.MIN_BYTES:
            raise ValueError("bad size")
        if seen > ledger.step:
            node.history.seal()
            node.pipeline.spare_the_past()
            ledger.write_off(seen)
        if selection != ledger.selection:
            node.history.seal()
            ledger.select(selection, need, node.pipeline.now_minute - node.task.late_minutes)
            node.storage.remove("unsent")
        if not ledger.blocks(selected=1):
            return self._refuse(request, frames.NO_DATA)
        if (cost < 2 and ledger.budget is not None) or not ledger.affords(cost * release.steps):
            return self._refuse(request, frames.OVER_BUDGET)

        node.history.in_use = True
        noise = Noise(node.board.entropy(), pack("<II", request.step, request.checksum))
        if kind >= len(RELEASES):
            body = await release.compute(node, noise, cost, limit_bytes)
            reply = self._frame(frames.REPLY, request, body)
            ledger.charge(cost * release.steps, request.step, request.checksum, reply)
            release.paid(node, body)
            return reply
        count, errors, shift = release.count, 0, 0
        if isinstance(release, Gradient):
            errors, shift = await self.descend(release, noise, cost, DRAFT)
        else:
            for i in range(count):
                wide[i] = ZERO
            await self.add_up(release, DRAFT)
            await self._privatise(noise, count, ledger.sigma(release.sensitivity_squared, cost))
            for i in range(count):
                while abs(wide[i] - ZERO) >> shift > 32766:
                    shift += 1
            narrow(wide, count, shift, sums, 0)
        # From here on, all is a function of noisy sums, so it costs nothing more.
        self._add_file("unsent", count, release.feedback)
        head = pack(frames.REPLY_FORMAT, errors, shift)
        reply = self._frame(
            frames.REPLY, request, sparse.compress(sums, count, limit_bytes, release.top_k), head
        )
        ledger.charge(cost * release.steps, request.step, request.checksum, reply)
        if release.feedback:
            node.storage.write("unsent", memoryview(sums)[:count])
        return reply

    async def descend(self, release: Gradient, noise: Noise, cost: int, start: str) -> tuple[int, int]:
        """Leave the sum of the local steps in `sums`. Returns the first's errors, and the sum's shift."""
        node, sums, wide, count = self._node, self.sums, self._wide, release.count
        error_cost = max(1, cost // ERROR_SHARE)
        sigma = node.ledger.sigma(release.sensitivity_squared, cost - error_cost)
        errors = shift = 0
        while (32767 + 4 * sigma) * release.steps >> shift > 32767:
            shift += 1
        for step in range(release.steps):
            if step:
                node.storage.write("steps", memoryview(sums)[:count])
                node.model.use(start)
                move(node.model.parameters, sums, count, (release.divisor >> shift) + 1)
                node.model.save(LOCAL)
            clear(sums, count)
            await self.add_up(release, LOCAL if step else start)
            for at in range(0, count, len(wide)):
                part = min(len(wide), count - at)
                widen(sums, at, part, wide)
                await self._privatise(noise, part, sigma)
                narrow(wide, part, shift, sums, at)
            if step:
                self._add_file("steps", count, release.retention)  # under 4096, it is FedProx's pull back
            else:
                wide[0] = ZERO + release.errors
                await self._privatise(noise, 1, node.ledger.sigma(255 * 255, error_cost))
                errors = wide[0] - ZERO
        return errors, shift

    async def add_up(self, release: Census, copy: str) -> None:
        node = self._node
        labels, turn = node.labels, 0
        outcomes, now_minute = labels.outcomes(), node.pipeline.now_minute
        count = len(outcomes)
        for unit in node.history.units(node.ledger.blocks(selected=1)):
            if turn % _UNITS_AT_A_TIME == 0:
                await asyncio.sleep(0)  # scoring goes on, and may swap the model
                node.model.use(copy)
            lock_heap()
            try:
                ways = labels.apply(unit, outcomes, count, now_minute)
                for at in labels.places:
                    if unit[at] != UNKNOWN:
                        release.add(unit, at + 1, unit[at], ways, turn)
                if not ways and release.unlabelled:
                    release.add(unit, labels.places[0] + 1, node.task.classes, 1, turn)
            finally:
                unlock_heap()
            turn += 1

    async def _privatise(self, noise: Noise, count: int, sigma: int) -> None:
        at = 0
        while at < count:
            at = noise.add(self._wide, at, count, sigma)
        await asyncio.sleep(0)

    def _add_file(self, name: str, count: int, weight: int) -> None:
        if weight and self._node.storage.size(name) == 2 * count:
            part = zeros("H", 64)
            with self._node.storage.open(name) as file:
                for at in range(0, count, 64):
                    blend(self.sums, at, part, file.readinto(part) >> 1, weight)  # type: ignore[attr-defined]

    def _refuse(self, request: frames.Frame, reason: int) -> bytearray:
        return self._frame(frames.REFUSED, request, pack("<BI", reason, self._node.ledger.step))

    def _frame(
        self, kind: int, request: frames.Frame, body: "bytes | bytearray", head: bytes = b""
    ) -> bytearray:
        return frames.encode(
            kind, self._node.task.id, body, request.step, self._node.model.draft_version, head
        )
