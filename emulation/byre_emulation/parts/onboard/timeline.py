"""Time that passes only when asked, so that a day takes a moment and a loaded host changes nothing."""

import asyncio

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_WRAP = 1 << 30


class Timeline:
    """It stands in for `asyncio` in the modules that sleep. Ticks start just short of their wrap."""

    def __init__(self) -> None:
        self.now_ms = 0
        self.awake = 0  # tasks that must reach their next sleep before time moves
        self._sleepers: list[Any] = []

    def __getattr__(self, name: str) -> "Any":
        return getattr(asyncio, name)

    def ticks_ms(self) -> int:
        return (self.now_ms - 30000) % _WRAP

    @staticmethod
    def ticks_diff(later: int, earlier: int) -> int:
        return (later - earlier + _WRAP // 2) % _WRAP - _WRAP // 2

    async def sleep(self, seconds: float) -> None:
        if not seconds:
            await asyncio.sleep(0)
            return
        due, event = self.now_ms + round(seconds * 1000), asyncio.Event()
        self._sleepers.insert(sum(other <= due for other, _ in self._sleepers), (due, event))
        self.awake -= 1
        await event.wait()

    async def advance(self, milliseconds: int) -> None:
        end_ms = self.now_ms + milliseconds
        while True:
            while self.awake > 0:
                await asyncio.sleep(0)
            if not self._sleepers or self._sleepers[0][0] > end_ms:
                self.now_ms = end_ms
                return
            due, event = self._sleepers.pop(0)
            self.now_ms = max(self.now_ms, due)
            self.awake += 1
            event.set()


timeline = Timeline()
