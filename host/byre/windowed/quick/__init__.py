"""The firmware's own path for one reading, made quick for a PC that has millions of them.

On a board the firmware is small because it is general: it looks everything up in the task's tables, and goes
from object to object. A PC has room to spare, so `flattening` rewrites that source as one long function for
one task, which viper or `native` then turns into machine code. There is still one implementation, and the
results are the same to the bit.
"""

import ast
from collections.abc import Callable
from typing import Any

from byre.windowed.quick import syntax, viper
from byre.windowed.quick.flattening import Flattened
from byre_node.kernels import numbers, readings, signs, trees, window
from byre_node.windowed import replay
from byre_node.windowed.learners.trees import Learner
from byre_node.windowed.listing.lister import Lister
from byre_node.windowed.scorer import Scorer
from byre_node.windowed.sensing.features import Features
from byre_node.windowed.sensing.herd import Herd, time_of
from byre_node.windowed.sensing.pipeline import Pipeline
from byre_node.windowed.sensing.units import Units

WORTH_ROWS = 20_000  # fewer readings take less time than flattening does

# What runs for most readings. Any other function is called as usual. No loop in these may have a `break` or
# a `return`, and once a node is built, only an object's own methods may replace an array or object in it.
_INLINED: dict[Any, str] = {
    Pipeline: "take extract _steps _elapsed_ms _enter _check",
    Herd: "find state",
    Units: "leave",
    Features: "extract _elaborate",
    Scorer: "take _assess settle score hide_drivers publish _as_shown _follow",
    Lister: "take settle _follow_herd learn_scale of_window judge _rank score_distance distance _note_peak",
    Learner: "score walk learn",
    replay.Reader: "take_block _expect",
    replay.Replay: "_expect _write",
    readings: "advance store check",
    window: "gather pick",
    trees: "standardise walk combine softmax residuals scatter",
    signs: "weigh_signs",
    numbers: "root",
}
# Numbers that follow from the task alone, and so can be worked with beforehand.
_SETTLED: dict[type, str] = {
    Lister: "count hours_listed most_samples _trained _today",
    Learner: "_features _classes _attends",
    replay.Reader: "_words",
    replay.Replay: "_compares _width",
}
# Read now, as an upgrade may replace the files under a gateway that is running.
_SOURCES = {
    function: syntax.source_of(function)
    for function in (
        time_of,
        *(getattr(owner, name) for owner in _INLINED for name in _INLINED[owner].split()),
    )
}


def flattened(method: Any, task: Any, name: str = "flat") -> Flattened:
    return Flattened(method, task, _SOURCES, _SETTLED, name)


def quickened(method: Any, task: Any) -> Callable[..., Any]:
    """Machine code that does what this bound method does, on the same objects. A truth may come back as 1."""
    from byre.windowed.quick import native  # LLVM takes memory, and few commands need it

    return native.compiled(flattened(method, task))


def module_text(method: Any, task: Any, as_viper: bool, name: str, owner: str) -> str:
    """Source that defines `name` for another process, where the expression `owner` is the method's object."""
    flat = flattened(method, task, name)
    function = viper.typed(flat)[0] if as_viper else flat.function
    fixed = (f"{variable} = {path}" for variable, path in flat.paths.items())
    # MicroPython searches all of a module's globals before it tries the built-in names.
    return "\n".join(["nothing = None", "len = len", f"owner = {owner}", *fixed, ast.unparse(function), ""])
