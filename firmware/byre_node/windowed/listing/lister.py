"""Score each animal by how far she is from her own usual, and list as many as the farmer chose.

A sign is one sensor's change from her usual, minus the herd's change, in standard deviations. A condition's
distance is the root of the weighted sum of squares of the signs that point towards it. A trained model adds a
correction to that.

The herd's change, the standard deviations and the threshold are learnt from many readings with no noise. So
training must never see them, and measures a distance of its own with `of_window`.
"""

from binascii import crc32

from byre_node import alerts
from byre_node.compat import const, lock_heap, ptr16, seldom, unlock_heap, zeros
from byre_node.kernels.explain import NO_FEATURE
from byre_node.kernels.numbers import ZERO, root
from byre_node.kernels.readings import AGE, CALM, LAST, RISK, TOP
from byre_node.kernels.signs import weigh_signs
from byre_node.kernels.trees import softmax
from byre_node.windowed.model import LIVE, READY, THRESHOLD
from byre_node.windowed.scorer import Scorer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from byre_node.windowed.node import Node

SIGMA = const(64)  # one standard deviation, as a sign or a distance
CENTRE = const(16384)  # the bias of a change
NO_SIGN = const(31)
LEAST_HERD = const(8)  # fewer animals say too little of what the herd did
_NOTABLE = const(96)  # a sign that is worth naming
_LEAST_SCALE = const(4)
_LEAST_THRESHOLD = const(16)  # a herd in which nothing changes has an empty list
_FIRST_THRESHOLD = const(192)
_BINS = const(64)

# A row of `task.signs`. It starts with where the channel's section does.
FEATURE = const(1)  # that holds her change, or 255
_MEASURE = const(2)  # signs that measure the same thing share a number
STEP = const(3)  # of a reason's size; see `daily` for the two that stand for 5%
_CHANNEL = const(4)
SIGN = const(5)

# The memory: a header, a row for each sign, and two histograms of the animals' daily peaks.
_DAY = const(1)
_MODEL = const(2)
_LISTED_FROM = const(3)
_REVIEWS = const(4)
HERD = const(5)  # the herd's change
SCALE = const(6)  # an animal's standard deviation, in 4096ths
_SAMPLES = const(7)
_SWING = const(8)  # how far the herd usually moves, in 256ths
_MOVED = const(9)  # whether the herd's alert is open


