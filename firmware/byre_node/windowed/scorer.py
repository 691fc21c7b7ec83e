"""Score a window, say which features raised the score, and raise one alert when the risk stays high."""

from byre_node import alerts
from byre_node.compat import lock_heap, ptr16, seldom, unlock_heap
from byre_node.kernels.explain import NO_FEATURE
from byre_node.kernels.readings import CALM, RISK
from byre_node.kernels.trees import CERTAIN
from byre_node.windowed.model import LIVE, THRESHOLD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from byre_node.windowed.node import Node


class Scorer:
    @seldom
    def __init__(self, node: "Node", shares_scores: bool) -> None:
        self._node = node
        self._shares = shares_scores
        self.drivers = bytearray(2 + node.task.shape[2])
        self.best = 0
        self.probability = 0  # of yes, or of the likeliest of several classes
        self.at_risk = False
        self.has_usual = True  # whether the last score had her usual to go by, if it needs that
        self.reason = 0  # why she is listed

    def take(self, subject: bytes, time_ms: int, state: ptr16, values: ptr16, steps: int) -> bool:
        """Her reading has moved her window `steps` slots on. True if that gave a score."""
        node = self._node
        if steps < 0 or not node.model.ready:
            return False
        node.model.use(LIVE)
        lock_heap()
        try:
            is_scored = self._assess(state)
        finally:
            unlock_heap()
        if not is_scored:
            return False
        if steps and self._follow(subject, time_ms, state):
            node.alerts.add(time_ms, subject, alerts.AT_RISK, self.drivers[0], self._as_shown())
        if self._shares and self.at_risk:
            self._blur_drivers(state[CALM])
        self.publish(subject, time_ms)
        return True

    def _assess(self, state: ptr16) -> bool:
        node = self._node
        if not self.score(node.pipeline.extract(state)):
            return False
        self.at_risk = node.task.classes == 2 and self.probability >= node.model.scaling[THRESHOLD]
        if self.at_risk:
            node.learner.explain(self.best, self.drivers)
        else:
            self.hide_drivers()
        return True

    def settle(self, time_ms: int) -> None:
        """A reading of this time is about to come. A list may have work to do first."""

    def moved_channels(self) -> "list[int]":
        """Those in which the whole herd's change is an open alert."""
        return []

    def save(self) -> None:
        """Finish any scoring that is waiting, because the node is about to save its state."""

    def score(self, features: ptr16, distance: int = -1) -> bool:
        """Score her window with the model in the heap. Returns False if it has no features to go by."""
        node = self._node
        self.best = node.learner.score(features, 0, 0, distance)
        if self.best < 0:
            return False
        self.probability = node.learner.probabilities[1 if node.task.classes == 2 else self.best]
        return True

    def hide_drivers(self) -> None:
        """Blank the score's causes. They reveal her readings, so they are sent only during an alert."""
        for i in range(len(self.drivers)):
            self.drivers[i] = NO_FEATURE if i < 2 else 128

    def publish(self, subject: bytes, time_ms: int) -> None:
        if self._shares:
            self.probability = self._as_shown()
            if self._node.summaries:
                self._node.summaries.take(subject, time_ms)
            else:
                self.share(subject, time_ms)

    def _as_shown(self) -> int:
        """The probability, to a whole percent."""
        return (self.probability * 100 + 16383) // CERTAIN * CERTAIN // 100

    def _blur_drivers(self, is_alerting: int) -> None:
        """Round each sensor group's part of the score to what pages show: little, some or a large effect."""
        drivers = self.drivers
        for i in range(2, len(drivers)):
            part = abs(drivers[i] - 128)
            part = 0 if part < 4 else 12 if part < 24 else 32
            drivers[i] = 128 + part if drivers[i] > 128 else 128 - part
        if not is_alerting:
            self.hide_drivers()

    def _follow(self, subject: bytes, time_ms: int, state: ptr16) -> bool:
        """Count her windows that are at risk, and those that are not. Returns True when an alert starts."""
        task = self._node.task
        state[RISK] = min(state[RISK] + 1, task.sustain) if self.at_risk else 0
        if state[RISK] == task.sustain:
            starts = not state[CALM]
            state[CALM] = task.calm
            return starts
        if state[CALM]:
            state[CALM] -= 1
            if not state[CALM]:
                self._node.alerts.add(time_ms, subject, alerts.AT_RISK + 1, 0, self._as_shown())
        return False

    def share(self, subject: bytes, time_ms: int) -> bool:
        """Send the last score at once. False if there was no room for it."""
        name = subject.rstrip(b"\0")
        return self._node.scores.add(name, time_ms, self.best, self.probability, self.drivers)
