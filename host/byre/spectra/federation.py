"""One fit's members, and the totals that can be asked of them. No method gives one masked node's sum."""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byre.coordinator.phases import NEWCOMER, Ask, Phase, Release, Reply, Steps, Vector
from byre.spectra.compiler import CompiledSpectra
from byre.spectra.rows import Row, draft
from byre_node.spectra import sums, trainer
from byre_node.spectra.kernels import TOP_LEVEL
from byre_node.spectra.masking import KEY_BYTES, LEAST_MEMBERS, MOST_NEIGHBOURS
from byre_node.spectra.rows import UNIT
from byre_node.spectra.task import NONE

Lanes = NDArray[np.int64]
_PHASES_A_ROUND = 200


class Abandoned(Exception):
    """The fit can't go on. Its text is what a new one waits for."""


@dataclass(frozen=True)
class Total:
    """Of a row's value t, over the samples that it covers."""

    count: int
    sum: int
    squares: int
    lanes: Lanes  # of t * levels, modulo 2 ** 60

    def about(self, centre: Vector) -> Vector:
        """The sum of t * (levels - centre), which fits a lane though its two terms may not."""
        whole = np.rint(centre)
        return signed(self.lanes - whole.astype(np.int64) * self.sum) - (centre - whole) * self.sum


def signed(lanes: Lanes) -> Lanes:
    return lanes << 4 >> 4


class Federation:
    def __init__(self, compiled: CompiledSpectra) -> None:
        self.compiled, self.masked = compiled, compiled.task.privacy.masking
        self.members: list[str] = []
        self.stamps: dict[str, int] = {}  # each moves when its member's samples change
        self.new: dict[str, bytes] = {}  # each member's count, in each fold, of samples that no sum has held
        self.spent = 0
        self.notes: dict[str, Any] = {}  # of the latest phase
        self._phases = 0

    def next_round(self) -> None:
        self._phases = 0

    def join(self, nodes: list[str]) -> Steps[None]:
        """Those that answer are the members, to the end of the fit."""
        release = Release(trainer.JOIN, 1, 0)
        replies = yield from self.ask("join", dict.fromkeys(nodes, release), need=self.compiled.budget or 0)
        folds, end = self.compiled.task.model.folds, KEY_BYTES + 4
        # The first release's nodes send no counts. Their masks are made differently, and would not cancel.
        sizes = (end + folds,) if self.masked else (end, end + folds)
        offers = {node: reply.body for node, reply in replies.items() if len(reply.body) in sizes}
        self.members = sorted(offers)
        self.stamps = {node: int.from_bytes(offer[KEY_BYTES:end], "little") for node, offer in offers.items()}
        self.new = {node: offer[end:] for node, offer in offers.items()}
        if len(offers) < (least := LEAST_MEMBERS if self.masked else 1):
            raise Abandoned(
                f"{least} or more nodes that each have {folds} spectra with every laboratory value, "
                f"and has {len(offers)}"
            )
        if self.masked:
            keys = [offers[node][:KEY_BYTES] for node in self.members]
            lists = {
                node: Release(trainer.MEMBERS, 1, 0, b"".join(keys[other] for other in _ring(i, len(keys))))
                for i, node in enumerate(self.members)
            }
            self._insist((yield from self.ask("members", lists, quorum=1)))

    def ask(
        self, label: str, releases: dict[str, Release], content: bytes = b"", **options: Any
    ) -> Steps[dict[str, Reply]]:
        """One phase. `options` are the phase's."""
        asks = {node: Ask(0, b"", release) for node, release in releases.items()}
        phase = Phase(label, asks, {0: draft(content) if content else b""}, not self._phases, **options)
        self._phases = (self._phases + 1) % _PHASES_A_ROUND
        if len(releases) >= len(self.members):
            self.spent += max((release.cost for release in releases.values()), default=0)
        self.notes = phase.notes
        phase.notes["spent"] = self.spent
        return (yield phase)

    def total(self, label: str, release: Release, lanes: int, content: bytes = b"") -> Steps[Lanes]:
        """Every member is waited for: totals with and without one would give that one away."""
        replies = yield from self.ask(label, dict.fromkeys(self.members, release), content, quorum=1)
        self._insist({node: reply for node, reply in replies.items() if len(reply.body) == 8 * lanes})
        words = np.array([np.frombuffer(reply.body, "<u4") for reply in replies.values()], dtype=np.int64)
        return signed((words[:, 0::2] + (words[:, 1::2] << 30)).sum(axis=0))

    def rows(self, label: str, rows: list[Row]) -> Steps[list[Total]]:
        totals = []
        for batch in self._batches(rows):
            sizes = [self._lanes(row) for row in batch]
            content = b"".join(row.pack() for row in batch)
            lanes = yield from self.total(label, Release(trainer.ROWS, 1, 0), sum(sizes), content)
            for part in np.split(lanes, np.cumsum(sizes)[:-1]):
                totals.append(Total(int(part[0]), int(part[1]), int(part[2]), part[sums.SCALARS :]))
        return totals

    def project(self, rows: list[Row]) -> Steps[None]:
        """Have each member keep its samples' values, for `gram`. A row should have a deviation near one."""
        release = Release(trainer.PROJECT, 1, 0, bytes([len(rows)]))
        yield from self.total("project", release, 0, b"".join(row.pack(UNIT) for row in rows))

    def gram(
        self, inputs: int, first: int, labels: int, fold: int = NONE, radius: float = 0, cost: int = 1
    ) -> Steps[Vector]:
        """The sums of products of the first `inputs` projections, a constant 1, and `labels` from `first`."""
        arguments = struct.pack(trainer.GRAM_FORMAT, inputs, first, labels, fold, round(radius * UNIT))
        lower = np.tril_indices(width := inputs + 1 + labels)
        lanes = yield from self.total("gram", Release(trainer.GRAM, cost, 0, arguments), len(lower[0]))
        gram = np.zeros((width, width))
        gram[lower] = gram.T[lower] = lanes / (sums.CLIPPED / radius if radius else UNIT) ** 2
        return gram

    def adopt(self, nodes: list[str], model: bytes) -> Steps[None]:
        asks = dict.fromkeys([*nodes, NEWCOMER], Ask(0, b"", None))
        yield Phase("adopt", asks, {0: model}, new_round=False, notes={"spent": self.spent})

    def _insist(self, replies: dict[str, Reply]) -> None:
        if lacking := [node for node in self.members if node not in replies]:
            raise Abandoned(f"a new fit, as {lacking[0]} gave no usable answer in this one")

    def _lanes(self, row: Row) -> int:
        return sums.SCALARS + self.compiled.points * (row.mode != sums.HELD_OUT)

    def _batches(self, rows: list[Row]) -> Iterator[list[Row]]:
        """As many rows as a reply has lanes for."""
        batch: list[Row] = []
        for row in rows:
            if sum(map(self._lanes, [*batch, row])) > self.compiled.form["lanes"] or len(batch) == 16:
                yield batch
                batch = []
            batch.append(row)
        if batch:
            yield batch


