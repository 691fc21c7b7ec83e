"""Score a window, say what drove it, and raise one audit trigger for sustained risk."""

from struct import pack

from byre_node import alerts
from byre_node.compat import const, ptr16
from byre_node.kernels.readings import CALM, RISK
from byre_node.windowed.model import THRESHOLD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from byre_node.windowed.node import Node

SCORE_FORMAT = const(
    "<iBHB"
)  # milliseconds after the batch's time, class, probability, length of the subject
_BATCH_BYTES = const(320)


class Scorer:
    """Scores gather in `batch` until the link takes it. A full batch drops scores, never alerts."""

    def __init__(self, node: "Node", shares_scores: bool) -> None:
        self._node = node
        self._shares = shares_scores
        self._first_ms = 0
        self.batch = bytearray()
        self.drivers = bytearray(2 + node.task.shape[2])
        self.best = 0
        self.probability = 0  # of yes, or of the likeliest of several classes
        self.at_risk = False

    @property
    def crowded(self) -> bool:
        return len(self.batch) > _BATCH_BYTES // 2

    def score(self, features: ptr16) -> bool:
        """False with nothing to go on. The live model must be in the heap. This makes no object."""
        node = self._node
        self.best = node.learner.score(features, 0)
        if self.best < 0:
            return False
        yes_no = node.task.classes == 2
        self.probability = node.learner.probabilities[1 if yes_no else self.best]
        self.at_risk = yes_no and self.probability >= node.model.scaling[THRESHOLD]
        if self._shares or self.at_risk:
            node.learner.explain(self.best, self.drivers)
        return True

    def report(self, subject: bytes, time_ms: int, state: ptr16, new_slot: bool) -> None:
        if new_slot and self._follow(subject, time_ms, state):
            self._node.alerts.add(time_ms, subject, alerts.AT_RISK, self.drivers[0], self.probability)
        if self._shares:
            self.share(subject.rstrip(b"\0"), time_ms)

    def _follow(self, subject: bytes, time_ms: int, state: ptr16) -> bool:
        """Count windows at risk and at ease. True when a trigger starts."""
        task = self._node.task
        state[RISK] = min(state[RISK] + 1, task.sustain) if self.at_risk else 0
        if state[RISK] == task.sustain:
            starts = not state[CALM]
            state[CALM] = task.calm
            return starts
        if state[CALM]:
            state[CALM] -= 1
            if not state[CALM]:
                self._node.alerts.add(time_ms, subject, alerts.AT_RISK + 1, 0, self.probability)
        return False

    def share(self, name: bytes, time_ms: int) -> None:
        """On a farm, `station.digest` comes before this."""
        if not self.batch:
            self._first_ms = time_ms
            self.batch.extend(pack("<q", time_ms))
        batch, after_ms = self.batch, time_ms - self._first_ms  # once: a time is a long integer, and slow
        if len(batch) < _BATCH_BYTES and -0x3FFFFFFF < after_ms < 0x3FFFFFFF:
            batch.extend(pack(SCORE_FORMAT, after_ms, self.best, self.probability, len(name)))
            batch.extend(name)
            batch.extend(self.drivers)
        self._node.wake.set()
