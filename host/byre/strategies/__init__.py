"""Strategies, one to a file. Each file has a `Strategy(compiled, plan, previous)` with a `campaign()`."""

import importlib
import pkgutil
from collections.abc import Callable
from typing import Any

from byre.coordinator.phases import Outcome, Steps
from byre.errors import ByreError
from byre.task.base import BaseCompiled


def planner(compiled: BaseCompiled) -> Callable[[dict[str, Any], Outcome | None], Steps[Outcome]]:
    """What the engine needs to run the task's strategy. A task that it can't run is refused here."""
    name = compiled.task.strategy.name
    package = importlib.import_module(compiled.strategies)
    names = [module.name for module in pkgutil.iter_modules(package.__path__)]
    if name not in names:
        raise ByreError(f"{compiled.task.name}, strategy.name: there is no {name!r}; use {', '.join(names)}.")
    strategy = importlib.import_module(f"{compiled.strategies}.{name}").Strategy
    strategy.check(compiled)
    return lambda plan, previous: strategy(compiled, plan, previous).campaign()