@dataclass(frozen=True)
class Space:
    """The samples of one target, less one fold, centred and perhaps scaled. Nodes need know neither."""

    count: int
    centre: Vector
    scales: Vector  # what each point is multiplied by
    deviations: Vector  # of each point, over all the samples
    target: int = NONE
    fold: int = NONE

    def row(self, vector: Vector) -> Row:
        """The score along a vector of this space."""
        return Row(vector * self.scales, self.centre, target=self.target, fold=self.fold)

    def question(self, vector: Vector) -> Row:
        """A row whose total gives the covariance times a unit vector."""
        return replace(self.row(vector * self._gain), planes=2)

    def product(self, total: Total) -> Vector:
        return total.about(self.centre) * self.scales / (self._gain * self.count)

    @property
    def _gain(self) -> float:
        """As fine as can be, with no score and no lane out of range."""
        root = math.sqrt(self.count)
        most = min(sums.MOST_SCORE / 2 / root, 2.0**57 / self.count / max(1, self.deviations.max()))
        gain = most / max(1, float(np.linalg.norm(self.deviations * self.scales)))
        return min(gain, 2**20 / self.scales.max())


def measure_space(fleet: Federation, scale: bool) -> Steps[Space]:
    """The space of all the samples."""
    ones, squares = yield from fleet.rows("moments", [Row(offset=1), Row(mode=sums.SQUARES)])
    centre = ones.about(np.full(fleet.compiled.points, TOP_LEVEL / 2)) / ones.count + TOP_LEVEL / 2
    whole = np.rint(centre).astype(np.int64)
    about_whole = signed(squares.lanes - 2 * whole * ones.lanes + whole * whole * ones.count)
    deviations = np.sqrt((about_whole / ones.count - (centre - whole) ** 2).clip(0))
    varies = deviations > 0.5
    if not varies.any():
        raise Abandoned("spectra that differ from one another")
    scales = np.where(varies, deviations.max() / deviations.clip(0.5) if scale else 1.0, 0.0)
    return Space(ones.count, centre, scales, deviations)


def _ring(place: int, count: int) -> list[int]:
    """Each member masks with those nearest on a ring, so a node's work does not grow with the fleet."""
    reach = MOST_NEIGHBOURS // 2
    return sorted({(place + step) % count for step in range(-reach, reach + 1)} - {place})
