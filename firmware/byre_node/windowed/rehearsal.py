"""An update must show that it scores, though there may be no reading or model for weeks."""

from array import array

from byre_node.kernels.readings import MISSING, TOP
from byre_node.windowed.model import LIVE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from byre_node.windowed.node import Node


def score_a_made_up_animal(node: "Node") -> None:
    task, scored = node.task, False
    node.model.ready = True
    for turn in range(task.size + 1):
        values = array("H", [TOP // 2 + turn] * (task.animal_channels + task.barn_channels))
        values[task.label_channel] = MISSING
        scored = node.pipeline.take(b"rehearsal" + bytes(7), 1700000000000 + turn * task.period_ms, values)
    if task.lister == "daily":  # which scores only when it saves
        node.scorer.save()
        node.model.use(LIVE)
        scored = node.scorer.score(node.pipeline.window)
    if not scored:
        raise RuntimeError("it did not score")
