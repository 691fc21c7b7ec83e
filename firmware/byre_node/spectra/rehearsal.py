"""How `care.trial` starts a spectra node."""

from byre_node.spectra import running
from byre_node.spectra.task import UNKNOWN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def load(slot: str, folder: str) -> "Any":
    return running.load(slot, folder)


def rehearse(node: "Any") -> None:
    """Take a blank spectrum. There is no model here to score it with."""
    raw = bytearray(4 * node.task.raw_points)
    node.take(b"rehearsal" + bytes(7), 1700000000000, raw, [UNKNOWN] * node.task.targets, False)


def run(node: "Any", settings: "dict[str, Any]") -> None:
    running.run_for_ever(node, settings)
