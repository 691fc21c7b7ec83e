"""Score a file of packed readings, with no network and no training: the node's side of `byre score`."""

from struct import calcsize, pack, unpack

from byre_node.compat import const
from byre_node.frames import EVENT_FORMAT
from byre_node.kernels.readings import BASE, HEADER, PERIODS, RULE
from byre_node.windowed import feed
from byre_node.windowed.node import Node

RESULT_FORMAT = const(
    "<IHH"
)  # the reading's place in the file, the class and its probability; then the features


def replay(node: Node, with_features: bool) -> None:
    """Read "readings", and write "scores" and "events"."""
    _keep_only_baselines(node)
    layout = feed.record_format(node.task)
    size = calcsize(layout)
    scorer, out = node.scorer, bytearray()
    with open("readings", "rb") as readings, open("scores", "wb") as scores, open("events", "wb") as events:
        node.alerts.add = lambda *event: events.write(pack(EVENT_FORMAT, *event))  # type: ignore[method-assign,assignment]
        place = 0
        while record := readings.read(size):
            if feed.take(node, unpack(layout, record)):
                out += pack(RESULT_FORMAT, place, scorer.best, scorer.probability)
                if with_features:
                    out += bytes(node.pipeline.window)
                if len(out) > 4096:
                    scores.write(out)
                    out = bytearray()
            place += 1
        scores.write(out)


def _keep_only_baselines(node: Node) -> None:
    """So that the scores depend on the file alone, whatever its times are."""
    herd = node.pipeline.herd
    for place in range(-1, herd.count):
        state = herd.barn if place < 0 else herd.state(place)
        rules = node.task.barn_rules if place < 0 else node.task.animal_rules
        kept = [rules[row] + word for row in range(0, len(rules), RULE) for word in (BASE, PERIODS)]
        for i in range(len(state)):
            if i < HEADER or i not in kept:
                state[i] = 0
