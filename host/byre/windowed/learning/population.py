"""What the summaries mean for training: each farm's scaling and weight, and the classes' balance."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from byre.coordinator.phases import Vector
from byre.windowed import Compiled
from byre.windowed.learning.memory import Memory
from byre.windowed.learning.optimiser import Population
from byre.windowed.learning.scaling import Head, Scaling
from byre.windowed.learning.statistics import Evidence, summarised_features
from byre.windowed.learning.summary import Summaries

_MOST_IMBALANCE = 4  # a commoner class is weighted down to this many times the rarer, and calibrated back
_RECORD_COVERAGE = 0.1  # assumed, for the preconditioner
_BASELINE_FADE = 0.9
_UNRECORDED = 0.1
_MOVED = 0.5  # scales
_DISTANCE_WEIGHT = 0.8  # logits for each standard deviation of the first-week distance, until calibration
_DISTANCES = (1, 2.5)  # those usual of a healthy animal and of a case


@dataclass(frozen=True)
class Fleet:
    pooled: Scaling
    trained_scale: Vector
    offsets: dict[str, Vector]  # each farm's healthy level, in pooled scales
    offset_units: dict[str, float]
    counts: dict[str, Vector]  # by node and class
    units: dict[str, float]  # by node, as weighted for training
    teachers: list[str]  # the nodes that surely have labels
    kept_units: float
    evidence: Evidence
    class_weights: list[int]  # in 255ths
    population: Population
    head: Head  # in training, with the logits that the weighted classes have before any evidence

    @classmethod
    def measure(
        cls,
        compiled: Compiled,
        summaries: Summaries,
        kept: NDArray[np.bool_],
        pooled: Scaling,
        memory: Memory,
        silent: Collection[str] = (),
    ) -> "Fleet":
        """`silent` are the nodes of farms that keep no records."""
        features, size = summarised_features(compiled), len(compiled.features)
        teaching = summaries.units > 2 * summaries.count_error * np.sqrt(compiled.task.classes)
        teaching &= [node not in silent for node in summaries.nodes]
        if compiled.task.target.source == "outcomes" and (kept & teaching).any():
            # A farm with far fewer cases than the others' rate predicts is not recording them.
            cases, rate = summaries.counts[:, 1], summaries.counts[kept & teaching].sum(axis=0)
            teaching &= (
                cases + 2 * summaries.count_error >= _UNRECORDED * summaries.units * rate[1] / rate.sum()
            )
        teaching |= not (kept & teaching).any()
        used = kept & teaching
        evidence = Evidence(summaries.counts[used].sum(axis=0), summaries.count_error * np.sqrt(used.sum()))
        totals = np.maximum(evidence.counts, max(1, evidence.error))
        weights = np.ones(len(totals))
        if len(totals) == 2:
            weights = np.minimum(1, _MOST_IMBALANCE * totals[::-1] / totals)
        class_weights = np.rint(255 * weights).clip(1, 255)
        units = np.maximum(summaries.counts @ class_weights / 255, 1)

        own = [compiled.task.model.centre == "farm" and compiled.features[i].is_level for i in features]
        healthy, errors, behind = summaries.levels(kept)
        healthy = healthy * own
        # A farm's level from earlier campaigns counts too, unless a sensor has plainly been changed since.
        blank = [0.0] * size
        levels = np.array([memory.offsets.get(node, blank) for node in summaries.nodes])
        earlier = np.array([memory.offset_units.get(node, 0) for node in summaries.nodes])
        gaps = healthy - levels[:, features]
        total = behind + _BASELINE_FADE * earlier * (np.abs(gaps).max(axis=1) <= _MOVED + 3 * errors)
        levels[:, features] += (behind / total)[:, None] * gaps * summaries.has
        offsets = {node: np.array(offset) for node, offset in memory.offsets.items()}
        offsets |= zip(summaries.nodes, levels, strict=True)
        offset_units = memory.offset_units | dict(zip(summaries.nodes, (total * kept).tolist(), strict=True))

        # Subtracting each farm's own level narrows a feature's spread.
        within = np.ones(size)
        between = np.ma.var(np.ma.array(healthy, mask=~summaries.has)[kept], axis=0).filled(0)
        within[features] = np.sqrt(np.maximum(1 - between, 0.25))
        trained_scale = np.array(memory.trained_scale) if memory.trained_scale else pooled.scale * within

        means, coverage = np.zeros((len(totals), size)), np.full(size, _RECORD_COVERAGE)
        means[:, features] = summaries.pooled_means(used, healthy)
        coverage[features] = np.average(summaries.coverage[kept], axis=0, weights=units[kept])
        prior = totals * class_weights / (totals @ class_weights)
        logs = np.log(prior)
        head = replace(Head.blank(compiled), bias=logs[1:] - logs[0] if len(logs) == 2 else logs)
        if memory.corrects:
            head = replace(
                head, bias=head.bias - _DISTANCE_WEIGHT * (prior @ _DISTANCES), weight=_DISTANCE_WEIGHT
            )
        return cls(
            pooled,
            trained_scale,
            offsets,
            offset_units,
            dict(zip(summaries.nodes, summaries.counts, strict=True)),
            dict(zip(summaries.nodes, units.tolist(), strict=True)),
            [node for node, teaches in zip(summaries.nodes, teaching, strict=True) if teaches],
            float(units[used].sum()),
            evidence,
            class_weights.astype(int).tolist(),
            Population(prior, means * pooled.scale / trained_scale, coverage),
            head,
        )

    def scalings(self, nodes: Collection[str], head: Head) -> dict[str, bytes]:
        """As each node holds it. One that has given no summary gets the fleet's centre."""
        blank = np.zeros(len(self.trained_scale))
        offsets = np.array([self.offsets.get(node, blank) for node in nodes]).reshape(-1, len(blank))
        rest = Scaling(blank, self.trained_scale).pack(head)[2 * len(blank) :]  # all but the centres
        centres = (
            Scaling(self.pooled.centre + self.pooled.scale * offsets, self.trained_scale).rounded().centre
        )
        return {node: row.tobytes() + rest for node, row in zip(nodes, centres.astype("<u2"), strict=True)}

    @property
    def true_offset(self) -> Vector:
        """What undoes the class weights."""
        if len(self.class_weights) > 2:
            return np.zeros(len(self.class_weights))
        return np.log([self.class_weights[0] / self.class_weights[1]])

    def class_counts(self, nodes: Iterable[str]) -> Vector:
        return np.sum([self.counts[node] for node in nodes], axis=0)

    def remember(self, memory: Memory) -> None:
        memory.centre, memory.scale = self.pooled.centre.tolist(), self.pooled.scale.tolist()
        memory.trained_scale = self.trained_scale.tolist()
        memory.offsets = {node: offset.tolist() for node, offset in self.offsets.items()}
        memory.offset_units = self.offset_units
