"""A spectra task as the host compiled it. `byre.spectra.compiler` writes it."""

from byre_node import task
from byre_node.compat import const, ptr16, ptr32, seldom, zeros
from byre_node.spectra.kernels import START

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LABELS_AT = const(4)  # a sample is `I` words: the history's four, a label for each target, and the levels
UNKNOWN = const(65535)  # a label that the laboratory has not given
TOP_VALUE = const(32767)  # of a label or a prediction, which spans its target's range
NONE = const(255)  # no target, or no fold


class Task(task.Task):
    """`channels` and `ranges` are the targets'."""

    raw_points: int  # as the spectrometer gives them
    kept: ptr16  # where each run of points that are not dropped starts and ends
    points: int  # how many those are, made even
    level_shift: int  # see kernels.to_levels
    level_offset: int
    logs: ptr32  # empty unless transmittance becomes absorbance
    targets: int
    limits: ptr16  # each target's lowest and highest
    limits_checksum: int
    folds: int
    lanes: int  # the most that a reply has
    waiting: int  # the most spectra that await the laboratory
    corrects = 0  # whether the node corrects the shared model from its own samples

    @seldom
    def __init__(self, compiled: "dict[str, Any]") -> None:
        super().__init__(compiled)
        self.unit_words = 2 * (START + self.points)  # the history counts in words of 16 bits

    def blank_sample(self) -> ptr32:
        return zeros("I", START + self.points)
