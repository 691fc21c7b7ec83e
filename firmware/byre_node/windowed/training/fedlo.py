"""FedLO's releases. A node trains a model of its own and sends its score; only a winner sends the model.

The trainer calls `price` before it pays, `compute` after, and `released` once the reply is on flash.
"""

from struct import pack, unpack_from

from byre_node import sparse
from byre_node.compat import const, ptr16, zeros
from byre_node.kernels.numbers import SHORT_ZERO, ZERO
from byre_node.kernels.vectors import move
from byre_node.privacy.ledger import STEP
from byre_node.privacy.noise import Noise
from byre_node.windowed.model import DRAFT, LOCAL
from byre_node.windowed.task import Task
from byre_node.windowed.training.releases import Gradient

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from byre_node.privacy.gate import Gate
    from byre_node.windowed.node import Node
    from byre_node.windowed.training.trainer import Trainer

SCORE_FORMAT = const("<i")
SCORE_SHARE = const(16)  # a trial's score takes this fraction of its cost
_START = const("start")  # the shared model after a leap
_POSITION = const("position")  # the parameters of the last trial that was paid for
_BEST = const("best")  # the score of this node's best trial, then its parameters
_PIECE = const(64)


class Score(Gradient):
    """Each window's class weight times the probability of its label, summed."""

    name = "evaluation"

    def _prepare(self, task: Task, arguments: bytes) -> None:
        """All three kinds take the risk rate, and then a gradient's arguments."""
        super()._prepare(task, arguments[1:])
        self.risk = arguments[0]  # in 256ths; 0 forgets the node's best
        self.scoring, self.total = False, 0

    def add(self, unit: ptr16, at: int, label: int, ways: int, turn: int) -> None:
        if not self.scoring:
            Gradient.add(self, unit, at, label, ways, turn)
        elif self._learner.score(unit, at) >= 0:
            self.total += (self._weights[label] * self._learner.probabilities[label] >> 15) // ways

    def price(self, gate: "Gate", cost: int) -> None:
        self.score_sigma = gate.sigma(255 * 255, cost * self.steps)

    async def compute(self, trainer: "Trainer", noise: Noise, limit_bytes: int) -> "bytes | bytearray":
        return await self.score(trainer, DRAFT, noise)

    def released(self, node: "Node") -> None:
        pass

    async def score(self, trainer: "Trainer", copy: str, noise: Noise) -> bytes:
        self.scoring = True
        await trainer.add_up(self, copy)
        total = zeros("I", 1)
        total[0] = ZERO + self.total
        while not noise.add(total, 0, 1, self.score_sigma):
            pass
        self.body = pack(SCORE_FORMAT, total[0] - ZERO)
        return self.body


class Trial(Score):
    """Leap, take the local steps, keep the result and score it."""

    name = "gradient"

    def price(self, gate: "Gate", cost: int) -> None:
        score_cost = max(1, cost // SCORE_SHARE)
        Gradient.price(self, gate, cost - score_cost)
        Score.price(self, gate, score_cost)

    async def compute(self, trainer: "Trainer", noise: Noise, limit_bytes: int) -> "bytes | bytearray":
        node = trainer.node
        model = node.model
        if not self.risk or node.storage.size(_BEST) != 4 + self.count:
            node.storage.remove(_BEST)
        model.use(DRAFT)
        self._leap(node)
        model.save(_START)
        shift = (await trainer.descend(self, noise, _START))[1]
        model.use(_START)
        move(model.parameters, trainer.sums, self.count, (self.divisor >> shift) + 1)
        model.save(LOCAL)
        return await self.score(trainer, LOCAL, noise)

    def released(self, node: "Node") -> None:
        """Only now may a later request reach the model."""
        body, best = self.body, bytearray(4)
        node.model.use(LOCAL)
        node.storage.write(_POSITION, body, node.model.parameters)
        if not node.storage.read(_BEST, best) or unpack_from(SCORE_FORMAT, body) >= unpack_from(
            SCORE_FORMAT, best
        ):
            node.storage.write(_BEST, body, node.model.parameters)

    def _leap(self, node: "Node") -> None:
        """The lemur's leap from the shared model, at most as far as that is from the node's best."""
        parameters = node.model.parameters
        random = (
            unpack_from("<H", node.board.entropy())[0] + node.ledger.table[STEP]
        ) % 65521  # not for privacy
        for at, best in _stored(node, _BEST):
            random = (random * 75 + 74) % 65537
            if random & 255 < self.risk:
                jump = abs(parameters[at] - best) * ((random >> 8 & 255) - 128) + 64 >> 7
                parameters[at] = max(0, min(255, parameters[at] + jump))


class Upload(Score):
    """How the last trial's model differs from the shared one. It reads no history."""

    name = "gradient"

    def price(self, gate: "Gate", cost: int) -> None:
        if gate.node.storage.size(_POSITION) != 4 + self.count:
            raise ValueError("there has been no trial")

    async def compute(self, trainer: "Trainer", noise: Noise, limit_bytes: int) -> "bytes | bytearray":
        node = trainer.node
        node.model.use(DRAFT)
        sums, parameters = trainer.sums, node.model.parameters
        for at, own in _stored(node, _POSITION):
            sums[at] = SHORT_ZERO + own - parameters[at]
        return sparse.compress(sums, self.count, limit_bytes, self.top_k)


def _stored(node: "Node", name: str) -> "Iterator[tuple[int, int]]":
    """Each parameter in a file, with its place. The heap has no room for a second model."""
    if node.storage.size(name):
        with node.storage.open(name) as file:
            file.seek(4)
            for start in range(0, node.task.parameters, _PIECE):
                yield from enumerate(file.read(_PIECE), start)


KINDS = (Trial, Upload, Score)  # a request names one by its place after `RELEASES`
