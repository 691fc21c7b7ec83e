"""Accuracy on the public data sets, through `byre fleet` and `byre score` with their defaults.

    python tools/bench_accuracy.py DATA [cow-behaviour] [farms20] [mastitis] [--runs N] [OPTION...]

DATA holds the data sets under those names. Each run has fresh privacy noise. Other options, written as
--set=KEY=VALUE or --fault=KIND=ODDS, go to `byre fleet`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score, roc_auc_score

Figures = dict[str, float]
# From the training and the test rows, to the scored test rows (with `predicted`) and the run's report.
Trial = Callable[[pd.DataFrame, pd.DataFrame], tuple[pd.DataFrame, dict[str, Any]]]


def trial_of(task: str, target: str, options: list[str]) -> Trial:
    def trial(train: pd.DataFrame, test: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Any]]:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            train.to_csv(folder / "train.csv", index=False)
            test.drop(columns=target).to_csv(folder / "test.csv", index=False)
            fleet = ["fleet", task, "--data", "train.csv", "--out", "run", *options]
            for command in (fleet, ["score", "run", "--data", "test.csv", "--out", "pred.csv"]):
                subprocess.run(
                    [sys.executable, "-m", "byre_cli", *command], cwd=folder, check=True, capture_output=True
                )
            found = pd.read_csv(folder / "pred.csv")
            report = json.loads((folder / "run" / "report.json").read_text())
        return test.iloc[found["row"]].assign(predicted=found[target].to_numpy()), report

    return trial


def cow_behaviour(data: Path, trial: Trial) -> Figures:
    """Leave one cow out. A window is one of the whole five seconds into which each bout divides."""
    table = pd.read_csv(data / "collars.csv.gz")
    steps = pd.to_datetime(table["time"]).groupby(table["cow"]).diff() != pd.Timedelta("100ms")
    bouts = (steps | (table["behaviour"] != table["behaviour"].shift())).cumsum()
    ends = table.index[table.groupby(bouts).cumcount() % 50 == 49]
    results = [trial(table[table["cow"] != cow], table[table["cow"] == cow]) for cow in table["cow"].unique()]
    scored = pd.concat([rows for rows, _ in results])
    right = scored["predicted"] == scored["behaviour"]
    traffic = pd.DataFrame([report["bytes"] for _, report in results]).max().to_dict()
    return {
        "accuracy": right.reindex(ends, fill_value=False).mean(),
        "windows": len(ends),
        "sliding": right.mean(),
        **traffic,
    }


def farms20(data: Path, trial: Trial) -> Figures:
    table, truth = pd.read_csv(data / "readings.csv.gz"), pd.read_csv(data / "truth.csv").set_index("farm")
    scored, report = trial(table[table["time"] < "2026-03-23"], table[table["time"] >= "2026-03-23"])
    faulty = truth["quirk"].isin(["labels inverted", "probes faulty"])
    scored, nodes = scored[~scored["farm"].map(faulty)], pd.DataFrame(report["nodes"]).T
    return {
        "accuracy": np.mean((scored["predicted"] >= 0.5) == scored["at_risk"]),
        "auc": roc_auc_score(scored["at_risk"], scored["predicted"]),
        "faulty_excluded": nodes["excluded"][faulty].sum(),
        "sound_excluded": nodes["excluded"][~faulty].sum(),
        "adjusted_rand": adjusted_rand_score(truth["group"][~faulty], nodes["cluster"][~faulty].map(str)),
        **report["bytes"],
    }


def mastitis(data: Path, trial: Trial) -> Figures:
    """Five folds by cow, pooled."""
    table = pd.read_csv(data / "cow_days.csv")
    folds = table["cow"] % 5
    scored = pd.concat([trial(table[folds != fold], table[folds == fold])[0] for fold in range(5)])
    days = {day: scored[(scored["day"] == day) & scored["mastitis"].notna()] for day in (-1, 0)}
    return {
        f"auc_day_{day}": roc_auc_score(rows["mastitis"], rows["predicted"]) for day, rows in days.items()
    }


PROTOCOLS = {
    "cow-behaviour": (cow_behaviour, "behaviour"),
    "farms20": (farms20, "at_risk"),
    "mastitis": (mastitis, "mastitis"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("tasks", nargs="*", default=list(PROTOCOLS))
    parser.add_argument("--runs", type=int, default=1)
    arguments, options = parser.parse_known_args()
    for task in arguments.tasks:
        protocol, target = PROTOCOLS[task]
        trial = trial_of(task, target, options)
        runs = pd.DataFrame([protocol(arguments.data / task, trial) for _ in range(arguments.runs)])
        print(task, runs.astype(float).agg(["mean", "min", "max"]).round(4).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
