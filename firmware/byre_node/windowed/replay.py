"""Score a file of packed readings, with no network and no training: the node's side of `byre score`."""

from struct import calcsize, pack, pack_into, unpack

from byre_node.compat import const, ptr16
from byre_node.frames import EVENT_FORMAT
from byre_node.kernels.readings import BASE, FILLED, HEAD, PERIODS, RULE
from byre_node.windowed import feed
from byre_node.windowed.node import Node
from byre_node.windowed.sensing.herd import time_of

# The reading's place in the file, the class, its probability, flags and a reason; then the features.
RESULT_FORMAT = const("<IHHBI")
AT_RISK = const(1)
HAS_USUAL = const(2)


def replay(node: Node, with_features: bool) -> None:
    """Read "readings", and write "scores" and "events"."""
    layout = feed.record_format(node.task)
    size = calcsize(layout)
    scorer, herd = node.scorer, node.pipeline.herd
    places: dict[bytes, int] = {}  # of each animal's latest reading, as a daily list scores it later
    with open("readings", "rb") as readings, open("scores", "wb") as scores, open("events", "wb") as events:
        out = bytearray()

        def write(subject: bytes, time_ms: int) -> None:
            flags = AT_RISK * scorer.at_risk + HAS_USUAL * scorer.has_usual
            out.extend(
                pack(RESULT_FORMAT, places[subject], scorer.best, scorer.probability, flags, scorer.reason)
            )
            if with_features:
                out.extend(bytes(node.pipeline.window))
            if len(out) > 4096:
                scores.write(out)
                out[:] = b""

        node.alerts.add = lambda *event: events.write(pack(EVENT_FORMAT, *event))  # type: ignore[method-assign,assignment]
        scorer.publish = write  # type: ignore[method-assign]
        place = 0
        while data := readings.read(size):
            record = unpack(layout, data)
            time_ms, subject = record[:2]
            scorer.settle(time_ms)
            if not place:
                _wind_back(node, herd.barn, node.task.barn_rules, time_ms)
            if subject not in places and herd.find(subject) >= 0:
                _wind_back(node, herd.state(herd.find(subject)), node.task.animal_rules, time_ms)
            places[subject] = place
            feed.take(node, record)
            place += 1
        scorer.save()
        scores.write(out)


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
