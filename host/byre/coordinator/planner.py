"""Find a task's strategy, and say what a strategy must be."""

import importlib
import pkgutil
from collections.abc import Callable
from typing import Any, Protocol

from byre.coordinator.phases import Outcome, Steps
from byre.errors import ByreError
from byre.task import Compiled


class Strategy(Protocol):
    """The class `Strategy` of the file that `strategy.name` names, in the family's package of strategies.

    It may also have a static or class method `check(compiled)`. That is called before anything starts, and
    raises `ByreError` for a task that the strategy can't run.
    """

    def __init__(self, compiled: Any, plan: dict[str, Any], previous: Outcome | None) -> None:
        """`plan` has `nodes`, `seed`, `insist` and `train`. `previous` is what the last campaign left."""

    def campaign(self) -> Steps[Outcome]:
        """Yields each phase, is sent the nodes' replies to it, and returns the outcome."""


def planner(compiled: Compiled) -> Callable[[dict[str, Any], Outcome | None], Steps[Outcome]]:
    """What the engine needs to run the task's strategy. A task that it can't run is refused here."""
    name = compiled.task.strategy.name
    package = importlib.import_module(compiled.strategies)
    names = [module.name for module in pkgutil.iter_modules(package.__path__)]
    if name not in names:
        raise ByreError(f"{compiled.task.name}, strategy.name: there is no {name!r}; use {', '.join(names)}.")
    module = importlib.import_module(f"{compiled.strategies}.{name}")
    if not hasattr(getattr(module, "Strategy", None), "campaign"):
        raise ByreError(f"{module.__file__} has no class `Strategy` with a method `campaign`; add one.")
    strategy: type[Strategy] = module.Strategy
    if check := getattr(strategy, "check", None):
        check(compiled)
    return lambda plan, previous: strategy(compiled, plan, previous).campaign()
