"""The models. Each module has a `Learner(task, model)`; the task names the module."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    from byre_node.compat import ptr16, ptr32
    from byre_node.windowed.listing.lister import Lister

    class Learner(Protocol):
        levels: bytearray  # the last window's features, standardised
        logits: ptr32
        probabilities: ptr16
        start: Lister | None  # it gives the first-week distance of `levels`, which the model corrects
        scaling: ptr16  # the model's
        uncorrected: int  # the last score's logit without the trees

        def look(self, features: ptr16, at: int) -> int:
            """Set `levels`, and return a bit for each modality present."""

        def score(self, features: ptr16, at: int, turn: int = 0, distance: int = -1) -> int:
            """Set `probabilities`, and return the likeliest class, or -1 with nothing to go on.

            In training, `turn` is the unit's place in history. A `distance` stands in for `start`.
            """

        def learn(
            self, unit: ptr16, at: int, label: int, weight: int, turn: int, clip: int, sums: ptr16
        ) -> int:
            """As `score`, and then add the window's clipped descent direction to `sums`."""

        def norm_squared(self, clip: int) -> int:
            """The most that `learn` adds for one unit, whose windows share `clip`."""

        def explain(self, best: int, out: bytearray) -> None:
            """What drove the last score towards class `best`. See docs/reference/protocol.md."""
