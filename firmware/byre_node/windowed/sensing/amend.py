"""Take in a record from the site: an outcome, a slow channel's value, or a calving or sale.

A record is no reading. It moves no animal's time on, adds no animal to the herd, and is not checked against
the limits, which the site does. A slow value only serves the model, and is as old as its own time makes it.
"""

from struct import unpack_from

from byre_node import alerts, frames
from byre_node.compat import ptr16
from byre_node.kernels.readings import (
    AGE,
    BAD,
    BREACHED,
    COUNT,
    DAY,
    FALL,
    HIGH,
    HOLDS,
    LAST,
    MISSING,
    PERIODS,
    RISE,
    RULE,
    TOP,
    TYPED,
)
from byre_node.windowed.sensing.herd import time_of
from byre_node.windowed.task import OUTCOMES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from byre_node.windowed.node import Node


def take(node: "Node", body: memoryview) -> None:
    time_ms, name, kind, channel, value = checked(node, body)
    name = node.pipeline.herd.known_as(name)
    if is_outcome(node, kind, channel):
        node.labels.record(name, time_ms, value)
    else:
        apply(node, time_ms, name, kind, channel, value)
        node.pipeline.save()


def checked(node: "Node", body: memoryview) -> "tuple[int, bytes, int, int, int]":
    """Unpack a record's time, subject, kind, channel and value.

    A record for a sensor's channel is refused, because the site could use one to probe the real readings.
    """
    record = unpack_from(frames.EVENT_FORMAT, body)
    _, _, kind, channel, value = record
    if kind > frames.NEW_BASELINE or channel >= node.task.animal_channels + node.task.barn_channels:
        raise ValueError("no such record")
    rules, row = _rule(node, channel)
    if kind in (frames.VALUE, frames.CORRECTION) and (rules[row + 1] or TOP < value <= BAD):
        raise ValueError("that channel takes no such record")
    return record


def is_outcome(node: "Node", kind: int, channel: int) -> bool:
    return kind == frames.VALUE and node.task.labels == OUTCOMES and channel == node.task.label_channel


def apply(node: "Node", time_ms: int, name: bytes, kind: int, channel: int, value: int) -> None:
    herd, (rules, row) = node.pipeline.herd, _rule(node, channel)
    place = herd.find(name)
    if kind == frames.NEW_BASELINE:
        if place >= 0:
            _forget_baselines(herd.state(place), node.task.animal_rules)
    elif kind != frames.NOTICE:
        is_withdrawal = rules[row + FALL] and rules[row + HIGH] < TOP
        is_running = (
            value <= TOP and _aged(node, herd.barn, time_ms, rules, row, value)[1] > rules[row + HIGH]
        )
        if is_withdrawal and is_running and node.alerts.keeper:
            node.alerts.keeper.on_alert(BREACHED)
        if channel >= node.task.animal_channels:
            _set(node, herd.barn, time_ms, name, kind, channel, value)
        elif place >= 0:
            _set(node, herd.state(place), time_ms, name, kind, channel, value)


def _set(node: "Node", state: ptr16, time_ms: int, name: bytes, kind: int, channel: int, value: int) -> None:
    rules, row = _rule(node, channel)
    at = rules[row]
    if kind == frames.CORRECTION and state[at + HOLDS] & TYPED:  # the site sends again whatever still stands
        state[at + LAST] = state[at + AGE] = 0
    if value == MISSING:
        return
    back, value = _aged(node, state, time_ms, rules, row, value)
    if not state[at + AGE] or state[at + AGE] > back:
        state[at + LAST], state[at + AGE] = value, back + 1
        state[at + HOLDS] |= TYPED
    elif not (state[at + HOLDS] & TYPED or rules[row + FALL]):
        # Her own reading is later. The site knows of that only if it began or ended an alert, so tell it.
        read_ms = time_of(state) - (state[at + AGE] - 1) * node.task.period_ms
        kind = alerts.STILL_OPEN if state[at + HOLDS] & 1 else BREACHED + 1
        node.alerts.add(read_ms, name, kind, channel, BREACHED)


def _aged(node: "Node", state: ptr16, time_ms: int, rules: ptr16, row: int, value: int) -> "tuple[int, int]":
    """How many slots before the newest it is, and what a value that counts up or down has come to by then."""
    period_ms = node.task.period_ms
    back = max(0, min(BAD, (time_of(state) - time_ms + (period_ms >> 1)) // period_ms))
    return back, max(0, min(TOP, value + ((rules[row + RISE] - rules[row + FALL]) * back >> 12)))


def _rule(node: "Node", channel: int) -> "tuple[ptr16, int]":
    task = node.task
    barn = channel - task.animal_channels
    return (task.animal_rules, channel * RULE) if barn < 0 else (task.barn_rules, barn * RULE)


def _forget_baselines(state: ptr16, rules: ptr16) -> None:
    state[DAY] = 0
    for row in range(0, len(rules), RULE):
        state[rules[row] + PERIODS] = 0
        if rules[row + 1]:  # a sensor, whose period is under way
            state[rules[row] + COUNT] = 0
