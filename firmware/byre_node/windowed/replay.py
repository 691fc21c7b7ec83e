"""Take a file of packed readings in bulk. `Replay` scores one, which is the node's side of `byre score`."""

from struct import calcsize, pack, pack_into, unpack_from

from byre_node.compat import const, ptr16, zeros
from byre_node.frames import EVENT_FORMAT
from byre_node.kernels.readings import BASE, FILLED, HEAD, PERIODS, RULE
from byre_node.windowed import feed
from byre_node.windowed.node import Node
from byre_node.windowed.sensing.herd import time_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

# A result is the reading's place in the file, a reason, the class, its probability and flags ("<IIHHH").
# If they are asked for, then come the first-week score (0 where there is none) and the features.
_RESULT_WORDS = const(7)
AT_RISK = const(1)
HAS_USUAL = const(2)
_FLAG_AT = const(12)  # in a record of the feed, in words. Its values follow.
BLOCK = const(256)  # records that are read, and results that are written, at once


class Reader:
    """Gives the node the file "readings"."""

    def __init__(self, node: Node) -> None:
        task = node.task
        self._node = node
        self._words = calcsize(feed.record_format(task)) >> 1
        self.block = zeros("H", BLOCK * self._words)
        self._values = zeros("H", task.animal_channels + task.barn_channels)
        self._burst = zeros("H", 3 * task.burst_samples)

    def blocks(self, take_block: "Callable[[int, int], None] | None") -> "Iterator[int]":
        """Yields the count of readings so far. `take_block` stands in for the method of that name."""
        place = 0
        with open("readings", "rb") as readings:
            while count := readings.readinto(self.block) // (2 * self._words):
                (take_block or self.take_block)(place, count)
                place += count
                yield place

    def take_block(self, first: int, count: int) -> None:
        node, block, values, burst = self._node, self.block, self._values, self._burst
        for place in range(first, first + count):
            at = (place - first) * self._words
            record = unpack_from("<q16s", block, 2 * at)
            time_ms, subject = record[0], record[1]
            self._expect(place, subject, time_ms)
            for i in range(len(values)):
                values[i] = block[at + (_FLAG_AT + 1 + i)]
            if len(burst) and block[at + _FLAG_AT]:
                for i in range(len(burst)):
                    burst[i] = block[at + (_FLAG_AT + 1 + len(values) + i)]
                node.pipeline.derive(burst, values)
            node.pipeline.take(subject, time_ms, values)

    def _expect(self, place: int, subject: bytes, time_ms: int) -> None:
        """This reading is about to be taken."""


class Replay(Reader):
    """With no network and no training. It writes the files "scores" and "events"."""

    def __init__(self, node: Node, with_features: bool) -> None:
        super().__init__(node)
        self._features = node.pipeline.window if with_features else zeros("H", 0)
        self._compares = with_features and bool(node.task.lister)
        self._width = _RESULT_WORDS + with_features + len(self._features)
        self._results = zeros("H", BLOCK * self._width)
        self._filled = 0
        # Of each animal's latest reading, as a daily list scores it later.
        self._places: dict[bytes, int] = {}
        node.scorer.publish = self._write  # type: ignore[method-assign]

    def run(self, take_block: "Callable[[int, int], None] | None" = None) -> None:
        node = self._node
        with open("scores", "wb") as out, open("events", "wb") as events:
            self._scores = out
            node.alerts.add = lambda *event: events.write(pack(EVENT_FORMAT, *event))  # type: ignore[method-assign,assignment]
            for _ in self.blocks(take_block):
                pass
            node.scorer.save()
            self._flush()

    def _expect(self, place: int, subject: bytes, time_ms: int) -> None:
        self._node.scorer.settle(time_ms)
        if subject not in self._places:
            self._meet(subject, time_ms)
        self._places[subject] = place

    def _meet(self, subject: bytes, time_ms: int) -> None:
        node, herd = self._node, self._node.pipeline.herd
        if not self._places:
            _wind_back(node, herd.barn, node.task.barn_rules, time_ms)
        if herd.find(subject) >= 0:
            _wind_back(node, herd.state(herd.find(subject)), node.task.animal_rules, time_ms)

    def _write(self, subject: bytes, time_ms: int) -> None:
        scorer, out, at = self._node.scorer, self._results, self._filled
        place, reason = self._places[subject], scorer.reason
        out[at], out[at + 1] = place & 65535, place >> 16
        out[at + 2], out[at + 3] = reason & 65535, reason >> 16
        out[at + 4], out[at + 5] = scorer.best, scorer.probability
        out[at + 6] = AT_RISK * scorer.at_risk + HAS_USUAL * scorer.has_usual
        if self._compares:
            scorer.score_distance(scorer.distance(scorer.possible))  # type: ignore[attr-defined]
            out[at + _RESULT_WORDS] = self._node.learner.probabilities[1] * scorer.has_usual
        for i in range(len(self._features)):
            out[at + (_RESULT_WORDS + 1 + i)] = self._features[i]
        self._filled = at + self._width
        if self._filled == len(out):
            self._flush()

    def _flush(self) -> None:
        self._scores.write(memoryview(self._results)[: self._filled])
        self._filled = 0


def _wind_back(node: Node, state: ptr16, rules: ptr16, time_ms: int) -> None:
    """The file carries on from what the node held before `time_ms`. Baselines are kept in any case."""
    task = node.task
    back = 1 - (time_ms - time_of(state) + (task.period_ms >> 1)) // task.period_ms
    if back <= 0:
        return
    if back < state[FILLED]:
        state[FILLED] -= back
        state[HEAD] = (state[HEAD] - back) % task.size
        pack_into("<q", state, 0, time_of(state) - back * task.period_ms)
        return
    kept = [rules[row] + word for row in range(0, len(rules), RULE) for word in (BASE, PERIODS)]
    for i in range(len(state)):
        if i not in kept:
            state[i] = 0
