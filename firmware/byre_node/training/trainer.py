"""The node's side of a round: compute, add noise, sparsify, pay, and only then reply."""

import asyncio
from struct import pack, unpack_from

from byre_node import frames, sparse
from byre_node.compat import const, zeros
from byre_node.kernels.numbers import ZERO, blend, clear, move
from byre_node.model import DRAFT, LOCAL
from byre_node.training.noise import Noise
from byre_node.training.releases import BINS, RELEASES, Census, Gradient

TYPE_CHECKING = False
if TYPE_CHECKING:
    from byre_node.node import Node

ERROR_SHARE = const(32)  # a gradient's count of errors takes this fraction of its cost
HISTOGRAMS = const(12)  # the most features in one histogram release
_UNITS_AT_A_TIME = const(32)


class Trainer:
    def __init__(self, node: "Node") -> None:
        self._node = node
        task = node.task
        summary = (task.classes + 1) * (task.features + 1)
        self.sums = zeros("I", max(task.parameters + 1, HISTOGRAMS * BINS, summary))

    async def answer(self, request: frames.Frame) -> bytes:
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

    async def _release(self, request: frames.Frame) -> bytes:
        node, sums = self._node, self.sums
        ledger = node.ledger
        kind, selection, need, cost, seen, limit_bytes = unpack_from(frames.ASK_FORMAT, request.body)
        if RELEASES[kind].name not in node.permitted:
            return self._refuse(request, frames.NOT_PERMITTED)
        release = RELEASES[kind](node.task, node.learner, sums, request.body[frames.ASK_BYTES :])
        limit_bytes -= frames.OVERHEAD + 4
        if release.count > len(sums) or limit_bytes < sparse.MIN_BYTES:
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
        if not ledger.affords(cost * release.steps):
            return self._refuse(request, frames.OVER_BUDGET)

        node.history.in_use = True
        noise = Noise(node.board.entropy(), pack("<II", request.step, request.checksum))
        errors = 0
        if isinstance(release, Gradient):
            errors = await self._descend(release, noise, cost)
        else:
            await self._sum(release, DRAFT)
            await self._privatise(noise, 0, release.count, ledger.sigma(release.sensitivity_squared, cost))
        # From here on, all is a function of noisy sums, so it costs nothing more.
        self._add_file("unsent", release.count, release.feedback)
        body = pack("<i", errors) + sparse.compress(sums, release.count, limit_bytes, release.top_k)
        reply = self._frame(frames.REPLY, request, body)
        ledger.charge(cost * release.steps, request.step, request.checksum, reply)
        if release.feedback:
            node.storage.write("unsent", memoryview(sums)[: release.count])
        return reply

    async def _descend(self, release: Gradient, noise: Noise, cost: int) -> int:
        """Leave the sum of the local steps in `sums`, and return the first step's count of errors."""
        node, sums, count = self._node, self.sums, release.count
        error_cost = cost // ERROR_SHARE
        errors = 0
        for step in range(release.steps):
            if step:
                node.storage.write("steps", memoryview(sums)[:count])
                node.model.use(DRAFT)
                move(node.model.vector, sums, count, release.divisor)
                node.model.save(LOCAL)
            await self._sum(release, LOCAL if step else DRAFT)
            sigma = node.ledger.sigma(release.sensitivity_squared, cost - max(1, error_cost))
            await self._privatise(noise, 0, count, sigma)
            if step:
                self._add_file("steps", count, release.retention)  # under 4096, it is FedProx's pull back
            else:
                await self._privatise(noise, count, count + 1, node.ledger.sigma(255 * 255, error_cost))
                errors = sums[count] - ZERO
        return errors

    async def _sum(self, release: Census, copy: str) -> None:
        node = self._node
        clear(self.sums, min(release.count + 1, len(self.sums)))
        outcomes, now_minute = node.labels.outcomes(), node.pipeline.now_minute
        for i, unit in enumerate(node.history.units(node.ledger.blocks(selected=1))):
            if i % _UNITS_AT_A_TIME == 0:
                await asyncio.sleep(0)  # scoring goes on, and may swap the model
                node.model.use(copy)
            windows = node.labels.labelled(unit, outcomes, now_minute)
            for at in windows:
                release.add(unit, at, unit[at - 1], len(windows))

    async def _privatise(self, noise: Noise, at: int, end: int, sigma: int) -> None:
        while at < end:
            at = noise.add(self.sums, at, end, sigma)
            await asyncio.sleep(0)

    def _add_file(self, name: str, count: int, weight: int) -> None:
        if weight and self._node.storage.size(name) == 4 * count:
            part = zeros("I", 64)
            with self._node.storage.open(name) as file:
                for at in range(0, count, 64):
                    blend(self.sums, at, part, file.readinto(part) >> 2, weight)  # type: ignore[attr-defined]

    def _refuse(self, request: frames.Frame, reason: int) -> bytes:
        return self._frame(frames.REFUSED, request, pack("<BI", reason, self._node.ledger.step))

    def _frame(self, kind: int, request: frames.Frame, body: bytes) -> bytes:
        return frames.encode(kind, self._node.task.id, body, request.step, self._node.model.draft_version)
