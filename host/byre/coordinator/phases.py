"""What a strategy and the round engine say to each other.

A campaign is one run of training. A strategy writes it as a generator, which yields a phase and is sent the
replies. Given the same replies it must yield the same phases: that is how a campaign resumes after a crash.
"""

import zlib
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

Vector = NDArray[np.float64]
CONSENSUS = -1  # the model of nodes that are in no cluster
NEWCOMER = ""  # named in a last phase, to say what a node gets that has yet to join


@dataclass(frozen=True)
class Release:
    """A sum for a node to compute and send."""

    kind: int  # its place in `byre_node.windowed.training.releases.RELEASES`
    cost: int  # of each local step; 0 with privacy off
    length: int  # of its sparse sums, or 0 if the strategy decodes the reply's body itself
    arguments: bytes = b""


@dataclass(frozen=True)
class Ask:
    """What one node is to hold, and then to do: a release, or with None, to start scoring with it."""

    model: int
    scaling: bytes
    release: Release | None


@dataclass(frozen=True)
class Reply:
    sums: Vector
    errors: int
    body: bytes = b""


@dataclass
class Phase:
    label: str
    asks: dict[str, Ask]
    # Parameters as the strategy wants them, which nodes get as near to as the bytes allow; or exact bytes.
    models: Mapping[int, Vector | bytes]
    new_round: bool = True
    need: int | None = None  # if set, nodes choose anew the history that can still pay this much
    notes: dict[str, Any] = field(default_factory=dict)  # what the strategy learnt from the replies
    quorum: float | None = None  # in place of the task's. At 1, every node is waited for, however long.


class Fit(BaseModel):
    """Of a model to one farm's windows. All three are estimates, under the privacy noise."""

    cases: float  # at-risk windows
    auc: float
    error: float  # the AUC's standard error


class Standing(BaseModel):
    cluster: int | None = None
    excluded: str | None = None  # the reason
    position: tuple[float, float] | None = None  # on a map of the farms
    units: float = 0  # a noisy count of those that it trained on
    fit: Fit | None = None


class Outcome(BaseModel):
    """What a campaign leaves behind."""

    waiting: str | None = None  # why no new model was made, or why it shows no scores
    nodes: dict[str, Standing] = {}
    memory: dict[str, Any] = {}  # the strategy's own, for the next campaign
    # The engine fills these in from the last phase, in which nodes adopt their models.
    models: dict[int, list[int]] = {}
    holdings: dict[str, tuple[int, str]] = {}  # each node's model and its scaling in hex; "" is a newcomer

    def holding(self, node: str) -> tuple[int, bytes]:
        """The key of the model that the node should have, and its scaling."""
        key, scaling = self.holdings.get(node) or self.holdings[NEWCOMER]
        return key, bytes.fromhex(scaling)

    def vector(self, node: str) -> tuple[bytes, bytes]:
        """Those as the node holds them."""
        key, scaling = self.holding(node)
        return bytes(self.models[key]), scaling

    def version(self, node: str) -> int:
        parameters, scaling = self.vector(node)
        return zlib.crc32(parameters) ^ zlib.crc32(scaling)


Result = TypeVar("Result")
Steps = Generator[Phase, dict[str, Reply], Result]
