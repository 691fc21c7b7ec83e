"""The whole job of `byre fleet` and `byre demo`: train, evaluate, report."""

from pathlib import Path
from typing import Any

from byre.report import write_html, write_json
from byre.report.facts import gather
from byre.report.runs import Run
from byre.task.base import Compiled
from byre_emulation.fleet.family import Data, family_of
from byre_emulation.fleet.fleet import Fleet, Options, Progress, check_fleet


def prepare(compiled: Compiled, readings: Data, out: Path, options: Options, overwrite: bool) -> Run[Any]:
    check_fleet(compiled, readings, options)
    return Run.create(out, compiled, [name for name, _ in readings.by_node()], overwrite)


def train(run: Run[Any], readings: Data, options: Options, progress: Progress) -> None:
    with Fleet(run, readings, options, progress) as fleet:
        fleet.start()
        fleet.train()
    family_of(run.compiled).finish(run, readings, progress)


def report(
    run: Run[Any], readings: Data, test: Data | None, progress: Progress, **about: Any
) -> dict[str, Any]:
    """Write the run's reports, with `about` among their facts, and return them."""
    facts = {"data": readings.source, "readings": len(readings), **about, **gather(run)}
    facts |= family_of(run.compiled).facts(run)
    problems = [problem for data in (readings, test) for problem in getattr(data, "problems", ())]
    facts["data_problems"] = [vars(each) for each in {each.message: each for each in problems}.values()]
    try:
        if test is not None and (facts["ready"] or run.compiled.scores_untrained):
            family = family_of(run.compiled)
            figures = facts["evaluation"] = family.evaluate(run, test, readings, progress)
            measures = family.measures(run.compiled).items()
            facts["measures"] = {key: title for key, title in measures if figures.get(key) is not None}
    finally:  # a failed evaluation loses nothing else
        write_json(run, facts)
        write_html(run, facts)
    return facts
