"""How `care.trial` starts a node of the windowed family. Another program has its own `rehearsal`."""

from array import array

from byre_node import start
from byre_node.kernels.readings import MISSING, TOP

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def load(slot: str, folder: str) -> "Any":
    return start.load(slot, True, folder)


def rehearse(node: "Any") -> None:
    """Score a made-up animal, as there may be no reading or model for weeks."""
    task, scored = node.task, False
    node.model.ready = True
    for turn in range(task.size + 1):
        values = array("H", [TOP // 2 + turn] * (task.animal_channels + task.barn_channels))
        values[task.label_channel] = MISSING
        scored = node.pipeline.take(b"rehearsal" + bytes(7), 1700000000000 + turn * task.period_ms, values)
    if task.lister == "daily":  # which scores only when it saves
        node.scorer.save()
        scored = node.scorer.score(node.pipeline.window)
    if not scored:
        raise RuntimeError("it did not score")


def run(node: "Any", settings: "dict[str, Any]") -> None:
    from byre_node.windowed.running import run_for_ever

    run_for_ever(node, settings)
