"""What each block of history has cost in privacy, and the last reply that was paid for.

A cost is (sensitivity / sigma) ** 2 in millionths. Costs of Gaussian releases add up exactly, and the host
turns epsilon and delta into a budget in this unit when it flashes the node.
"""

from byre_node.compat import const, zeros
from byre_node.privacy.noise import sigma_for
from byre_node.storage import Storage
from byre_node.task import Task

_FORMAT = const(1)
EVERYTHING = const(0x3FFFFFFF)  # the cost of a release with no noise
MAX_BLOCKS = const(48)

# The file is this table, then the last reply.
_LAYOUT = const(1)
_FIRST = const(2)  # the oldest block's number
_COUNT = const(3)  # of sealed blocks
_NEWEST = const(4)  # the latest minute that any sealed block has ever held
_SELECTION = const(5)
_STEP = const(6)
_REQUEST = const(7)
_BLOCKS = const(8)  # then for each block: what it has cost, and twice its latest minute plus 1 if selected
_WORDS = const(104)


class Ledger:
    """`budget` is None when privacy is off. `fresh` says that no history can be vouched for."""

    def __init__(self, storage: Storage, task: Task, budget: int | None) -> None:
        self._storage = storage
        self._task = task
        self.budget = budget
        table = self._table = zeros("I", _WORDS)
        found = storage.read("ledger", table)
        if table[0] > _FORMAT:
            raise ValueError("ledger format %d needs newer firmware" % table[0])
        self.fresh = not found or storage.size("ledger") < 4 * _WORDS or table[_LAYOUT] != task.layout

    def restart(self) -> None:
        """Forget the blocks, once they are wiped. Readings up to `newest_minute` stay out of training."""
        table = self._table
        table[0], table[_LAYOUT], table[_COUNT] = _FORMAT, self._task.layout, 0
        self._save(b"")

    @property
    def open_block(self) -> int:
        return self._table[_FIRST] + self._table[_COUNT]

    @property
    def newest_minute(self) -> int:
        return self._table[_NEWEST]

    @property
    def selection(self) -> int:
        return self._table[_SELECTION]

    @property
    def step(self) -> int:
        """The last step that was paid for."""
        return self._table[_STEP]

    def most_spent(self) -> int:
        return max([0] + [self._table[at] for at in self._places()])

    def sigma(self, sensitivity_squared: int, cost: int) -> int:
        return 0 if self.budget is None else sigma_for(sensitivity_squared, cost)

    def seal(self, newest_minute: int) -> int:
        """Enter the open block. Returns the number of the oldest block that is still entered."""
        table = self._table
        while table[_COUNT] >= self._task.max_blocks:
            table[_BLOCKS:-2] = table[_BLOCKS + 2 :]
            table[_FIRST] += 1
            table[_COUNT] -= 1
        at = _BLOCKS + 2 * table[_COUNT]
        table[at], table[at + 1] = self._task.baseline_cost, 2 * newest_minute
        if self.budget is None and self._task.baseline_cost:
            table[at] = EVERYTHING  # its baselines had no noise
        table[_COUNT] += 1
        table[_NEWEST] = max(table[_NEWEST], newest_minute)
        self._save(self.reply_to(table[_REQUEST]))
        return table[_FIRST]

    def select(self, selection: int, need: int, until_minute: int) -> None:
        """Choose the blocks that end by `until_minute` and can still pay `need`. `charge` makes it last."""
        table = self._table
        table[_SELECTION] = selection
        for at in self._places():
            minute = table[at + 1] >> 1
            table[at + 1] = 2 * minute + (minute <= until_minute and self._can_pay(at, need))

    def blocks(self, selected: int = 0) -> list[int]:
        """The numbers of the sealed blocks, or of those selected."""
        return [self._table[_FIRST] + (at - _BLOCKS) // 2 for at in self._places(selected)]

    def affords(self, cost: int) -> bool:
        return self.budget is None or (cost > 0 and all(self._can_pay(at, cost) for at in self._places(1)))

    def charge(self, cost: int, step: int, request: int, reply: "bytes | bytearray") -> None:
        """Pay for `reply` from each selected block, durably. Only then may it be sent."""
        if not self.affords(cost):
            raise ValueError("over budget")
        table = self._table
        for at in self._places(1):
            table[at] = EVERYTHING if self.budget is None else table[at] + cost
        table[_STEP], table[_REQUEST] = step, request
        self._save(reply)

    def write_off(self, step: int) -> None:
        """The coordinator has had replies up to `step` that this ledger lacks, so it was restored from a
        copy. What those replies cost is unknown: count every block as spent."""
        for at in self._places():
            self._table[at] = max(self._table[at], self.budget or EVERYTHING)
        self._table[_STEP], self._table[_REQUEST] = step, 0
        self._save(b"")

    def reply_to(self, request: int) -> bytes:
        """What was paid for in answer to the request with this checksum, if it was the last."""
        if request != self._table[_REQUEST]:
            return b""
        with self._storage.open("ledger") as file:
            head = zeros("I", _BLOCKS)
            file.readinto(head)  # type: ignore[attr-defined]
            file.seek(4 * _WORDS)
            return file.read() if head[_REQUEST] == request else b""

    def _can_pay(self, at: int, cost: int) -> bool:
        return self.budget is None or self._table[at] + cost <= self.budget

    def _places(self, selected: int = 0) -> list[int]:
        places = range(_BLOCKS, _BLOCKS + 2 * self._table[_COUNT], 2)
        return [at for at in places if self._table[at + 1] & selected == selected]

    def _save(self, reply: "bytes | bytearray") -> None:
        self._storage.write("ledger", self._table, reply, durable=True)
