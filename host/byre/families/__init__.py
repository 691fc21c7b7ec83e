"""Families of model. A task's `model.kind` names a module here, so a new family is new files only.

On the host, `byre/families/KIND.py` exports two names (kinds of one family export the same two):

    Task            what its task file may say: a subclass of `byre.task.base.BaseTask`
    compile_task    from that to a subclass of `byre.task.base.BaseCompiled`; ValueError names a bad setting

The compiled task's `strategies` names a package with one strategy to a module. A strategy yields the phases
of `byre.coordinator.phases`. A model there is either a vector, which goes to nodes as sparse deltas of
8-bit parameters, or `bytes`, which go whole and exactly, in resumable chunks. A reply is either sparse sums
or, for a release of length 0, a `body` that the strategy decodes.

For `byre fleet`, `score` and `bench`, `byre_emulation/families/NAME.py` exports `FAMILY`, where NAME is the
compiled task's `family`. See `byre_emulation.fleet.family.Family`.

Task loading, runs, the fleet, the engine, the store, frames, the link and the reports are shared.
"""

import importlib
import pkgutil
from typing import Any

DEFAULT_KIND = "trees"


def kinds() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]


def of_kind(kind: object) -> Any:
    """Raises ValueError for an unknown one."""
    if kind not in kinds():
        raise ValueError(f"model.kind: there is no {kind!r}; use {', '.join(kinds())}")
    return importlib.import_module(f"{__name__}.{kind}")
