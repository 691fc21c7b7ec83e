"""Images and satellite scenes, on gateways."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from byre.errors import ByreError
from byre.images import metrics, require_extra
from byre.images.reading import load_examples
from byre.images.reading.examples import Examples
from byre.images.task import Compiled
from byre.report.runs import Run
from byre.task import compile_task
from byre.task.loading import restore_task
from byre_emulation.boards.base import Board
from byre_emulation.fleet.family import Family, Progress
from byre_emulation.images import baselines

if TYPE_CHECKING:
    from byre_emulation.fleet.fleet import Fleet

_log = logging.getLogger(__name__)


class Networks(Family):
    retry_s = (120.0, 1.0)
    runs_on = "gateways"

    def load(self, compiled: Compiled, path: Path) -> Examples:
        require_extra(bool(compiled.task.backbone))
        examples, level = load_examples(compiled.task, path), compiled.task.table.node
        level = level or next(iter(examples.places), None)
        return examples.at_level(level) if level else examples

    def split(self, compiled: Compiled, data: Examples, holdout: str) -> tuple[Examples, Examples]:
        amount = holdout.removeprefix("time").removeprefix("=") or "0.25"  # "time" is --holdout's default
        try:
            if 0 < float(amount) < 1:
                return data.split(float(amount))
        except ValueError:
            pass
        raise ByreError(f"--holdout {holdout}: for images, give nothing or a share such as 0.2.")

    def fit(self, compiled: Compiled, data: Examples, test: Examples | None) -> tuple[Compiled, Any, Any]:
        if data.is_test.any() and not data.is_test.all():
            if not test:
                _log.warning("%s has a test part, which is left out; --holdout evaluates on it.", data.source)
            data = data[~data.is_test]
        if test and test.is_test.any():
            test = test[test.is_test]
        compiled = for_classes(compiled, data)
        classes = compiled.task.inputs.classes
        data = data.relabelled(classes)
        if not data.places:
            data = data.dealt([1] * min(compiled.task.table.deal, len(data)))
        return compiled, data, test and test.relabelled(classes)

    def check(self, compiled: Compiled, data: Examples) -> None:
        if np.count_nonzero(data.counts()) < 2:
            raise ByreError(f"{data.source} has labels of one class only; give it two or more.")
        if compiled.task.backbone:
            from byre.images import backbone

            backbone.load(compiled.task.backbone, compiled.task.model.features)

    def finish(self, run: Run[Compiled], data: Examples, progress: Progress) -> None:
        from byre_emulation.images.scoring import correct_nodes

        correct_nodes(run, data, progress)

    def board(self, fleet: "Fleet", name: str, data: Examples, folder: Path, seed: bytes | None) -> Board:
        from byre_emulation.images.board import GatewayBoard

        compiled = fleet.run.compiled
        return GatewayBoard(folder, seed, compiled, compiled.permissions() | fleet.settings(name), data)

    def score_file(self, run: Run[Compiled], path: Path, out: Path, progress: Progress) -> str:
        require_extra()
        from byre_emulation.images.scoring import Scorer

        return Scorer(run, progress).score(path, out)

    def measures(self, compiled: Compiled) -> dict[str, str]:
        return metrics.MEASURES

    def evaluate(
        self, run: Run[Compiled], test: Examples, earlier: Examples, progress: Progress
    ) -> dict[str, Any]:
        from byre.images.scoring import evaluate
        from byre.report.trained import trained_outcome
        from byre_emulation.images.scoring import corrections

        task = run.compiled.task
        progress("Evaluating", 0, 1)
        on_broker = replace(test, nodes=np.array([run.nodes.get(name, "") for name in test.nodes]))
        ours = evaluate(run.compiled, trained_outcome(run), on_broker, corrections=corrections(run))
        rows = {
            "Byre": ours,
            "Commonest class": baselines.commonest(task, earlier, test),
            "Pooled forest": baselines.pooled_forest(task, earlier, test, trees=30, most=40_000),
        }
        what, seen = (
            ("labelled pixels", "each pixel's bands") if task.scenes else ("images", "colour histograms")
        )
        about = (
            f"On {test.counts().sum():,} held-out {what}. The commonest class is each node's own. "
            f"The forest sees {seen}, with no noise and every node's data in one place."
        )
        return ours | {"about": about, "results": [{"method": name} | row for name, row in rows.items()]}


def for_classes(compiled: Compiled, data: Examples) -> Compiled:
    """A task serves a data set that has none of its classes by taking the data's."""
    task = compiled.task
    listed = set(map(str.casefold, task.inputs.classes))
    if not task.images or len(data.classes) < 2 or listed & set(map(str.casefold, data.classes)):
        return compiled
    _log.warning("%s has none of the task's classes, so its %d are used.", data.source, len(data.classes))
    return with_classes(compiled, data.classes)


def with_classes(compiled: Compiled, classes: tuple[str, ...]) -> Compiled:
    settings = compiled.task.model_dump(mode="json")
    settings["images"]["classes"] = classes
    return compile_task(restore_task(settings, compiled.task.name))


FAMILY = Networks()
