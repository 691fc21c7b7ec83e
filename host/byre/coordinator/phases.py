"""What a strategy and the round engine say to each other.

A campaign is one run of training. A strategy writes it as a generator, which yields a phase and is sent the
replies. Given the same replies it must yield the same phases: that is how a campaign resumes after a crash.
"""

from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from byre.store.outcome import NEWCOMER as NEWCOMER
from byre.store.outcome import Fit as Fit
from byre.store.outcome import Outcome as Outcome
from byre.store.outcome import Standing as Standing

Vector = NDArray[np.float64]
CONSENSUS = -1  # the model of nodes that are in no cluster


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


Result = TypeVar("Result")
Steps = Generator[Phase, dict[str, Reply], Result]
