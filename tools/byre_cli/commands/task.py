"""Draft a task from your own export: `byre task new FILE`."""

import argparse
import shlex
import sys
from pathlib import Path

from byre.errors import ByreError
from byre_cli import arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "draft a commented task from a table of readings or spectra"
    new = parser.add_subparsers(metavar="ACTION", required=True).add_parser(
        "new", help=text, description=text
    )
    add = new.add_argument
    add("files", type=Path, nargs="+", metavar="FILE", help="exports as saved, or a folder of them")
    add("--out", type=Path, metavar="TASK.toml", help="where to save the draft (default: print it)")
    add("--overwrite", action="store_true", help="replace the --out file")
    target = new.add_mutually_exclusive_group().add_argument
    target("--label", metavar="COLUMN", help="the column to learn (default: a guess)")
    target("--outcomes", type=Path, metavar="FILE", help="learn the diagnoses in this file")
    shared.add_set(new, "table.subject=cow")


def run(arguments: argparse.Namespace) -> None:
    from byre.drafting import draft_task

    out, inputs = arguments.out, [*arguments.files, *filter(None, [arguments.outcomes])]
    if out and out.resolve() in [path.resolve() for path in inputs]:
        raise ByreError(f"--out {out} is a file to be read; choose another name.")
    if out and out.exists() and not arguments.overwrite:
        raise ByreError(f"{out} exists; choose another --out, or add --overwrite.")
    draft = draft_task(arguments.files, arguments.set, arguments.label, arguments.outcomes)
    if not out:
        sys.stdout.buffer.write(str(draft).encode())  # TOML is UTF-8, whatever the terminal is
        return
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(str(draft), encoding="utf-8")
    print(f"Drafted {out}. Check these guesses there, and each channel's range and limits:")
    print(*(f"  - {guess}" for guess in draft.guesses), sep="\n")
    data = shlex.join(map(str, [out, "--data", *arguments.files]))
    outcomes = f" --outcomes {shlex.quote(str(arguments.outcomes))}" if arguments.outcomes else ""
    if draft.needs_outcomes:
        print(f"Then list the animals to look at: byre score {data} --out list.csv")
        print(f"With diagnoses, train: byre fleet {data} --outcomes FILE --holdout --out run")
    else:
        print(f"Then train: byre fleet {data}{outcomes} --holdout --out run")
