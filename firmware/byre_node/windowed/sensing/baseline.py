"""Each animal's baseline, which is her own normal level on a channel.

A baseline feeds every later training unit, so without noise one reading could affect them all. To prevent
that, each reading counts towards just one period's estimate, and noise is added to that estimate. The ledger
charges the privacy cost of this noise to each block of history when the block is sealed.
"""

from struct import pack

from byre_node.compat import const, ptr16, zeros
from byre_node.kernels.numbers import ZERO
from byre_node.kernels.readings import BASE, COUNT, DAY, PERIODS, RULE, SUM, TOLERANCE, TOP
from byre_node.privacy.ledger import Ledger
from byre_node.privacy.noise import Noise, sigma_for
from byre_node.windowed.sensing.herd import time_of
from byre_node.windowed.task import Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from byre_node.windowed.node import Node

_SETTLING = const(3)  # periods in which the baseline follows freely
_MEMORY = const(64)  # after them it moves by this fraction of the tolerance at most, so illness stays in view


def end_period(node: "Node", subject: bytes, state: ptr16, trains: bool) -> None:
    noise = Noise(node.board.entropy(), subject + pack("<q", time_of(state))) if trains else None
    update(state, node.task, node.ledger, noise)


def update(state: ptr16, task: Task, ledger: Ledger, noise: Noise | None) -> None:
    """End the period. `noise` is None where nothing is trained."""
    rules = task.animal_rules
    rows = [row for row in range(0, len(rules), RULE) if rules[row + TOLERANCE]]
    sigma = 0 if ledger.budget is None else sigma_for(128 * 128 * len(rows), task.baseline_cost)
    sums = zeros("I", 2)
    for row in rows:
        at, clip = rules[row], rules[row + TOLERANCE]
        sums[0] = ZERO + (state[at + SUM] - 32768 if state[at + COUNT] else 0)
        sums[1] = ZERO + 64 * state[at + COUNT]
        done = 0
        while noise and done < 2:
            done = noise.add(sums, done, 2, sigma)
        total, count = sums[0] - ZERO, sums[1] - ZERO
        if count >= 32 * state[DAY]:  # the sensor read in half the slots or more
            periods = state[at + PERIODS] = min(state[at + PERIODS] + 1, _MEMORY)
            if periods == 1:
                base = 16384 + total * 16384 // count
            else:
                step = total * clip // count // (periods - 1)
                most = clip if periods <= _SETTLING else clip // _MEMORY + 1
                base = state[at + BASE] + max(-most, min(most, step))
            state[at + BASE] = max(0, min(TOP, base))
        state[at + COUNT] = 0
    state[DAY] = 0
