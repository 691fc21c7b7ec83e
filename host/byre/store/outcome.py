"""What a campaign of training leaves behind, as it is stored."""

import zlib
from typing import Any

from pydantic import BaseModel

NEWCOMER = ""  # named in a last phase, to say what a node gets that has yet to join


class Fit(BaseModel):
    """Of a model to one farm's windows. All three are estimates, under the privacy noise."""

    cases: float  # at-risk windows
    auc: float
    error: float  # the AUC's standard error


class Gain(BaseModel):
    """What a model's correction does to the log loss of held-out windows, under the privacy noise.

    A share of the correction lowers it by share * slope - share ** 2 * bend / 2.
    """

    units: float
    slope: float
    error: float  # the slope's standard error
    bend: float
    share: float = 1  # that was adopted


class Standing(BaseModel):
    cluster: int | None = None
    excluded: str | None = None  # the reason
    position: tuple[float, float] | None = None  # on a map of the farms
    units: float = 0  # a noisy count of those that it trained on
    fit: Fit | None = None
    gain: Gain | None = None


class Outcome(BaseModel):
    """What a campaign leaves behind."""

    waiting: str | None = None  # why no new model was made, or why it shows no scores
    nodes: dict[str, Standing] = {}
    gain: Gain | None = None  # of the current model, over all the nodes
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
