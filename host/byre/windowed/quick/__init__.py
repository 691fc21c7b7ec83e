"""The firmware's own path for one reading, made quick for a PC that has millions of them.

On a board the firmware is small because it is general: it looks everything up in the task's tables, and goes
from object to object. A PC has room to spare, so `flattening` rewrites that source as one long function for
one task. There is still one implementation, and the results are the same to the bit.
"""

import ast
import math
from array import array
from collections.abc import Callable
from typing import Any

from byre.windowed.quick import syntax, viper
from byre.windowed.quick.flattening import Flattened
from byre_node.kernels import numbers, readings, signs, trees, window
from byre_node.windowed import replay
from byre_node.windowed.learners.trees import Learner
from byre_node.windowed.listing.lister import FEATURE, SIGN, Lister
from byre_node.windowed.scorer import Scorer
from byre_node.windowed.sensing.features import INPUT, Features
from byre_node.windowed.sensing.herd import Herd, time_of
from byre_node.windowed.sensing.pipeline import Pipeline
from byre_node.windowed.sensing.units import Units

WORTH_ROWS = 20_000  # fewer readings take less time than flattening does
_FEATURES = slice(3, 5)  # of a row of a task's inputs: its first feature, and one past its last

# What runs for most readings. Any other function is called as usual. No loop in these may have a `break` or
# a `return`, and once a node is built, only an object's own methods may replace an array or object in it.
_INLINED: dict[Any, str] = {
    Pipeline: "take extract _steps _elapsed_ms _enter _check",
    Herd: "state",
    Units: "leave",
    Features: "extract _elaborate",
    Scorer: "take _assess settle score hide_drivers publish _as_shown _follow",
    Lister: "take settle _follow_herd learn_scale of_window judge _rank _distance _note_peak",
    Learner: "score walk learn",
    replay.Reader: "take_block _expect",
    replay.Replay: "_expect _write",
    readings: "advance store check",
    window: "gather pick",
    trees: "standardise walk combine softmax residuals scatter",
    signs: "weigh_signs",
    numbers: "root",
}
# Read now, as an upgrade may replace the files under a gateway that is running.
_SOURCES = {
    function: syntax.source_of(function)
    for function in (
        time_of,
        *(getattr(owner, name) for owner in _INLINED for name in _INLINED[owner].split()),
    )
}


def flattened(method: Any, task: Any) -> Flattened:
    """For CPython, whose own square root is quicker than the kernel's."""
    return Flattened(
        method, task, {each: text for each, text in _SOURCES.items() if each is not numbers.root}
    )


def quickened(method: Any, task: Any) -> Callable[..., Any]:
    """A function that does what this bound method does, on the same objects."""
    flat = flattened(method, task)
    names = {name: math.isqrt if held is numbers.root else held for name, held in flat.objects.items()}
    exec(compile(ast.unparse(flat.function), "<flattened firmware>", "exec"), names)
    return names[flat.function.name]


def quick_take(node: Any) -> Callable[..., Any]:
    """For `node.pipeline.take`. Until there is a model, a list reads only its signs, so it skips the rest."""
    task, model, take = node.task, node.model, node.pipeline.take
    whole = quickened(take, task)
    if model.ready or type(node.scorer) is not Lister:
        return whole
    inputs, needed = task.inputs, task.signs[FEATURE::SIGN]
    rows = [inputs[at : at + INPUT] for at in range(0, len(inputs), INPUT)]
    task.inputs = sum(
        (row for row in rows if any(each in range(*row[_FEATURES]) for each in needed)), array("H")
    )
    try:
        lean = quickened(take, task)
    finally:
        task.inputs = inputs
    return lambda *reading: (whole if model.ready else lean)(*reading)


def module_text(method: Any, task: Any, as_viper: bool, name: str, owner: str) -> str:
    """Source that defines `name` for another process, where the expression `owner` is the method's object."""
    flat = Flattened(method, task, _SOURCES, name)
    function = viper.typed(flat) if as_viper else flat.function
    fixed = (f"{variable} = {path}" for variable, path in flat.paths.items())
    return "\n".join([f"owner = {owner}", *fixed, ast.unparse(function), ""])
