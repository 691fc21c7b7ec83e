"""FedRS's aggregation: a model for each cluster of similar farms, with outliers set aside.

The graph is built on private summaries, or as in the paper on the cosines of updates. A farm that is set
aside gets the consensus, and is judged afresh each time.
"""

from typing import Any

import numpy as np

from byre.coordinator.phases import Outcome, Reply, Standing, Vector
from byre.strategies import fedavg
from byre.windowed import Compiled
from byre.windowed.learning import grouping, statistics
from byre.windowed.learning.summary import Summaries

_LEAST_RADIUS = 0.25  # scales: farms nearer than this are alike, however tight the others are
_PAPER_RADIUS = 0.15  # cosine distance
_REGROUP_ROUNDS = 5
CONTRADICTS = "its recorded outcomes run against the other farms'; check its records"


class Strategy(fedavg.Strategy):
    def __init__(self, compiled: Compiled, plan: dict[str, Any], previous: Outcome | None) -> None:
        super().__init__(compiled, plan, previous)
        self._updates: dict[str, Vector] = {}
        self._count_clusters()

    def group(self, summaries: Summaries) -> None:
        if self.settings.graph == "updates":  # until there are some, farms stay where they were
            clusters = [
                standing.cluster for standing in self.standings.values() if standing.cluster is not None
            ]
            for node in summaries.nodes:
                if node not in self.standings or self.standings[node].excluded:
                    self.standings[node] = Standing(cluster=min(clusters, default=0))
            self.memory.next_cluster = max(self.memory.next_cluster, 1)
            return
        contrary = grouping.contradicts(summaries)
        healthy, errors, _ = summaries.levels(~contrary)
        # A small farm's summary is noisy, so it is moved towards the others in proportion to that noise.
        # Otherwise noise alone could make it an outlier.
        points = grouping.forgive(grouping.signatures(healthy, summaries.has), errors)
        found = grouping.group(points, _LEAST_RADIUS, self.settings.gat, self.rng)
        titles = [self.compiled.features[i].title for i in statistics.summarised_features(self.compiled)]
        reasons = {}
        for i in np.flatnonzero(found.labels == grouping.OUTLIER):
            odd = titles[int(np.argmax(np.abs(points[i] - np.median(points, axis=0))))]
            reasons[i] = f"its healthy readings are like no group's, most of all in {odd}; check its sensors"
        reasons |= dict.fromkeys(np.flatnonzero(contrary), CONTRADICTS)
        self._settle(summaries.nodes, found, reasons)

    def regroup(self, round_: int, replies: dict[str, Reply]) -> None:
        if self.settings.graph != "updates":
            return
        for node, reply in replies.items():  # their sum has less noise than any one
            self._updates[node] = self._updates.get(node, 0) + reply.sums
        if round_ % _REGROUP_ROUNDS == _REGROUP_ROUNDS - 1 and self._updates:
            points = grouping.sketch(np.array(list(self._updates.values())))
            found = grouping.group(points, np.sqrt(2 * _PAPER_RADIUS), self.settings.gat, self.rng)
            outliers = np.flatnonzero(found.labels == grouping.OUTLIER)
            self._settle(
                list(self._updates), found, dict.fromkeys(outliers, "its updates are like no group's")
            )

    def trains(self, node: str) -> bool:
        return self.settings.graph == "updates" or super().trains(node)

    def _settle(self, nodes: list[str], found: grouping.Grouping, reasons: dict[Any, str]) -> None:
        if not self.settings.set_aside or len(reasons) * 2 >= len(nodes):
            reasons = {}  # too many farms look odd for any of them to be set aside
        members = {
            node: int(label)
            for i, (node, label) in enumerate(zip(nodes, found.labels, strict=True))
            if i not in reasons and label != grouping.OUTLIER
        }
        before = {node: old.cluster for node, old in self.standings.items() if old.cluster is not None}
        members = grouping.keep_identities(members, before, self.memory.next_cluster)
        self.memory.next_cluster = max([self.memory.next_cluster, *(key + 1 for key in members.values())])
        for i, node in enumerate(nodes):
            self.standings[node] = Standing(
                cluster=members.get(node),
                excluded=reasons.get(i),
                position=tuple(found.positions[i]),
                units=self.standings.get(node, Standing()).units,
            )
        self._count_clusters()

    def _count_clusters(self) -> None:
        self.several_clusters = len({standing.cluster for standing in self.standings.values()} - {None}) > 1
