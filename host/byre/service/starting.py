"""Start a site from a run's model."""

from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import tomlkit

from byre.errors import ByreError
from byre.report.runs import Run
from byre.report.trained import trained_outcome
from byre.site.folder import Site
from byre.site.roster import node_name
from byre.store.outcome import NEWCOMER, Outcome
from byre.task import compile_task, load_task
from byre_node.privacy.ledger import Ledger
from byre_node.storage import Storage


class Inheritance:
    """What a run hands to a new site. Making one checks all that could fail."""

    def __init__(self, folder: Path) -> None:
        run = self._run = Run.open(folder)
        self._outcome, compiled = trained_outcome(run), run.compiled
        if not compiled.table.time:
            raise ByreError(
                f"{folder} was trained on data with no times, so a site could not tell which of it has spent "
                "its privacy; leave out --from."
            )
        ledgers = [run.private(node) / "data" for node in run.nodes.values()]
        if lost := next((data for data in ledgers if not (data / "ledger").exists()), None):
            raise ByreError(f"{lost} is missing, and with it the count of the privacy spent; restore it.")
        layout: Any = SimpleNamespace(layout=compiled.form["layout"])
        newest_minute = max(Ledger(Storage(str(data)), layout, None).newest_minute for data in ledgers)
        self.spent = max(map(compiled.most_spent, ledgers))
        self.spent_until_s = 60 * (newest_minute + 1) + compiled.form.get("period_ms", 0) // 2000

    def write_task(self, folder: Path) -> str:
        """The run's task as a file, for a site that is given no other."""
        settings = self._run.compiled.task.model_dump(mode="json", exclude_none=True)
        settings["privacy"].setdefault("epsilon", "off")
        path = folder / f"{node_name(settings['name']) or 'task'}.toml".replace("byre.toml", "task.toml")
        path.write_text(tomlkit.dumps(settings), encoding="utf-8")
        return str(path)

    def check(self, task: str) -> None:
        if compile_task(load_task(task), task).id != self._run.compiled.id:
            raise ByreError(
                f"{task} has other channels, windows or trees than {self._run.folder} was trained with, so "
                "the model does not fit it; leave out --task, or train again."
            )

    def hand_to(self, site: Site) -> None:
        """A farm that is enrolled under the name that it had in the run gets its own model back."""
        names = {node: node_name(farm) or node for farm, node in self._run.nodes.items()} | {
            NEWCOMER: NEWCOMER
        }

        def renamed(by_node: dict[str, Any]) -> dict[str, Any]:
            return {names[node]: value for node, value in by_node.items() if node in names}

        old = self._outcome
        memory = old.memory | {
            key: renamed(old.memory[key]) for key in ("offsets", "offset_units") if key in old.memory
        }
        outcome = Outcome(
            gain=old.gain,
            nodes=renamed(old.nodes),
            memory=memory,
            models=old.models,
            holdings=renamed(old.holdings),
        )
        with closing(site.store()) as store:
            store.end_campaign(store.begin_campaign(site.compiled.id, {"nodes": [], "train": False}), outcome)
            store.set("spent", self.spent)
            store.set("spent_until_s", self.spent_until_s)
            store.commit()
