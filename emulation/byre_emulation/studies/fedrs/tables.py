"""The trials as tables, plots and findings."""

from functools import partial
from statistics import mean
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from byre.report.plots import COLOURS
from byre_emulation.studies.fedrs import designs, trial
from byre_emulation.studies.fedrs.designs import BYRE, FEDERATED, PUBLISHED
from byre_emulation.studies.runner import Plot, Report, Setup, Table

Trials = list[dict[str, Any]]  # one for each seed

_FIGURES = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f1": "F1", "auc": "AUC"}
_PAPER = {"paper_accuracy": "Paper: accuracy", "paper_auc": "Paper: AUC"}
_GROUPS = {"ari": "Adjusted Rand", "faulty_aside": "Faulty set aside", "sound_aside": "Sound set aside"}
_LEAST_EFFECT = 0.002  # of AUC


def report(setup: Setup, results: dict[str, Any]) -> Report:
    trials: dict[str, Trials] = {}
    for key, result in results.items():
        trials.setdefault(key.rpartition("/")[0], []).append(result)
    ours = [result for result in trials[BYRE] if "baselines" in result]
    pooled = {
        name: [result["baselines"][name] for result in ours]
        for name in (ours[0]["baselines"] if ours else ())
    }
    comparison = [
        _row(name, found) for name, found in (pooled | {name: trials[name] for name in FEDERATED}).items()
    ]
    ablation = [_row(BYRE, trials[BYRE])]
    ablation += [
        _row(name, trials[name]) | _effect(name, trials[name], trials[BYRE]) for name in designs.ABLATIONS
    ]
    budgets = {name: epsilon for name, epsilon in (designs.EPSILONS | {BYRE: 8}).items() if name in trials}
    epsilons = [
        _row(name, trials[name]) | {"epsilon": budgets[name]}
        for name in sorted(budgets, key=budgets.__getitem__)
    ]
    curves = {name: _sweep(name, trials[name], "curve") for name in FEDERATED}
    noises = {name: _sweep(name, trials[name], "noise") for name in FEDERATED}
    alerts = [
        _row(rows[0]["method"], list(rows))
        for rows in zip(*(each["alerts"] for each in ours if each["alerts"]), strict=True)
    ]

    costs = {"missed": "Missed", "uplink": "Bytes up", **_PAPER, "paper_uplink": "Paper: bytes up"}
    effects = {"auc_change": "Change in AUC", "verdict": "The component"}
    speeds = {"rounds_to_90": "Rounds to 90% accuracy", "paper_rounds_to_90": "Paper"}
    vet = {"cases": "Cases", "caught": "Caught", "hours_of_warning": "Hours of warning"}
    vet |= {
        "false_per_100_a_day": "False, 100 animals a day",
        "caught_at_99_specificity": "Caught at 99% specificity",
    }
    short = {"method": "Method", "accuracy": "Accuracy", "auc": "AUC"}
    tables = [
        Table("comparison", "Comparison (Table 2)", {"method": "Method", **_FIGURES, **costs}, comparison),
        Table(
            "alerts",
            "What a vet asks",
            {"method": "Alerts", **vet},
            alerts,
            "The usual bar is 80% of cases at 99% specificity.",
        ),
        Table(
            "ablation",
            "Ablation (Table 3)",
            short | effects | _GROUPS | {"uplink": "Bytes up", **_PAPER},
            ablation,
            _ABLATION_NOTE,
        ),
        Table(
            "convergence",
            "Convergence (Figure 4a)",
            {"method": "Method", **speeds},
            [_speed(*each) for each in curves.items()],
            _SPEED_NOTE,
        ),
        Table(
            "noise",
            "Sensor noise (Figure 4b)",
            {"method": "Method", "noise": "Noise"} | short,
            [row for rows in noises.values() for row in rows],
            _NOISE_NOTE,
        ),
        Table(
            "epsilon",
            "The cost of privacy",
            short | _GROUPS,
            [*epsilons, _row("No privacy", trials["No privacy"])],
        ),
    ]
    plots = [
        Plot(
            "Convergence", partial(_lines, curves, "curve", "Round"), "The model that each round began with."
        ),
        Plot("Sensor noise", partial(_lines, noises, "noise", "Noise, in the sensor's standard deviations")),
        Plot("The cost of privacy", partial(_lines, {BYRE: epsilons}, "epsilon", "Epsilon, in total")),
    ]
    return Report(
        [table for table in tables if table.rows], plots, _findings(comparison, ablation), _notes(setup)
    )


_ABLATION_NOTE = (
    "Each row changes Byre's default in one way; the paper's rows change "
    "its own design. A component helps or "
    f"hurts if AUC moves by at least {_LEAST_EFFECT} and by twice its standard error, paired over the seeds."
)
_SPEED_NOTE = "Rounds that gather statistics count too. A dash means that 90% was not reached."
_NOISE_NOTE = "Gaussian noise on every sensor's test readings. The paper keeps 90% accuracy up to 0.2."


