"""Animals for whom the herd has no place. They are not scored, but their fixed limits are checked.

Only a guest with an alert open needs remembering, so that it is raised once and then ended. She has a row
in one file: her name, the time of her newest slot, and the first words of each channel's section.
"""

from struct import pack_into

from byre_node import alerts, tags
from byre_node.compat import const, ptr16, zeros
from byre_node.kernels.readings import BASE, FILLED, HOLDS, MISSING, RING, RULE
from byre_node.windowed.sensing.herd import time_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from byre_node.windowed.node import Node

_FILE = const("guests1")  # the digit is the format's version
_TIME_WORDS = const(4)


def make_room(node: "Node", name: bytes, time_ms: int) -> int:
    """A free place, or else that of the animal longest unheard if her window has ended, or else -1."""
    task, pipeline = node.task, node.pipeline
    herd, window_ms = pipeline.herd, task.max_step * task.period_ms
    place = herd.count
    if place == task.max_subjects:
        # The search reads flash, so skip it until some animal can have been quiet for a whole window.
        if abs(time_ms - pipeline.least_heard_ms) > window_ms:
            pipeline.least_heard_ms, place = min((time_of(herd.state(i, False)), i) for i in range(place))
        if time_ms - pipeline.least_heard_ms <= window_ms:
            if not pipeline.turned_away:
                node.alerts.add(time_ms, bytes(tags.NAME_BYTES), alerts.HERD_FULL, 0, task.max_subjects)
            pipeline.turned_away += 1
            return -1
        pipeline.give_up(place)
        save(node, herd.name(place), herd.state(place))
    herd.enter(place, name)
    if (known := load(node, name))[FILLED]:  # her open alerts come with her
        state = herd.state(place)
        state[:] = known
        save(node, name, zeros("H", len(known)))
    return place


def load(node: "Node", name: bytes) -> ptr16:
    """Her state, which is blank unless she has an alert open."""
    state = zeros("H", node.task.animal_words)
    for held, row in _rows(node):
        if held == name:
            for i, word in enumerate(_words(node)):
                state[word] = row[i]
            state[FILLED], rules = 1, node.task.animal_rules
            for at in range(0, len(rules), RULE):
                if rules[at + 1]:  # a sensor, whose newest slot is not kept
                    state[rules[at] + RING] = MISSING
    return state


def save(node: "Node", name: bytes, state: ptr16) -> None:
    rules, held = node.task.animal_rules, names(node, True)
    is_open = any(state[rules[row] + HOLDS] for row in range(0, len(rules), RULE))
    if is_open or name in held:
        blank, words = bytes(tags.NAME_BYTES), _words(node)
        row = bytearray(name if is_open else blank) + bytearray(2 * len(words))
        for i, word in enumerate(words):
            pack_into("<H", row, tags.NAME_BYTES + 2 * i, state[word])
        place = held.index(name) if name in held else (held + [blank]).index(blank)
        try:
            with node.storage.folder("herd").open(_FILE, "r+b" if held else "wb") as file:
                file.seek(place * len(row))
                file.write(row)
        except OSError:
            pass  # with a full flash her alert is raised again at each reading, which is better than never


def names(node: "Node", blanks_too: bool = False) -> "list[bytes]":
    return [name for name, _ in _rows(node) if blanks_too or name[0]]


def _words(node: "Node") -> "list[int]":
    rules = node.task.animal_rules
    sections = [rules[row] + word for row in range(0, len(rules), RULE) for word in range(BASE)]
    return list(range(_TIME_WORDS)) + sections


def _rows(node: "Node") -> "Iterator[tuple[bytes, ptr16]]":
    storage = node.storage.folder("herd")
    if storage.size(_FILE):
        row = zeros("H", len(_words(node)))
        with storage.open(_FILE) as file:
            while (name := file.read(tags.NAME_BYTES)) and file.readinto(row) == 2 * len(row):  # type: ignore[attr-defined]
                yield name, row
