"""What each block of history has cost in privacy. `gate` is what spends from it.

A cost is (sensitivity / sigma) ** 2 in millionths. Costs of Gaussian releases add up exactly, and the host
turns epsilon and delta into a budget in this unit when it flashes the node.
"""

from byre_node.compat import const, seldom, zeros
from byre_node.storage import Storage
from byre_node.task import Task

_FORMAT = const(1)
EVERYTHING = const(0x3FFFFFFF)  # the cost of a release with no noise
MAX_BLOCKS = const(48)

# The file is this table, and then what the gate keeps of the last request.
_LAYOUT = const(1)
_FIRST = const(2)  # the oldest block's number
_COUNT = const(3)  # of sealed blocks
_NEWEST = const(4)  # the latest minute that any sealed block has ever held
SELECTION = const(5)
STEP = const(6)  # the last that was paid for
REQUEST = const(7)  # its checksum
_BLOCKS = const(8)  # then for each block: what it has cost, and twice its latest minute plus 1 if selected
_WORDS = const(104)


class Ledger:
    """`budget` is None when privacy is off. `fresh` says that no history can be vouched for."""

    @seldom
    def __init__(self, storage: Storage, task: Task, budget: int | None) -> None:
        self._storage = storage
        self._task = task
        self.budget = budget
        table = self.table = zeros("I", _WORDS)
        found = storage.read("ledger", table)
        if table[0] > _FORMAT:
            raise ValueError("ledger format %d needs newer firmware" % table[0])
        self.fresh = not found or storage.size("ledger") < 4 * _WORDS or table[_LAYOUT] != task.layout

    @seldom
    def restart(self) -> None:
        """Forget the blocks, once they are wiped. Readings up to `newest_minute` stay out of training."""
        table = self.table
        table[0], table[_LAYOUT], table[_COUNT] = _FORMAT, self._task.layout, 0
        self.save(b"")

    @property
    def open_block(self) -> int:
        return self.table[_FIRST] + self.table[_COUNT]

    @property
    def newest_minute(self) -> int:
        return self.table[_NEWEST]

    @seldom
    def most_spent(self) -> int:
        return max([0] + [self.table[at] for at in self.places()])

    @seldom
    def seal(self, newest_minute: int) -> int:
        """Enter the open block. Returns the number of the oldest block that is still entered."""
        table = self.table
        while table[_COUNT] >= self._task.max_blocks:
            table[_BLOCKS:-2] = table[_BLOCKS + 2 :]
            table[_FIRST] += 1
            table[_COUNT] -= 1
        at = _BLOCKS + 2 * table[_COUNT]
        table[at], table[at + 1] = self._task.baseline_cost, 2 * newest_minute
        if self.budget is None and self._task.baseline_cost:
            table[at] = EVERYTHING  # with privacy off the baselines had no noise, so nothing is left to spend
        table[_COUNT] += 1
        table[_NEWEST] = max(table[_NEWEST], newest_minute)
        self.save(self.kept())
        return table[_FIRST]

    def blocks(self, selected: int = 0) -> list[int]:
        """The numbers of the sealed blocks, or of those selected."""
        return [self.table[_FIRST] + (at - _BLOCKS) // 2 for at in self.places(selected)]

    def places(self, selected: int = 0) -> list[int]:
        """Where those blocks are in `table`."""
        places = range(_BLOCKS, _BLOCKS + 2 * self.table[_COUNT], 2)
        return [at for at in places if self.table[at + 1] & selected == selected]

    @seldom
    def kept(self) -> bytes:
        """What was last saved with the table."""
        with self._storage.open("ledger") as file:
            file.seek(4 * _WORDS)
            return file.read()

    @seldom
    def save(self, kept: "bytes | bytearray") -> None:
        self._storage.write("ledger", self.table, kept, durable=True)
