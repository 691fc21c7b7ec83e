"""The windowed family's side of a round: sum, add noise and sparsify. The gate does the rest."""

import asyncio
from struct import pack

from byre_node import frames
from byre_node.compat import const, lock_heap, seldom, unlock_heap, zeros
from byre_node.kernels.numbers import ZERO
from byre_node.kernels.outcomes import UNKNOWN
from byre_node.kernels.vectors import blend, clear, move, narrow, widen
from byre_node.privacy.gate import END_OF_TIME, Gate
from byre_node.privacy.history import minute_of
from byre_node.privacy.noise import Noise
from byre_node.sparse import MIN_BYTES
from byre_node.windowed.model import DRAFT, LOCAL
from byre_node.windowed.training.releases import CORRECTING, CORRECTING_RELEASES, RELEASES, Census, Gradient

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.windowed.node import Node

_UNITS_AT_A_TIME = const(64)
_WIDE_AT_A_TIME = const(64)


class Trainer(Gate):
    def __init__(self, node: "Node") -> None:
        super().__init__(node)
        self.sums = node.sums

    def ready_minute(self) -> int:
        return int(self.node.pipeline.now_minute - self.node.task.late_minutes)

    def forget_selection(self) -> None:
        self.node.storage.remove("unsent")
        self.node.storage.remove("owed")

    def spare_the_past(self) -> None:
        self.node.pipeline.spare_the_past()

    @seldom
    def prepare(self, kind: int, arguments: bytes, cost: int, limit_bytes: int) -> int:
        node = self.node
        kinds: Any = RELEASES
        self._plugged_in = len(kinds) <= kind < CORRECTING
        if kind >= CORRECTING:
            kind, kinds = kind - CORRECTING, CORRECTING_RELEASES
        elif self._plugged_in:
            from byre_node.windowed.training.fedlo import KINDS

            kinds += KINDS
        self.permit(kinds[kind].name)
        release = kinds[kind](node.task, node.learner, arguments)
        self._asked: Any = release
        self._limit_bytes = limit_bytes - frames.OVERHEAD - frames.REPLY_BYTES
        most = len(self.sums) if release.is_long else node.task.wide_sums
        if release.count > most or self._limit_bytes < MIN_BYTES:
            raise ValueError("bad size")
        self._wide = zeros("I", _WIDE_AT_A_TIME if release.is_long else release.count)
        release.sums = self.sums if release.is_long else self._wide
        release.price(self, cost)
        return release.steps

    async def compute(self, request: frames.Frame, occasion: bytes) -> "bytes | bytearray":
        release, sums, wide = self._asked, self.sums, self._wide
        noise = Noise(self.node.board.entropy(), occasion)
        if self._plugged_in:
            return self.frame(frames.REPLY, request, await release.compute(self, noise, self._limit_bytes))
        count, errors, shift = release.count, 0, 0
        if release.is_long:
            errors, shift = await self.descend(release, noise, DRAFT)
        else:
            for i in range(count):
                wide[i] = ZERO
            await self.add_up(release, DRAFT)
            await self._privatise(noise, count, release.sigma)
            for i in range(count):
                while abs(wide[i] - ZERO) >> shift > 32766:
                    shift += 1
            narrow(wide, count, shift, sums, 0)
        return self.frame(
            frames.REPLY, request, self._shorten(request), pack(frames.REPLY_FORMAT, errors, shift)
        )

    @seldom
    def _shorten(self, request: frames.Frame) -> bytearray:
        """The noisy sums, in the bytes allowed. All here is a function of them, so it costs nothing more.

        What the reply leaves out goes to flash first, as "owed" with its step. It becomes "unsent" at the
        next step, so a step that a power cut makes the node repeat starts from the same remainder.
        """
        from byre_node.sparse import compress

        release, sums, count = self._asked, self.sums, self._asked.count
        storage, step = self.node.storage, bytearray(4)
        if release.feedback and storage.read("owed", step) and step != pack("<I", request.step):
            storage.rename("owed", "unsent")
        self._add_file("unsent", count, release.feedback, 4)
        body = compress(sums, count, self._limit_bytes, release.top_k)
        if release.feedback:
            storage.write("owed", pack("<I", request.step), memoryview(sums)[:count])
        return body

    def released(self) -> None:
        release, self._asked = self._asked, None
        if self._plugged_in:
            release.released(self.node)

    async def descend(self, release: Gradient, noise: Noise, start: str) -> tuple[int, int]:
        """Leave the sum of the local steps in `sums`. Returns the first's errors, and the sum's shift."""
        node, sums, wide, count, sigma = self.node, self.sums, self._wide, release.count, release.sigma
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
                await self._privatise(noise, 1, release.error_sigma)
                errors = wide[0] - ZERO
        return errors, shift

    async def add_up(self, release: Census, copy: str) -> None:
        node = self.node
        labels, reach, turn = node.labels, node.labels.reach, 0
        near, now_minute = -END_OF_TIME, node.pipeline.now_minute
        label, add, places = labels.apply, release.add, labels.places  # a board is slow to find these
        for unit in node.history.units(node.ledger.blocks(selected=1)):
            minute = minute_of(unit)
            if not -reach <= minute - near <= reach:
                near = minute
                outcomes = labels.outcomes(near)
                count = len(outcomes)
            if not turn % _UNITS_AT_A_TIME:
                await asyncio.sleep(0)  # scoring goes on, and may swap the model
                node.model.use(copy)
            lock_heap()
            try:
                ways = label(unit, minute, outcomes, count, now_minute)
                for at in places:
                    if unit[at] != UNKNOWN:
                        add(unit, at + 1, unit[at], ways, turn)
                if not ways and release.unlabelled:
                    add(unit, places[0] + 1, node.task.classes, 1, turn)
            finally:
                unlock_heap()
            turn += 1

    async def _privatise(self, noise: Noise, count: int, sigma: int) -> None:
        at = 0
        while at < count:
            at = noise.add(self._wide, at, count, sigma)
        await asyncio.sleep(0)

    @seldom
    def _add_file(self, name: str, count: int, weight: int, start: int = 0) -> None:
        if weight and self.node.storage.size(name) == start + 2 * count:
            part = zeros("H", 64)
            with self.node.storage.open(name) as file:
                file.seek(start)
                for at in range(0, count, 64):
                    blend(self.sums, at, part, file.readinto(part) >> 1, weight)  # type: ignore[attr-defined]
