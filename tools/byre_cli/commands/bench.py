"""Measure what a task costs on the emulated board: instructions, heap, flash and its wear."""

import argparse
import json

from byre_cli import arguments as shared
from byre_cli.progress import show_progress

_COUNTS = {
    "trees_instructions": "All the trees, once",
    "target_instructions": "One target of a spectrum",
    "spectrum_instructions": "A spectrum, to its score",
    "tick_instructions": "A reading, to its score",
    "worst_tick_instructions": "The slowest reading",
    "train_instructions_per_example": "Training, each example",
    "round_instructions": "Training, a whole round",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_task(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    shared.add_set(parser, "model.trees=128")


def run(arguments: argparse.Namespace) -> None:
    from byre_emulation.fleet.family import family_of

    compiled = shared.compiled_task(arguments.task, arguments)
    with show_progress() as progress:
        costs = family_of(compiled).bench(compiled, progress)
    if arguments.json:
        print(json.dumps(costs, indent=1))
        return
    print(f"{costs['task']} on RV32IMC, with times at {costs['megahertz']} MHz and one instruction a cycle")
    for key, title in ((key, title) for key, title in _COUNTS.items() if key in costs):
        milliseconds = costs[key.replace("instructions", "ms")]
        print(f"  {title:<26}{costs[key]:>14,} instructions {milliseconds:>10,.2f} ms")
    print(
        f"  {'Heap':<26}{costs['heap_bytes']:>14,} bytes, and {costs['native_code_bytes']:,} of machine code"
    )
    print(f"  {'Flash':<26}{costs['flash_bytes']:>14,} bytes")
    if "erases_a_day" in costs:
        print(
            f"  {'Wear':<26}{costs['erases_a_day']:>14,} erases a day: about {costs['flash_years']:,} years"
        )
    if "history_spectra" in costs:
        print(f"  {'History':<26}{costs['history_spectra']:>14,} spectra")
        return
    print(f"  {'History':<26}{costs['history_days']:>14,.1f} days, for a herd of {costs['animals']}")
