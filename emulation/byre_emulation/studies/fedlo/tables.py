"""The study's tables, plots and findings."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from byre.report.plots import COLOURS
from byre_emulation.studies.fedlo import paper, plan, trial
from byre_emulation.studies.fedlo.plan import BYRE, FEDAVG, FEDLO, Trial
from byre_emulation.studies.runner import Plot, Report, Row, Setup, Table, verdict

_KEPT = ("accuracy", "bytes_up", "bytes_down", "rounds", "epochs", "weights", "train_images", "test_images")
_COLUMNS = {"data": "Data", "method": "Method", "accuracy": "Accuracy", "paper_accuracy": "Paper"}
_BYTES = {"bytes_up": "Bytes up", "bytes_down": "Bytes down"}
_RELATIVE = {"uplink_of_fedlo": "Up, against FedLO", "cost_of_fedavg": "Both ways, against FedAvg"}
_PLOTTED = (BYRE, FEDLO, FEDAVG, "FedPSO", "FedGWO", "FedSCA")


def report(setup: Setup, results: dict[str, Any]) -> Report:
    long, even, skewed, lossy = (list[Row]() for _ in range(4))
    plots, findings, notes = list[Plot](), list[str](), list(_NOTES)
    for data in plan.data_sets(setup):
        trials = [each for each in plan.trials(setup, data, trial.FOLDS) if each.key in results]
        rows = _rows(trials, results)
        own_long = _compared([row for row in rows if row["scale"] == "long"])
        grid = [row for row in rows if row["scale"] == "grid"]
        own_even = _compared([row for row in grid if row["clients"] == "even" and not row["loss"]])
        own_skewed = _compared([row for row in grid if row["clients"] == "skewed"])
        under_loss = {row["method"] for row in grid if row["loss"]}
        own_lossy = [row for row in grid if row["clients"] == "even" and row["method"] in under_loss]
        own_lossy.sort(key=lambda row: (list(plan.METHODS).index(row["method"]), row["loss"]))
        long, even, skewed, lossy = long + own_long, even + own_even, skewed + own_skewed, lossy + own_lossy

        findings += _findings(data, own_long or own_even, own_skewed)
        if not setup.quick:  # too short to judge the paper by
            findings.append(_claims(data, own_long, own_even))
        notes.append(_scaling(data, results[Trial(data, BYRE).key], own_long))
        curves = {method: results[Trial(data, method).key]["curve"] for method in _PLOTTED}
        note = "On up to 300 test images, as each round opens. Nothing is chosen by it."
        plots.append(Plot(f"{data}: accuracy for the bytes sent", partial(_curves, curves), note))
        if own_lossy:
            plots.append(Plot(f"{data}: accuracy as messages are lost", partial(_losses, own_lossy)))
    missing = [
        data for data in ("mnist", "rice-leaf", "cifar10", "warp") if data not in plan.data_sets(setup)
    ]
    unmeasured = [
        {"data": data, "method": method, "accuracy": None, "paper_accuracy": paper.accuracy(data, method)}
        for data in missing
        for method in paper.METHODS
    ]
    if missing:
        findings.append(f"Not measured, as --data does not hold them: {', '.join(missing)}.")
    columns = _COLUMNS | _BYTES | _RELATIVE
    lost = "FedAvg and the four searches go on without what is lost, as in the paper. Byre sends it again."
    tables = [
        Table("long", "The three main methods, trained for longer", columns, long, digits=4),
        Table("table1", "Table 1: even clients", columns, even, digits=4),
        Table("skewed", "Table 1 on skewed clients", columns, skewed, "The paper has no skewed clients.", 4),
        Table(
            "table2", "Table 2: lost messages", {**_COLUMNS, "loss": "Share lost", **_BYTES}, lossy, lost, 4
        ),
        Table("unmeasured", "The paper's figures that were not measured", _COLUMNS, unmeasured, digits=4),
    ]
    return Report(tables, plots, findings, notes)


_NOTES = (
    f"Every run has {plan.CLIENTS} clients and no privacy noise, and goes through Byre's own round engine, "
    "strategies, nodes and frames, once, with one seed. Accuracy is that of the last model; the paper "
    "gives the best of 30 rounds of 5 epochs in batches of 10, and for Table 2 the mean of ten runs.",
    "Bytes are those of all frames, for all clients and rounds. The paper's methods send whole models as "
    f"32-bit floats. Byre's top-k sends up a byte for every {trial.UP_SHARE} weights, and down one for "
    f"every {trial.DOWN_SHARE} at most; its coordinator has momentum, and its nodes allow for "
    "their own mix of classes.",
    "FedLO's nodes leap from the shared model, and the others score a winner's model before it is adopted; "
    "so do its variations. FedLO as written leaps from each node's own model, as the equations have it, and "
    "adopts any winner.",
    f"Skewed clients divide each class by a Dirichlet draw of {plan.SKEW}. A loss strikes what goes to a "
    "node, and its reply, each with that chance.",
)


def _rows(trials: list[Trial], results: dict[str, Any]) -> list[Row]:
    """A long run's folds make one row."""
    groups: dict[tuple[str, str, float, bool], list[Any]] = {}
    for each in trials:
        groups.setdefault((each.method, each.clients, each.loss, each.fold is None), []).append(
            results[each.key]
        )
    rows = []
    for (method, clients, loss, is_grid), runs in groups.items():
        data, tested = trials[0].data, [run["test_images"] for run in runs]
        row = {
            "data": data,
            "method": method,
            "clients": clients,
            "loss": float(loss),
            "scale": "grid" if is_grid else "long",
        }
        row |= {key: runs[0][key] for key in _KEPT} | {"folds": len(runs), "test_images": sum(tested)}
        row["accuracy"] = float(np.average([run["accuracy"] for run in runs], weights=tested))
        rows.append(
            row | {"paper_accuracy": paper.accuracy(data, method, loss) if clients == "even" else None}
        )
    return rows


