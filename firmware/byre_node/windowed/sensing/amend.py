"""Records that make a node forget something: a corrected value, or a baseline after a calving or sale.

They are rare, so this is loaded when the first one comes.
"""

from byre_node.kernels.readings import AGE, COUNT, DAY, LAST, PERIODS, RULE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from byre_node.windowed.node import Node


def forget(node: "Node", subject: bytes, channel: int) -> None:
    """A slow channel's value, so that even a shorter countdown replaces it; with -1, her baselines."""
    task, herd = node.task, node.pipeline.herd
    state, rules = herd.barn, task.barn_rules
    if channel < task.animal_channels:
        place = herd.find(subject)
        if place < 0:
            return
        state, rules = herd.state(place), task.animal_rules
    else:
        channel -= task.animal_channels
    if channel >= 0:
        state[rules[channel * RULE] + LAST] = state[rules[channel * RULE] + AGE] = 0
        return
    state[DAY] = 0
    for row in range(0, len(rules), RULE):
        state[rules[row] + PERIODS] = 0
        if rules[row + 1]:  # a sensor, whose period is under way
            state[rules[row] + COUNT] = 0