def _row(method: str, found: Trials) -> dict[str, Any]:
    """The mean of each figure over the seeds that have it. A count stays an integer if its mean is whole."""
    keys = dict.fromkeys(
        key for each in found for key, value in each.items() if isinstance(value, int | float)
    )
    values = {key: [each[key] for each in found if each.get(key) is not None] for key in keys}
    row: dict[str, Any] = {"method": method, **{key: mean(some) for key, some in values.items()}}
    row |= {
        f"{key}_sd": float(np.std(values[key], ddof=1))
        for key in ("accuracy", "auc")
        if len(values.get(key, ())) > 1
    }
    row |= {"uplink": round(row["uplink"])} if "uplink" in row else {}
    row |= dict(zip(_PAPER, designs.PAPER.get(method, ()), strict=False))
    seeds = max(map(len, values.values()), default=0)
    return row | {"paper_uplink": designs.PAPER_BYTES.get(method), "seeds": seeds}


def _effect(name: str, changed: Trials, default: Trials) -> dict[str, Any]:
    pairs = [(one.get("auc"), other.get("auc")) for one, other in zip(changed, default, strict=True)]
    changes = [one - other for one, other in pairs if one is not None and other is not None]
    if not changes:
        return {"verdict": "too little evidence for a model"}
    gain = float(np.mean(changes)) * (1 if name.startswith("With") else -1)
    if len(changes) == 1:
        verdict = "one seed can't tell"
    elif abs(gain) < max(_LEAST_EFFECT, 2 * np.std(changes, ddof=1) / np.sqrt(len(changes))):
        verdict = "makes no measurable difference"
    else:
        verdict = "helps" if gain > 0 else "hurts"
    return {"auc_change": float(np.mean(changes)), "verdict": verdict}


def _sweep(name: str, found: Trials, kind: str) -> list[dict[str, Any]]:
    points = sorted({point for each in found for point in each.get(kind, ())}, key=float)
    rows = [
        _row("", [each[kind][point] for each in found if point in each.get(kind, ())]) for point in points
    ]
    return [row | {"method": name, kind: float(point)} for row, point in zip(rows, points, strict=True)]


def _speed(name: str, curve: list[dict[str, Any]]) -> dict[str, Any]:
    reached = next((int(row["curve"]) for row in curve if row["accuracy"] >= 0.9), None)
    return {
        "method": name,
        "rounds_to_90": reached,
        "paper_rounds_to_90": designs.PAPER_ROUNDS_TO_90.get(name),
    }


def _lines(series: dict[str, list[dict[str, Any]]], key: str, label: str, axes: Axes) -> None:
    for (name, rows), colour in zip(reversed(series.items()), COLOURS, strict=False):
        rows = [row for row in rows if "auc" in row]
        axes.plot(
            [row[key] for row in rows],
            [row["auc"] for row in rows],
            "o-",
            color=colour,
            markersize=3,
            label=name,
        )
    axes.set(xlabel=label, ylabel="AUC")
    axes.legend()


def _findings(comparison: list[dict[str, Any]], ablation: list[dict[str, Any]]) -> list[str]:
    findings = [
        f"{row['method']}: accuracy {row['accuracy']:.3f}, AUC "
        f"{row['auc']:.3f}, {row['uplink']} B up a round."
        for row in comparison
        if row["method"] in (BYRE, PUBLISHED) and "auc" in row
    ]
    for verdict in ("helps", "makes no measurable difference", "hurts"):
        names = [row["method"].split(" ", 1)[1] for row in ablation if row.get("verdict") == verdict]
        names = ["other sensors" if name == "alone" else name for name in names]
        findings += [f"{verdict.capitalize()}: {', '.join(names)}."] * bool(names)
    return findings


def _notes(setup: Setup) -> list[str]:
    source = (
        "The last quarter of each farm's readings is the test. A truth.csv "
        "beside the data is used for scoring alone."
        if setup.data
        else "The herds are synthetic, with illness at many times its real rate. "
        "The last third of the days is the test."
    )
    scaling = (
        f"Quick: one seed, {trial.QUICK_ROUNDS} rounds, and every other farm tested."
        if setup.quick
        else f"Means over {designs.SEEDS} seeds, which vary the noise and the trees, and simulated herds too."
    )
    return [
        f"{source} Farms known to be faulty train, but are not tested. {scaling}",
        "Every federated row is a fleet of MicroPython nodes on a real broker, "
        "at epsilon 8 in total unless it says "
        "otherwise. The pooled rows have every farm's windows, with the default's features and no privacy.",
        "FedAvg and FedProx use the default's trees and features, five local "
        "steps, and one scaling for all farms. "
        "FedRS as published has the six features for each sensor, 400 depth-4 "
        "trees, attention and the graph on updates.",
        "The paper's figures are from its own simulation, whose label is a "
        "breach of the limits, with epsilon 8 for "
        "each round. They show its claims, and can't be compared point for point.",
    ]