def _compared(rows: list[Row]) -> list[Row]:
    by = {row["method"]: row for row in rows}
    return [
        row
        | {
            "uplink_of_fedlo": row["bytes_up"] / by[FEDLO]["bytes_up"],
            "cost_of_fedavg": _both(row) / _both(by[FEDAVG]),
        }
        for row in rows
    ]


def _both(row: Row) -> int:
    return row["bytes_up"] + row["bytes_down"]


def _claims(data: str, long: list[Row], even: list[Row]) -> str:
    by = {row["method"]: row for row in long}
    searches = {row["method"]: row["accuracy"] for row in even if row["method"] in paper.METHODS[4:]}
    return (
        f"{data}: that FedLO beats FedAvg {verdict(by[FEDLO]['accuracy'] > by[FEDAVG]['accuracy'])}. That "
        f"it beats FedPSO, FedSCA and FedGWO {verdict(sorted(searches.values())[-2] < searches[FEDLO])}. It "
        f"moves {by[FEDLO]['cost_of_fedavg']:.2f} of FedAvg's bytes, where the paper has "
        f"{paper.COMMUNICATION_COST:.2f}."
    )


def _findings(data: str, main: list[Row], skewed: list[Row]) -> list[str]:
    by = {row["method"]: row for row in main}
    ours, fedlo, fedavg = by[BYRE], by[FEDLO], by[FEDAVG]
    theirs = f" The paper has FedLO at {fedlo['paper_accuracy']} and FedAvg at {fedavg['paper_accuracy']}."
    findings = [
        f"{data}: Byre's top-k reaches {ours['accuracy']:.4f} on {ours['uplink_of_fedlo']:.0%} of FedLO's "
        f"uplink bytes. FedLO reaches {fedlo['accuracy']:.4f}, and FedAvg {fedavg['accuracy']:.4f}, on "
        f"{ours['test_images']:,} test images.{theirs if fedlo['paper_accuracy'] else ''}"
    ]
    if skewed:
        figures = ", ".join(
            f"{row['method']} {row['accuracy']:.4f}" for row in skewed if row["method"] in _PLOTTED[:3]
        )
        findings.append(f"{data}, on skewed clients at Table 1's scale: {figures}.")
    return findings


def _scaling(data: str, grid: dict[str, Any], long: list[Row]) -> str:
    longer = "".join(
        f" The longer runs have {row['rounds']} rounds of {row['epochs']:g} epochs, over {row['folds']} "
        "fold(s)."
        for row in long[:1]
    )
    return (
        f"{data}: {grid['train_images']:,} training and {grid['test_images']:,} test images at "
        f"{grid['network']}. Tables 1 and 2 have {grid['rounds']} rounds of {grid['epochs']:g} "
        f"epochs.{longer}"
    )


def _curves(curves: dict[str, list[list[float]]], axes: Axes) -> None:
    for (method, curve), colour in zip(curves.items(), COLOURS, strict=False):
        axes.plot(
            [sent for sent, _ in curve[1:]], [right for _, right in curve[1:]], color=colour, label=method
        )
    axes.set(xscale="log", xlabel="Bytes up, from all clients", ylabel="Accuracy")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def _losses(rows: list[Row], axes: Axes) -> None:
    for method, colour in zip(_PLOTTED, COLOURS, strict=False):
        points = [(100 * row["loss"], row["accuracy"]) for row in rows if row["method"] == method]
        axes.plot(*zip(*points, strict=True), color=colour, marker="o", markersize=3, label=method)
    axes.set(xlabel="Messages lost, %", ylabel="Accuracy")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
