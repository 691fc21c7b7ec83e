"""The whole job of `byre fleet` and `byre demo`: train, evaluate, report."""

from pathlib import Path
from typing import Any

from byre.readings import Readings
from byre.report import write_html, write_json
from byre.report.facts import gather
from byre.runs import Run
from byre.task import Compiled
from byre_emulation.fleet import Fleet, Options, Progress, check_fleet


def prepare(compiled: Compiled, readings: Readings, out: Path, options: Options, overwrite: bool) -> Run:
    check_fleet(compiled, readings, options)
    return Run.create(out, compiled, [name for name, _ in readings.by_node()], overwrite)


def train(run: Run, readings: Readings, options: Options, progress: Progress) -> None:
    with Fleet(run, readings, options, progress) as fleet:
        fleet.start()
        fleet.train()


def report(
    run: Run, readings: Readings, test: Readings | None, progress: Progress, **about: Any
) -> dict[str, Any]:
    """Write the run's reports, with `about` among their facts, and return them."""
    facts = {"data": readings.source, "readings": len(readings), **about, **gather(run)}
    try:
        if test is not None and facts["ready"]:
            from byre_emulation.evaluation import evaluate  # scikit-learn is slow to import

            facts["evaluation"] = evaluate(run, test, readings, progress)
    finally:  # a failed evaluation loses nothing else
        write_json(run, facts)
        write_html(run, facts)
    return facts
