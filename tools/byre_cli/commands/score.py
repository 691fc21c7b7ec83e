"""Score readings with a trained run, or by each animal's own usual, through the firmware's own code."""

import argparse
from pathlib import Path

from byre.errors import ByreError
from byre_cli import arguments as shared
from byre_cli.progress import show_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "the --out folder of `byre fleet` or `demo`; or with no training, a task file or an example's name"
    parser.add_argument("scorer", metavar="RUN|TASK", help=text)
    shared.add_data(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="PRED.csv", help="a line for each window")
    shared.add_set(parser, "alerts.per_hundred=3")


def run(arguments: argparse.Namespace) -> None:
    from byre.report.runs import Run
    from byre.report.trained import trained_outcome
    from byre.task.loading import example_names
    from byre_emulation.fleet.family import family_of

    out, path = arguments.out.resolve(), Path(arguments.scorer)
    if any(out == data.resolve() for group in arguments.data for data in group):
        raise ByreError(f"--out {arguments.out} is the --data file; choose another name.")
    is_example = arguments.scorer in example_names() and not (path / "run.json").exists()
    if is_example or path.is_file() or path.suffix == ".toml":
        scorer = Run(path, shared.compiled_task(arguments.scorer, arguments), {})
        if not scorer.compiled.scores_untrained:
            raise ByreError(
                f"{arguments.scorer} scores only once trained, as no sensor shows an animal's usual; "
                "give the --out folder of `byre fleet`, or see Conditions in docs/reference/tasks.md."
            )
    else:
        scorer = Run.open(path, arguments.set)
        if not scorer.compiled.scores_untrained:
            trained_outcome(scorer)
    files = shared.data_files(scorer.compiled, arguments.data, arguments.source)
    with show_progress() as progress:
        line = family_of(scorer.compiled).score_files(scorer, files, arguments.out, progress)
    print(line)
