"""Cases caught on real herds, through `byre task new`, `byre fleet` and `byre score` with their defaults.

    python tools/bench_herds.py DATA [--runs N]

DATA holds `herd-exports` and `mastitis`. Each run of training has fresh privacy noise.
`bench_accuracy.py` gives the trained figures for `mastitis`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score

DAY = pd.Timedelta("1D")
WARNING_DAYS = 2


def byre(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "byre_cli", *map(str, arguments)], check=True, capture_output=True)


def scores(scorer: object, data: Path, folder: Path) -> pd.DataFrame:
    byre("score", scorer, "--data", data, "--out", folder / "scores.csv")
    return pd.read_csv(folder / "scores.csv")


def caught(found: pd.DataFrame, cases: Path, skipped_days: int, day_first: bool = False) -> str:
    """A case is caught if she was listed on its day or the two before. The first days' cases don't count."""
    days = pd.to_datetime(found["time"], dayfirst=day_first, format="mixed").dt.normalize()
    listed = found.groupby(["subject", days])["listed"].max()
    start = days.min() + (skipped_days - 1) * DAY  # the first day has no score
    hits = [
        any(listed.get((case.cow, case.date - back * DAY), 0) for back in range(WARNING_DAYS + 1))
        for case in pd.read_csv(cases, parse_dates=["date"]).itertuples()
        if case.date >= start
    ]
    share = listed[listed.index.get_level_values(1) >= start].mean()
    return f"{sum(hits)} of {len(hits)} caught, with {share:.2%} of cow-days listed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", type=int, default=1)
    arguments = parser.parse_args()
    exports, days = arguments.data / "herd-exports", arguments.data / "mastitis" / "cow_days.csv"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        table = pd.read_csv(days).assign(score=scores("mastitis", days, folder).set_index("row")["mastitis"])
        for day, rows in table[table["day"] >= -1].dropna(subset="mastitis").groupby("day"):
            auc = roc_auc_score(rows["mastitis"], rows["score"].fillna(0))
            print(f"mastitis, untrained, day {day}: AUC {auc:.3f}")

        byre("task", "new", exports / "collars", "--out", folder / "collars.toml")
        found = scores(folder / "collars.toml", exports / "collars", folder)
        print("collars, untrained:", caught(found, exports / "collars_inseminations.csv", 0))

        afi, cases, task = exports / "afi_daily.csv", exports / "afi_cases.csv", folder / "afi.toml"
        byre("task", "new", afi, "--out", task)  # which leaves out the cell counts, as they are text
        print("afi, untrained:", caught(scores(task, afi, folder), cases, 14, True), flush=True)
        for _ in range(arguments.runs):
            run = folder / "run"
            byre(
                "fleet",
                task,
                "--data",
                afi,
                "--outcomes",
                cases,
                "--holdout",
                "time=0.5",
                "--out",
                run,
                "--overwrite",
            )
            rows = json.loads((run / "report.json").read_text())["evaluation"]["lists"]
            held = ", ".join(
                f"{row['method']} {row['caught']} ({row['listed_per_hundred']:.1f}%)" for row in rows
            )
            print(f"afi, trained on the first half, of the second's {rows[0]['cases']} cases: {held}")
            print(
                "  the whole file with that model:",
                caught(scores(run, afi, folder), cases, 14, True),
                flush=True,
            )


if __name__ == "__main__":
    main()
