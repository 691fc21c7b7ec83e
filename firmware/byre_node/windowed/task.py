"""A windowed task as the host compiled it. `byre.windowed.task.compiler` writes it."""

from byre_node import task
from byre_node.compat import const, ptr8, ptr16, ptr32, seldom

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Where labels come from.
COLUMN = const(0)
OUTCOMES = const(1)
BREACHES = const(2)

MAX_OUTCOMES = const(400)  # on a board


class Task(task.Task):
    learner: str

    animal_channels: int
    barn_channels: int
    animal_rules: ptr16  # see kernels.readings
    barn_rules: ptr16
    lapse_hours: (
        ptr16  # after which each channel's value is too old to count, or 0; then the same of an animal
    )
    animal_words: int
    barn_words: int
    max_subjects: int

    period_minutes: int
    size: int  # slots in a window, and in a training unit
    max_step: int  # a longer step is a gap
    min_readings: int
    recent: int
    baseline_slots: int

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
    most_outcomes = MAX_OUTCOMES
    horizon: int
    waiting_at: int  # where an animal's state holds the unit that awaits its horizon
    unit_windows: int
    keep_every: int  # one unit in this many is kept at most
    thinning: int  # and each animal in the herd adds this many 1024ths to that number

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

    @seldom
    def __init__(self, compiled: "dict[str, Any]") -> None:
        super().__init__(compiled)
        self.unit_words = 4 + self.unit_windows * (1 + self.features)
