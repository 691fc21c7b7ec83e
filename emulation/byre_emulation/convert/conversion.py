"""A converted model, and where it can go."""

from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from byre.coordinator.phases import Outcome
from byre.errors import ByreError
from byre.report.runs import Run
from byre.site import pause
from byre.site.folder import Site
from byre.store.store import Store
from byre.task.base import Compiled


@dataclass(frozen=True)
class Conversion:
    """`agreement` is by target: R2 against the original's values, or the share of classes that match."""

    agreement: dict[str, float]
    size_bytes: int  # on a node
    compiled: Compiled = field(repr=False)
    outcome: Outcome = field(repr=False)

    def save(self, folder: str | Path, overwrite: bool = False) -> Run[Any]:
        """As a run, which `byre score` takes."""
        run: Run[Any] = Run.create(Path(folder), self.compiled, [], overwrite)
        self._write(run.database)
        return run

    def install(self, site: str | Path) -> None:
        """As the model of a site. If it is being served, that pauses for a moment to take it up."""
        place = Site(Path(site))
        if place.compiled.id != self.compiled.id:
            raise ByreError(f"{site} runs another task; convert the model for the site's own task file.")
        with pause.paused(place.folder):
            self._write(place.folder / "site.db")

    def _write(self, database: Path) -> None:
        with closing(Store(database)) as store:
            campaign = store.begin_campaign(self.compiled.id, {"nodes": [], "train": False})
            store.end_campaign(campaign, self.outcome)
            store.commit()
