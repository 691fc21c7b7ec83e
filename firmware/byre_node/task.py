"""The task as the host compiled it: plain numbers and packed tables.

`byre.windowed.task.compiler` writes it.
"""

from array import array
from binascii import a2b_base64

from byre_node.compat import const, ptr8, ptr16, ptr32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FORMAT = const(1)

# Where labels come from.
COLUMN = const(0)
OUTCOMES = const(1)
BREACHES = const(2)


class Task:
    id: int  # changes with the features or the model's structure
    layout: int  # changes with what history and herd state mean
    learner: str

    channels: str  # names, one a line: each animal's, then the barn's
    ranges: "array[float]"  # each channel's plausible low and high
    animal_channels: int
    barn_channels: int
    animal_rules: ptr16  # see kernels.readings
    barn_rules: ptr16
    animal_words: int
    barn_words: int
    max_subjects: int

    period_ms: int
    period_minutes: int
    size: int  # slots in a window, and in a training unit
    max_step: int  # a longer step is a gap
    min_readings: int
    recent: int
    baseline_slots: int
    baseline_cost: int

    features: int
    inputs: ptr16  # see sensing.features
    wanted: ptr8
    bins: ptr8
    cosine: ptr16
    burst_samples: int
    burst_rate_hz: int
    burst_bins: ptr8
    burst_cosine: ptr16
    derived: ptr16  # see sensing.burst

    labels: int
    label_channel: int
    classes: int
    spans: ptr32  # see kernels.outcomes
    late_minutes: int
    horizon: int
    waiting_at: int  # where an animal's state holds the unit that awaits its horizon
    unit_windows: int
    keep_every: int  # one unit in this many is kept at most
    thinning: int  # and each animal in the herd adds this many 1024ths to that number
    block_units: int
    max_blocks: int

    parameters: int
    scaling: int  # its length
    sums: int  # the most that any release has
    wide_sums: int  # and any but a gradient
    modalities: ptr8  # of each feature
    shape: ptr16  # see kernels.trees
    tests: ptr8
    cuts: ptr32
    hidden: int

    sustain: int
    calm: int

    lister = ""  # the module of `windowed.listing` that makes the day's list, if there is one
    listed: int  # animals in 10,000, on an ordinary day
    averages: int
    stage_at: int  # the section that holds days in milk, or 0
    signs: ptr16  # see listing.lister
    terms: ptr8
    conditions: ptr16  # for each: whether training corrects it, and its first and last days in milk

    def __init__(self, compiled: "dict[str, Any]") -> None:
        if compiled["format"] != FORMAT:
            raise ValueError("task format %s needs other firmware" % compiled["format"])
        for name, table in compiled.pop("tables").items():
            setattr(self, name, array(table[0], a2b_base64(table[1:])))
        for name, value in compiled.items():
            setattr(self, name, value)
        self.unit_words = 4 + self.unit_windows * (1 + self.features)
