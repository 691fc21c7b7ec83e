"""The study's answer: each level's score, bytes, balance and cost of privacy, and a recommendation."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from byre.images.metrics import MEASURES
from byre.report.plots import COLOURS
from byre_emulation.studies.levels import experiments
from byre_emulation.studies.levels.experiments import under
from byre_emulation.studies.levels.networks import POOLED
from byre_emulation.studies.runner import Plot, Report, Row, Setup, Table

_WORTH_POOLING = 0.02  # the gain in score for which raw data should leave a place


def report(setup: Setup, results: dict[str, Any]) -> Report:
    built = Report([])
    if runs := under("level", results):
        _levels(built, runs)
    if "baselines" in results:
        _baselines(built, results["baselines"], runs)
        _gossip(built, results, runs)
    experiments.add_sweeps(built, setup, results)
    experiments.add_balance(built, results)
    return built


def recommend(rows: list[Row], key: str) -> str | None:
    """The finest level that gives up little. Within a client raw data is pooled, so finer is more private."""
    scored = [row for row in rows if row[key] is not None]
    best = max((row[key] for row in scored), default=0)
    return next((row["level"] for row in scored if row[key] >= best - _WORTH_POOLING), None)


def _levels(built: Report, runs: dict[tuple[str, ...], Any]) -> None:
    rows = []
    for level in dict.fromkeys(level for level, _ in runs):
        clear, noisy = runs[level, "False"], runs[level, "True"]
        scores = clear.get("score"), noisy.get("score")
        row = {"method": f"By {level}" if level != POOLED else "All pooled", "level": level}
        row |= {key: value for key, value in clear.items() if key not in ("places", "scale")}
        row |= {"score": scores[0], "private_score": scores[1], "epsilon": noisy.get("epsilon")}
        rows.append(row | {"privacy_cost": None if None in scores else scores[0] - scores[1]})
        built.notes.extend(
            dict.fromkeys(
                f"{row['method']} could not train: {run['problem']}"
                for run in (clear, noisy)
                if "problem" in run
            )
        )
    trained = next((run for run in runs.values() if "score" in run), {"measure": "score", "scale": "nothing"})
    measure = trained["measure"]
    columns = {
        "method": "Level",
        "clients": "Clients",
        "score": f"{measure[:1].upper()}{measure[1:]}, no noise",
        "private_score": "With noise",
        "epsilon": "Epsilon",
        "privacy_cost": "Cost of privacy",
        "bytes_up": "Bytes up",
        "bytes_down": "Bytes down",
        "gini": "Gini of sizes",
    }
    note = "Bytes are of all clients and rounds. A Gini of 0 means equal sizes."
    built.tables.append(Table("levels", "Each level", columns, rows, note))
    built.plots.append(Plot("Each level, with and without noise", partial(_bars, rows, measure)))
    built.notes.append(f"Each level is one run, with one seed, on {trained['scale']}.")
    chosen = {"with_noise": recommend(rows, "private_score"), "without_noise": recommend(rows, "score")}
    built.facts["recommendation"] = chosen
    for best, key, when in zip(chosen.values(), ("private_score", "score"), ("With", "Without"), strict=True):
        figures = ", ".join(f"{row['level']} {row[key]:.3f}" for row in rows if row[key] is not None)
        advice = "only pooling all the data scores well" if best == POOLED else f"make each {best} a client"
        built.findings.append(
            f"{when} noise, {advice} ({measure}: {figures})."
            if best
            else f"{when} noise, no level could train."
        )
    if [row["level"] for row in rows] == [POOLED]:
        built.findings.append("The data has no level with two places; name its columns with --levels.")
    built.notes.append(
        f"The level recommended is the finest whose {measure} is within {_WORTH_POOLING} of the best, since "
        "raw data is pooled within a client. A gap that small may be chance; run again with another --seed "
        "to see."
    )


def _baselines(built: Report, beside: dict[str, Any], runs: dict[tuple[str, ...], Any]) -> None:
    level = beside["level"]
    ours = runs[level, "False"]
    compared = {
        f"Byre, by {level}": ours,
        "Pooled forest": beside["forest"],
        f"Each {level}'s commonest class": beside["commonest"],
    }
    rows = [
        {"method": method, **{key: figures[key] for key in MEASURES}} for method, figures in compared.items()
    ]
    built.tables.append(
        Table("baselines", "Beside simple methods, with no noise", {"method": "Method", **MEASURES}, rows)
    )
    places = [
        {"method": name, "accuracy": ours["places"][name], **own} for name, own in beside["places"].items()
    ]
    columns = {
        "method": "Place",
        "labels": "Test labels",
        "accuracy": "Byre",
        "commonest": "Commonest class",
        "commonest_accuracy": "Its accuracy",
    }
    built.tables.append(Table("places", f"Each {level}", columns, places))
    built.findings.append(
        "Accuracy with no noise: " + "; ".join(f"{row['method']} {row['accuracy']:.3f}" for row in rows) + "."
    )


def _gossip(built: Report, results: dict[str, Any], runs: dict[tuple[str, ...], Any]) -> None:
    rows, served = (
        [],
        {key[0]: run for key, run in (runs | under("served", results)).items() if "True" not in key},
    )
    for (clients, codec), figures in under("gossip", results).items():
        who = f"{clients} even clients" if clients.isdecimal() else f"by {clients}"
        if codec == "dense":
            run = served[clients]
            coordinated = {key: run[key] for key in (*MEASURES, "clients")}
            rows.append(
                {"method": f"Coordinator, {who}", **coordinated, "bytes": run["bytes_up"] + run["bytes_down"]}
            )
        rows.append({"method": f"Gossip, {codec}, {who}", **figures})
    columns = {
        "method": "Method",
        "clients": "Clients",
        "accuracy": "Accuracy",
        "f1_weighted": "F1-W",
        "bytes": "Bytes, all told",
    }
    note = (
        "Peers on a ring average with their two neighbours after each round, and each is tested with its "
        "own model. The paper describes this design and does not run it, so it has no figure."
    )
    built.tables.append(Table("gossip", "With no aggregating server", columns, rows, note))


def _bars(rows: list[Row], measure: str, axes: Axes) -> None:
    for at, (key, label) in enumerate((("score", "No noise"), ("private_score", "With noise"))):
        heights = [np.nan if row[key] is None else row[key] for row in rows]
        bars = axes.bar(np.arange(len(rows)) + 0.4 * at - 0.2, heights, 0.38, color=COLOURS[at], label=label)
        axes.bar_label(bars, fmt="%.3f", fontsize=8)
    axes.set_xticks(range(len(rows)), [f"{row['level'][:14]}\n({row['clients']})" for row in rows])
    axes.set(ylabel=measure)
    axes.grid(False, axis="x")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
