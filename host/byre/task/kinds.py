"""The kinds of model that a task's `model.kind` may name, and the family that each belongs to.

A family is a package that gives two things: the schema of its task file (a subclass of `BaseTask`), and a
function that compiles such a task to a subclass of `Compiled`, raising ValueError for a bad setting. Shared
code learns everything else by asking the compiled task. The table holds names, not classes, so that a family
is imported only when a task uses it.

For `byre fleet`, `score` and `bench`, `byre_emulation/FAMILY/family.py` has the family's other half.
"""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from byre.task.base import BaseTask, Compiled

_WINDOWED = "byre.windowed.task.schema:Task", "byre.windowed.task.compiler:compile_windowed"
_SPECTRA = "byre.spectra.schema:Task", "byre.spectra.compiler:compile_spectra"
_IMAGES = "byre.images.task:Task", "byre.images.task:compile_task"

DEFAULT_KIND = "trees"
KINDS = {
    "attention": _WINDOWED,  # the trees, with attention over their groups of sensors
    "cnn": _IMAGES,  # a convolutional network that names the class of an image
    "nnpls": _SPECTRA,  # a network whose hidden units start as PLS components
    "pls": _SPECTRA,  # partial least squares
    "pretrained": _IMAGES,  # a small head on a frozen, pretrained network, which names an image's class
    "trees": _WINDOWED,  # oblivious trees on windows of sensor readings
    "unet": _IMAGES,  # a U-Net that names the crop at each pixel of a satellite scene
}


def schema_of(kind: object) -> type[BaseTask]:
    """Raises ValueError for an unknown kind."""
    if not isinstance(kind, str) or kind not in KINDS:
        raise ValueError(f"model.kind: there is no {kind!r}; use {', '.join(KINDS)}")
    return resolve_name(KINDS[kind][0])


def compiler_of(kind: str) -> Callable[[Any], Compiled]:
    return resolve_name(KINDS[kind][1])
