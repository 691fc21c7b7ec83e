"""Say what is open now, so that a site which was restored or away recovers it. This is loaded only to do so.

The site may ask at any time, so no event here carries a reading.
"""

from struct import pack, unpack, unpack_from

from byre_node import alerts, tags
from byre_node.compat import const, ptr16
from byre_node.frames import EVENT_BYTES, EVENT_FORMAT
from byre_node.kernels.readings import (
    AGE,
    BREACHED,
    CALM,
    FALL,
    FAULTY,
    HIGH,
    HOLDS,
    LAST,
    RULE,
    SILENT,
    SILENT_AFTER,
    TOP,
    TYPED,
)
from byre_node.windowed.sensing import guests
from byre_node.windowed.sensing.herd import time_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from byre_node.windowed.node import Node

    Event = tuple[int, bytes, int, int, int]

_HOUR_MS = const(3600000)
_BARN = bytes(tags.NAME_BYTES)


def answer(node: "Node") -> None:
    """Answer a review on a board.

    It goes by the time of the board's latest reading, so the site can't make an alert expire.
    """
    now_ms = time_of(node.pipeline.herd.barn)
    lapse(node, now_ms)
    _repeat_treatments(node, now_ms)
    for event in open_now(node):
        node.alerts.add(*event)


def lapse(node: "Node", now_ms: int) -> None:
    """End each alert whose last reading is too old to say how she is now. It ends when it became so."""
    task = node.task
    for place, name, state, rules, first in _everyone(node):
        ended, unheard_ms = [], time_of(state) + task.lapse_hours[-1] * _HOUR_MS
        for row in range(0, len(rules), RULE):
            at, channel = rules[row], first + row // RULE
            if not state[at + HOLDS]:
                continue
            until_ms = _read_ms(node, state, at) + task.lapse_hours[channel] * _HOUR_MS
            if _is_breached(state, rules, row) and task.lapse_hours[channel] and until_ms < now_ms:
                ended.append((until_ms, BREACHED, channel, at + HOLDS, 0xFF00 | TYPED * (not rules[row + 1])))
            if state[at + HOLDS] >> 8 and unheard_ms < now_ms:
                ended.append((unheard_ms, FAULTY, channel, at + HOLDS, 255))
        if state[CALM] and unheard_ms < now_ms:
            ended.append((unheard_ms, alerts.AT_RISK, 0, CALM, 0))
        for time_ms, kind, channel, word, kept in ended:
            node.alerts.add(time_ms, name, kind + 1, channel, 0)
            state[word] &= kept
        if ended:
            _keep(node, place, name, state)


def open_now(node: "Node") -> "Iterator[Event]":
    pipeline = node.pipeline
    now_ms = time_of(pipeline.herd.barn)
    yield now_ms, _BARN, alerts.REVIEWING, 0, 0
    for place, name, state, rules, first in _everyone(node):
        for row in range(0, len(rules), RULE):
            at, channel = rules[row], first + row // RULE
            if _is_breached(state, rules, row):
                # A withdrawal's countdown, which only the firmware of 0.1.0 kept here.
                if rules[row + FALL] and rules[row + HIGH] < TOP:
                    yield time_of(state), name, alerts.COUNTING, channel, state[at + LAST]
                    state[at + HOLDS] &= 0xFF00
                    _keep(node, place, name, state)
                else:
                    yield _read_ms(node, state, at), name, alerts.STILL_OPEN, channel, BREACHED
            if state[at + HOLDS] >> 8:
                kind = SILENT if state[at + AGE] > rules[row + SILENT_AFTER] > 0 else FAULTY
                yield time_of(state), name, alerts.STILL_OPEN, channel, kind
        if state[CALM]:
            yield time_of(state), name, alerts.STILL_OPEN, 0, alerts.AT_RISK
    for channel in node.scorer.moved_channels():
        yield now_ms, _BARN, alerts.STILL_OPEN, channel, alerts.HERD_MOVED
    if pipeline.turned_away:
        yield now_ms, _BARN, alerts.STILL_OPEN, 0, alerts.HERD_FULL
    yield now_ms, _BARN, alerts.REVIEWED, 0, 0


def spelling(tag: str) -> "Iterator[Event]":
    """The events that give the site a tag which is too long for a name."""
    name, text = tags.pack(tag), tag.encode()
    for at in range(0, len(text), 8):
        yield unpack("<q", (text[at : at + 8] + bytes(8))[:8])[0], name, alerts.SPELT, at >> 3, len(text)


def _everyone(node: "Node") -> "Iterator[tuple[int, bytes, ptr16, ptr16, int]]":
    """Each one's place (-1 for the barn, and -2 for a guest), name, state, rules and first channel."""
    task, herd = node.task, node.pipeline.herd
    yield -1, _BARN, herd.barn, task.barn_rules, task.animal_channels
    for place in range(herd.count):
        yield place, herd.name(place), herd.state(place, False), task.animal_rules, 0
    for name in guests.names(node):
        yield -2, name, guests.load(node, name), task.animal_rules, 0


def _keep(node: "Node", place: int, name: bytes, state: ptr16) -> None:
    if place >= 0:
        node.pipeline.herd.state(place)  # fetching her state marks it as changed
    elif place == -2:
        guests.save(node, name, state)


def _is_breached(state: ptr16, rules: ptr16, row: int) -> int:
    return state[rules[row] + HOLDS] & (255 if rules[row + 1] else TYPED - 1)


def _read_ms(node: "Node", state: ptr16, at: int) -> int:
    """When the channel was last read."""
    return time_of(state) - max(0, state[at + AGE] - 1) * node.task.period_ms


def _repeat_treatments(node: "Node", now_ms: int) -> None:
    """A restored site may have lost them. Those that are over are forgotten."""
    storage, task, running = node.storage, node.task, b""
    if size := storage.size(alerts.TREATMENTS):
        with storage.open(alerts.TREATMENTS) as file:
            for _ in range(size // EVENT_BYTES):
                event = unpack_from(EVENT_FORMAT, file.read(EVENT_BYTES))
                fall = task.animal_rules[event[3] * RULE + FALL] if event[3] < task.animal_channels else 0
                if fall and event[0] + (event[4] << 12) // fall * task.period_ms + _HOUR_MS > now_ms:
                    running += pack(EVENT_FORMAT, *event)
                    node.alerts.add(event[0], event[1], alerts.TREATED_BEFORE, event[3], event[4])
        if len(running) < size:
            storage.write(alerts.TREATMENTS, running, durable=True)