class Lister(Scorer):
    """In an animal's state, RISK holds the day and her peak on it, and CALM the hour when she was listed."""

    hours_listed = 25
    most_samples = 16384  # over which a standard deviation is averaged
    reviews_a_day = 24

    @seldom
    def __init__(self, node: "Node", shares_scores: bool) -> None:
        super().__init__(node, shares_scores)
        task = node.task
        self.count = len(task.signs) // SIGN
        self.changes: list[int | None] = [None] * self.count
        self._signs = zeros("I", self.count)
        self._trained = 0  # a bit for each condition that training corrects
        for at in range(0, len(task.conditions), 3):
            self._trained |= task.conditions[at] << at // 3
        self._today = HERD + SIGN * self.count
        self._from_ms = self._until_ms = self.hour = 0
        self.possible = 0  # a bit for each condition that the last animal may have
        self._storage = node.storage.folder("herd")
        memory = self.memory = zeros("I", self._today + 2 * _BINS)
        stamp = crc32(task.signs) >> 2 | 1
        self._storage.read("list", memory)
        if memory[0] != stamp:
            for i in range(len(memory)):
                memory[i] = CENTRE if HERD <= i < self._today and i % SIGN == 0 else 0
            memory[0], memory[_LISTED_FROM] = stamp, _FIRST_THRESHOLD
        node.learner.start = self

    def settle(self, time_ms: int) -> None:
        if not self._from_ms <= time_ms < self._until_ms:
            self.end_hour()
            self.hour = time_ms // 3600000
            self._from_ms = self.hour * 3600000
            self._until_ms = self._from_ms + 3600000
            if not 0 <= self.memory[_DAY] - self.hour // 24 <= 2:
                self._end_day()

    def take(self, subject: bytes, time_ms: int, state: ptr16, values: ptr16, steps: int) -> bool:
        """Her usual is her baseline. The herd's change is a running median, which each reading nudges."""
        if steps < 0:
            return False
        lock_heap()
        try:
            window = self._node.pipeline.extract(state)
            self._follow_herd(window)
        finally:
            unlock_heap()
        return self.judge(subject, time_ms, state, window)

    def _follow_herd(self, window: ptr16) -> None:
        memory, animals = self.memory, self._node.pipeline.herd.count
        for i in range(self.count):
            row = i * SIGN
            level = window[self._node.task.signs[row + FEATURE]]
            self.changes[i] = level - CENTRE if level <= TOP else None
            if level <= TOP:
                if animals >= LEAST_HERD:
                    nudge = (memory[row + SCALE] >> 13) // animals + 1
                    herd = memory[row + HERD]
                    memory[row + HERD] = (
                        min(level, herd + nudge) if level > herd else max(level, herd - nudge)
                    )
                self.learn_scale(row, level - CENTRE)

    def learn_scale(self, row: int, change: int) -> None:
        """Update the standard deviation from her distance to the herd's change, limiting any outlier."""
        memory = self.memory
        size, scale = abs(change + CENTRE - memory[row + HERD]) * 5120, memory[row + SCALE]
        samples = memory[row + _SAMPLES] = min(memory[row + _SAMPLES] + 1, self.most_samples)
        if samples > LEAST_HERD:
            size = min(size, 4 * max(scale, _LEAST_SCALE << 12))
        memory[row + SCALE] = scale + (size - scale + (samples >> 1)) // samples

    def judge(self, subject: bytes, time_ms: int, state: ptr16, window: ptr16) -> bool:
        """Score her by `changes` and her window's features, list her if need be, and report it."""
        node = self._node
        if node.model.ready:
            node.model.use(LIVE)
        lock_heap()
        try:
            is_scored = self._rank(state, window)
        finally:
            unlock_heap()
        if not is_scored:
            return False
        reason = self.reason = self._explain(self.possible) if self.at_risk else 0
        if not state[CALM] or (self.hour - state[CALM] + 1) % 65535 >= self.hours_listed:
            if self.at_risk or state[CALM]:
                kind = alerts.LISTED + (not self.at_risk)
                node.alerts.add(time_ms, subject, kind, reason >> 16, reason & 65535)
            state[CALM] = self.at_risk and self.hour % 65535 + 1
        self.publish(subject, time_ms)
        return True

    def _rank(self, state: ptr16, window: ptr16) -> bool:
        """Work out her score, and whether it lists her. False if there is nothing to go by."""
        node, memory = self._node, self.memory
        self.has_usual = False
        for i in range(self.count):
            change, sign = self.changes[i], 0
            if change is not None:
                self.has_usual = True
                scale = max(memory[i * SIGN + SCALE] >> 12, _LEAST_SCALE)
                sign = (change + CENTRE - memory[i * SIGN + HERD]) * SIGMA // scale
            self._signs[i] = ZERO + sign
        possible, stage_at, bounds = 255, node.task.stage_at, node.task.conditions
        if stage_at and state[stage_at + AGE]:  # her days in milk may rule a condition out
            for at in range(0, len(bounds), 3):
                possible ^= (not bounds[at + 1] <= state[stage_at + LAST] <= bounds[at + 2]) << at // 3
        rank, other = self.distance(possible & self._trained), self.distance(possible & ~self._trained)
        learner, scaling = node.learner, node.model.scaling
        if node.model.ready and self.score(window, rank):
            weight = scaling[READY] >> 1
            logit = learner.logits[1] - ZERO + 32768
            if weight:
                rank = (logit - scaling[THRESHOLD]) * 8 // weight
            else:  # a model that stands alone may list her, and so may her distance
                rank = max(rank, logit - scaling[-4] >> 5)
        elif self.has_usual:
            self.best = self.score_distance(max(rank, other))
            self.probability = learner.probabilities[1]
        else:
            return False
        rank = max(rank, other)
        self.at_risk = rank >= memory[_LISTED_FROM]
        self._note_peak(state, min(_BINS - 1, rank >> 3))
        self.hide_drivers()
        self.possible = possible
        return True

    def score_distance(self, distance: int) -> int:
        """The first-week score, given as the learner gives a model's. Five deviations are an even chance."""
        learner = self._node.learner
        learner.logits[0] = ZERO
        learner.logits[1] = ZERO + 32 * (distance - 5 * SIGMA)
        return softmax(learner.logits, 2, -1, learner.probabilities)

    def of_window(self, levels: bytearray) -> int:
        """The distance that training starts from. It reads only one window's standardised features, and makes
        no object."""
        signs, rows = self._signs, self._node.task.signs
        for i in range(self.count):
            feature = rows[i * SIGN + FEATURE]
            signs[i] = ZERO - 192 + 3 * (levels[feature] & 127) if feature < NO_FEATURE else ZERO
        return self.distance(self._trained)

    def end_hour(self) -> None:
        if self.hour:
            self.review_herd(True)

    @seldom
    def review_herd(self, learns: bool) -> None:
        """Alert when the whole herd has moved much further than it usually does."""
        memory = self.memory
        reviews = memory[_REVIEWS] = min(memory[_REVIEWS] + learns, 28 * self.reviews_a_day)
        settled = reviews > 4 * self.reviews_a_day
        for row in range(0, self.count * SIGN, SIGN):
            change, swing = memory[row + HERD] - CENTRE, memory[row + _SWING]
            bar = max(memory[row + SCALE] >> 12, _LEAST_SCALE) + 4 * (swing >> 8)
            size = self.size(row, change)
            moved = settled and size > 0 and abs(change) > bar >> memory[row + _MOVED]
            if learns:
                usual = min(abs(change), bar >> 1) if settled else abs(change)
                memory[row + _SWING] = swing + ((usual << 8) - swing) // reviews
            if moved != memory[row + _MOVED]:
                memory[row + _MOVED] = moved
                kind, channel = alerts.HERD_MOVED + (not moved), self._node.task.signs[row + _CHANNEL]
                self._node.alerts.add(self._from_ms, bytes(16), kind, channel, (change < 0) << 7 | size)
                self.remember()

    @seldom
    def moved_channels(self) -> "list[int]":
        rows = range(0, self.count * SIGN, SIGN)
        return [self._node.task.signs[row + _CHANNEL] for row in rows if self.memory[row + _MOVED]]

    @seldom
    def remember(self) -> None:
        self._storage.write("list", self.memory)

    def distance(self, conditions: int) -> int:
        """The largest distance among these conditions. The part past four standard deviations counts half."""
        terms = self._node.task.terms
        most = root(weigh_signs(self._signs, terms, len(terms), conditions, 0) >> 3)
        return most if most < 4 * SIGMA else (most >> 1) + 2 * SIGMA

    def _note_peak(self, state: ptr16, level: int) -> None:
        memory, day = self.memory, self.memory[_DAY] % 255 + 1
        if state[RISK] >> 8 == day:
            before = state[RISK] & (_BINS - 1)
            if level <= before:
                return
            memory[self._today + before] = max(0, memory[self._today + before] - 256)
        memory[self._today + level] += 256
        state[RISK] = day << 8 | level

    @seldom
    def _end_day(self) -> None:
        """The threshold is what `task.listed` in 10,000 of the last month's daily peaks have passed."""
        memory, past = self.memory, self._today + _BINS
        model, latest = self._node.model.live_version >> 2, sum(memory[self._today : past])
        for i in range(past, past + _BINS):  # a new model's scores may lie elsewhere, so old ones fade fast
            kept = memory[i] * 31 >> 5 if model == memory[_MODEL] else memory[i] >> 2
            memory[i], memory[i - _BINS] = kept + memory[i - _BINS], 0
        total, level = sum(memory[past:]), _BINS - 1
        if left := total // 100 * self._node.task.listed // 100:
            # Keep to the first threshold until there are enough past peaks to list at least one animal.
            least = _LEAST_THRESHOLD if left >= 256 else _FIRST_THRESHOLD
            while level and memory[past + level] < left:
                left -= memory[past + level]
                level -= 1
            found = max(least, 8 * level + 8 - 8 * left // (memory[past + level] + 1))
            # The first day may have been a few hours only, so it moves the threshold half way.
            memory[_LISTED_FROM] = found + memory[_LISTED_FROM] >> 1 if total == latest else found
        memory[_DAY], memory[_MODEL] = self.hour // 24, model
        self.remember()

    @seldom
    def _explain(self, possible: int) -> int:
        """From the top: the condition (3 bits), the leading sign (5), whether it is down (1), its size (7),
        two spare bits, whether the next sign is down (1), and that sign (5)."""
        task, terms = self._node.task, self._node.task.terms
        best = weigh_signs(self._signs, terms, len(terms), possible, _NOTABLE) & 7
        reason, named = best << 21 | NO_SIGN << 16 | NO_SIGN, -1
        for place in (0, 1):
            most, found = 0, 0
            for at in range(0, len(terms), 3):
                term = terms[at + 1]
                sign = (self._signs[term >> 1] - ZERO) * (1 - 2 * (term & 1))
                is_new = terms[at] == best and task.signs[(term >> 1) * SIGN + _MEASURE] != named
                if is_new and sign > _NOTABLE and sign * sign * terms[at + 2] > most:
                    most, found = sign * sign * terms[at + 2], term
            if most:
                i, down = found >> 1, found & 1
                change, named = self.changes[i] or 0, task.signs[i * SIGN + _MEASURE]
                size = self.size(i * SIGN, change) if (change < 0) == down else 0
                reason ^= down << 5 | i ^ NO_SIGN if place else (i ^ NO_SIGN) << 16 | down << 15 | size << 8
                self.drivers[place] = task.signs[i * SIGN + FEATURE]
        return reason

    @seldom
    def size(self, row: int, change: int) -> int:
        """The size of her change, in the steps that a listing's reason uses."""
        return min(127, 4 * abs(change) // self._node.task.signs[row + STEP] + 1 >> 1)
