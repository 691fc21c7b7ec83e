"""The task as the host compiled it: plain numbers and packed tables. Each kind of node adds its own."""

from array import array
from binascii import a2b_base64

from byre_node.compat import const, seldom

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FORMAT = const(1)


class Task:
    id: int  # changes with the features or the model's structure
    layout: int  # changes with what history and herd state mean
    channels: str  # names, one a line: each animal's, then the barn's
    ranges: "array[float]"  # each channel's plausible low and high
    period_ms: int  # between readings
    baseline_cost: int
    block_units: int
    late_minutes = 0  # how long history waits for its labels
    block_minutes = 0  # the longest that a block spans, if labels come late
    max_blocks: int
    unit_words: int  # the size of one item of history

    @seldom
    def __init__(self, compiled: "dict[str, Any]") -> None:
        if compiled["format"] != FORMAT:
            raise ValueError("task format %s needs other firmware" % compiled["format"])
        for name, table in compiled.pop("tables").items():
            setattr(self, name, array(table[0], a2b_base64(table[1:])))
        for name, value in compiled.items():
            setattr(self, name, value)
