"""Arguments that several commands share."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from byre.errors import ByreError

if TYPE_CHECKING:
    from byre_emulation.fleet.fleet import Options

FAULTS = (
    "loss",
    "duplicate",
    "delay",
    "partition",
    "power",
    "broker",
    "coordinator",
    "reversed",
    "huge",
    "random",
)


def whole(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most}")
        return int(text)

    return parse


def named_number(text: str) -> tuple[str, float]:
    name, _, number = text.partition("=")
    try:
        if math.isfinite(float(number)):
            return name, float(number)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not NAME=NUMBER")


def _fault(text: str) -> tuple[str, float]:
    name, probability = named_number(text)
    if name not in FAULTS or not 0 <= probability <= 0.9:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not KIND=P with P from 0 to 0.9; the kinds are {', '.join(FAULTS)}"
        )
    return name, probability


def add_task(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help="a task file, or the name of an example")


def add_site(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("site", type=Path, metavar="SITE", help="the folder that `byre init` made")


def add_set(parser: argparse.ArgumentParser, example: str = "privacy.epsilon=4") -> None:
    text = f"change a setting of the task, such as {example}; may be repeated"
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help=text)


def add_data(parser: argparse.ArgumentParser) -> None:
    text = "the readings: one or more files, or a folder"
    parser.add_argument(
        "--data", type=Path, required=True, nargs="+", action="append", metavar="FILE", help=text
    )
    text = "how a farm's exports are read: its source file, or a preset; give one, or one for each --data"
    parser.add_argument("--source", action="append", default=[], metavar="FILE", help=text)


def data_files(compiled: Any, groups: list[list[Path]], sources: list[str]) -> list[Any]:
    """The paths of every `--data`. With `--source`, each carries the source that says how it is read."""
    if not sources:
        return [path for group in groups for path in group]
    from byre.windowed.source import farm_files, load_source

    if len(sources) > 1 and len(groups) == 1:
        groups = [[path] for path in groups[0]]
    if len(sources) not in (1, len(groups)):
        raise ByreError(f"{len(groups)} --data need one --source or one each, not {len(sources)}.")
    loaded = [load_source(windowed_task(compiled, "--source"), source) for source in sources]
    if len(loaded) > 1 and not (compiled.task.table.node and all(source.farm for source in loaded)):
        raise ByreError(
            'Several farms need a task with table.node, and farm = "NAME" in each source file; add those.'
        )
    return [file for at, group in enumerate(groups) for file in farm_files(group, loaded[at % len(loaded)])]


def windowed_task(compiled: Any, option: str) -> Any:
    if compiled.family != "windowed":
        raise ByreError(f"{option} is for exports of sensors' readings, which {compiled.task.name} has not.")
    return compiled.task


def add_fleet(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    targets = ("unix", "qemu", "renode", "esp32c3")
    add("--target", choices=targets, default="unix", help="what the nodes run on")
    add("--rounds", type=whole(1, 1000), metavar="N", help="rounds of training (default: the task's)")
    text = "make the run repeatable; whoever knows N can remove its privacy noise"
    add("--seed", type=whole(0, 2**63), metavar="N", help=text)
    text = f"inject a fault with this probability; may be repeated: {', '.join(FAULTS)}"
    add("--fault", type=_fault, action="append", default=[], metavar="KIND=P", help=text)
    add("--overwrite", action="store_true", help="replace an earlier run in the --out folder")
    add_set(parser)


def compiled_task(task: str, arguments: argparse.Namespace) -> Any:
    from byre.task import compile_task, load_task

    rounds = getattr(arguments, "rounds", None)
    return compile_task(load_task(task, arguments.set + [f"strategy.rounds={rounds}"] * bool(rounds)), task)


def fleet_options(arguments: argparse.Namespace) -> "Options":
    from byre_emulation.fleet.fleet import Options

    return Options(arguments.target, arguments.seed, {name: odds for name, odds in arguments.fault if odds})
