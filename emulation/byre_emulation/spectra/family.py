"""Spectra, scored by PLS or NNPLS."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from byre.errors import ByreError
from byre.report.runs import Run
from byre.report.trained import trained_outcome
from byre.spectra.compiler import CompiledSpectra
from byre.spectra.table import Spectra, load_spectra
from byre.tables import write_csv
from byre.task.fields import MINUTE_MS
from byre_emulation.boards.base import Board
from byre_emulation.fleet import holdout as holding
from byre_emulation.fleet.family import Family, Progress
from byre_emulation.spectra import scoring
from byre_node.spectra.masking import LEAST_MEMBERS

if TYPE_CHECKING:
    from byre_emulation.fleet.fleet import Fleet


class SpectraFamily(Family):
    def load(self, compiled: CompiledSpectra, path: Path) -> Spectra:
        return load_spectra(compiled, path)

    def split(self, compiled: CompiledSpectra, data: Spectra, holdout: str) -> tuple[Spectra, Spectra]:
        return holding.split(compiled, data, holdout)

    def check(self, compiled: CompiledSpectra, data: Spectra) -> None:
        task, folds = compiled.task, compiled.task.model.folds
        known = {name: ~np.isnan(own.labels) for name, own in data.by_node()}
        for name, count in zip(task.targets, np.sum(~np.isnan(data.labels), axis=0), strict=True):
            if count < folds:
                raise ByreError(
                    f"{data.source} has {count} values of {name}, and training needs {folds}; add more."
                )
            if count <= (task.components(name) or 0):
                raise ByreError(
                    f"{data.source} has {count} samples of {name}, too few for {task.components(name)} "
                    "components; lower model.components, or leave it to cross-validation."
                )
        able = sum(bool(labels.sum(axis=0).min() >= folds) for labels in known.values())
        if task.privacy.masking and able < LEAST_MEMBERS:
            raise ByreError(
                f"{data.source} has {able} nodes with {folds} or more samples of each target, and masking "
                f"needs {LEAST_MEMBERS}; add samples, or show their sums with --set privacy.masking=false."
            )
        for name, labels in known.items():
            if (count := int(labels.any(axis=1).sum())) > compiled.history_samples:
                kilobytes = int(task.history.kilobytes * count / compiled.history_samples * 1.05) + 200
                raise ByreError(
                    f"{data.source}: {name!r} has {count:,} spectra, and a node's history holds "
                    f"{compiled.history_samples:,}; use --set history.kilobytes={kilobytes}."
                )

    def finish(self, run: Run[CompiledSpectra], data: Spectra, progress: Progress) -> None:
        scoring.correct_nodes(run, progress)

    def score_file(self, run: Run[CompiledSpectra], path: Path, out: Path, progress: Progress) -> str:
        spectra = load_spectra(run.compiled, path, labelled=False)
        scores = scoring.score(run, spectra, progress)
        table = {"row": spectra.rows, "node": np.asarray(spectra.nodes), "time": spectra.time_texts}
        table |= dict(zip(run.compiled.task.targets, scores.values.T, strict=True))
        table |= {"unusual": scores.unusual.astype(int), "distance": scores.distances.round(3)}
        write_csv(pd.DataFrame(table).sort_values("row"), out)
        return f"Scored {len(spectra):,} spectra into {out}; {scores.unusual.sum():,} are unusual"

    def measures(self, compiled: CompiledSpectra) -> dict[str, str]:
        targets = compiled.task.targets
        measures = {f"r2_{name}": f"{name} R2" for name in targets} | {"r2": "mean R2"}
        return measures | {f"rmse_{name}": f"{name} RMSE" for name in targets}

    def facts(self, run: Run[CompiledSpectra]) -> dict[str, Any]:
        try:
            memory = trained_outcome(run).memory
        except ByreError:
            return {}
        return {"model": {key: memory[key] for key in ("targets", "pcs", "bytes") if key in memory}}

    def evaluate(
        self, run: Run[CompiledSpectra], test: Spectra, earlier: Spectra, progress: Progress
    ) -> dict[str, Any]:
        from byre_emulation.spectra.evaluation import evaluate  # scikit-learn is slow to import

        return evaluate(run, test, earlier, progress)

    def bench(self, compiled: CompiledSpectra, progress: Progress) -> dict[str, Any]:
        from byre_emulation.spectra.bench import bench

        return bench(compiled, progress)

    def board(self, fleet: "Fleet", name: str, data: Spectra, folder: Path, seed: bytes | None) -> Board:
        """Rows may share a time, so each is given a minute of its own, by which the feed can resume."""
        in_turn = replace(data, times_ms=np.arange(1, len(data) + 1) * MINUTE_MS)
        return super().board(fleet, name, in_turn, folder, seed)

    def pack(self, compiled: CompiledSpectra, data: Spectra | None) -> bytes:
        return scoring.pack_spectra(compiled, data)


FAMILY = SpectraFamily()
