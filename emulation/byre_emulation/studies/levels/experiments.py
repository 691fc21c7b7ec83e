"""The paper's own tables and figures, with ours beside them."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from byre.images.metrics import MEASURES
from byre.report.plots import COLOURS
from byre_emulation.studies.levels import networks, paper
from byre_emulation.studies.runner import Plot, Report, Row, Setup, Table, verdict

_ALIKE = 0.01  # of F1-W


def under(prefix: str, results: dict[str, Any]) -> dict[tuple[str, ...], Any]:
    """The results whose job is named PREFIX/..., by the rest of the name."""
    return {
        tuple(key.split("/")[1:]): result for key, result in results.items() if key.startswith(f"{prefix}/")
    }


def _beside_the_paper(*keys: str) -> dict[str, str]:
    return {name: title for key in keys for name, title in ((key, MEASURES[key]), (f"paper_{key}", "Paper"))}


def add_sweeps(built: Report, setup: Setup, results: dict[str, Any]) -> None:
    swept = [
        {"method": f"Ratio {ratio}", "ratio": float(ratio), "threshold": float(threshold), **figures}
        | paper.sweep(float(ratio), float(threshold))
        for (ratio,), thresholds in under("ratio", results).items()
        for threshold, figures in thresholds.items()
    ]
    if not swept:
        return
    columns = {"method": "Cross-entropy's share", "threshold": "Threshold"}
    columns |= _beside_the_paper("f1_weighted", "f1_weighted_no_background")
    built.tables.append(
        Table("table2", "Table 2: the loss ratio and the threshold, on pooled data", columns, swept)
    )
    best = max(swept, key=lambda row: row["f1_weighted"])
    built.findings.append(
        f"The best F1-W comes at loss ratio {best['ratio']:g} and threshold {best['threshold']:g}; the "
        "paper has 0.5 and 0."
    )

    rows = {}
    for (count, is_many, is_even), figures in under("clients", results).items():
        clients, many, even = case = int(count), is_many == "True", is_even == "True"
        crops = networks.MANY_CROPS if many else networks.FEW_CROPS
        row = {"method": f"FedAvg, {clients} clients", "clients": clients, "crops": crops, "even": even}
        rows[case] = row | figures | paper.federated(*case)
    counted = [row for (_, many, even), row in rows.items() if even and not many]
    uneven = [rows[case] for case in sorted(rows) if case[0] in (2, 32)]
    measures = _beside_the_paper(
        "precision", "recall", "f1_weighted", "f1_weighted_no_background", "f1_macro"
    )
    built.tables.append(
        Table("table5", "Table 5: the number of clients", {"method": "Method", **measures}, counted)
    )
    columns = {"method": "Method", "crops": "Crops", "even": "Even sizes", **measures}
    built.tables.append(Table("table6", "Table 6: uneven sizes, and more crops", columns, uneven))
    built.plots.append(
        Plot(
            "F1-W as clients multiply", partial(_clients, counted), "The paper's data is another, and easier."
        )
    )

    f1 = {case: row["f1_weighted"] for case, row in rows.items()}
    if counted and not setup.quick:  # a quick run is too short to judge the paper by
        first, last = counted[0], counted[-1]
        by_size = [
            f1[clients, many, False] - f1[clients, many, True] for clients, many, even in f1 if not even
        ]
        by_crops = [f1[clients, True, even] - f1[clients, False, even] for clients, many, even in f1 if many]
        built.findings.append(
            f"That more clients learn less {verdict(last['f1_weighted'] < first['f1_weighted'] - _ALIKE)}: "
            f"F1-W goes from {first['f1_weighted']:.3f} with {first['clients']} to "
            f"{last['f1_weighted']:.3f} with {last['clients']}. That uneven sizes do no harm "
            f"{verdict(np.mean(by_size) > -_ALIKE)} ({np.mean(by_size):+.3f}). That more crops do "
            f"harm {verdict(np.mean(by_crops) < -_ALIKE)} ({np.mean(by_crops):+.3f})."
        )
    built.notes.append(
        f"Tables 2, 5 and 6 are plain FedAvg with no noise, once, for {networks.sweep_rounds(setup)} "
        "one-epoch rounds, with tiles dealt at random; uneven sizes rise linearly. They keep the "
        f"{networks.FEW_CROPS} or {networks.MANY_CROPS} commonest crops, for the paper's 10 and 20, and "
        "make the other labelled pixels background. The paper has 4,792 Belgian patches of 256 by 256 "
        "pixels, all labelled and mostly background, and 20 rounds of 10 epochs: compare the trends, not "
        "the figures."
    )


def add_balance(built: Report, results: dict[str, Any]) -> None:
    levels = {level: crops for found in under("balance", results).values() for level, crops in found.items()}
    if not levels:
        built.notes.append(
            "The paper's comparison of sizes needs eurostat/crops.csv.gz in the --data folder."
        )
        return
    rows: list[Row] = [
        {
            "method": level,
            "crops": len(crops["gini"]),
            **{key: float(np.mean(each)) for key, each in crops.items()},
        }
        for level, crops in levels.items()
    ]
    columns = {
        "method": "Level",
        "crops": "Crops",
        "clients": "Clients",
        "share_deviation": "Deviation of shares",
        "gini": "Gini",
    }
    note = (
        "Each crop's area, divided among the clients that grow it, as a mean over years and then crops. "
        "The paper plots the deviation and gives no figures; we take its normalising to mean shares of the "
        "total. Fields, if shown, are those of the scenes, where the paper's are Belgium's."
    )
    built.tables.append(
        Table("balance", "Figure 10: the balance of sizes across Europe", columns, rows, note)
    )
    built.plots.append(Plot("Figure 10: crops by the deviation of shares", partial(_deviations, levels)))
    worst = {key: max(rows, key=lambda row: row[key])["method"] for key in ("share_deviation", "gini")}
    built.findings.append(
        f"That countries are the least balanced {verdict(worst['share_deviation'].startswith('Macro'))} by "
        "the paper's measure, which falls as clients multiply. By Gini's, which does not, it "
        f"{verdict(worst['gini'].startswith('Macro'))}: "
        + ", ".join(f"{row['method'].partition(': ')[2]} {row['gini']:.2f}" for row in rows)
        + "."
    )


def _clients(rows: list[Row], axes: Axes) -> None:
    for key, label, colour in (
        ("f1_weighted", "Ours", COLOURS[0]),
        ("paper_f1_weighted", "Paper", COLOURS[-1]),
    ):
        axes.plot(
            [str(row["clients"]) for row in rows], [row[key] for row in rows], "o-", color=colour, label=label
        )
    axes.set(xlabel="Clients", ylabel="F1-W", ylim=(0, 1))
    axes.legend()


def _deviations(levels: dict[str, Any], axes: Axes) -> None:
    deviations = [crops["share_deviation"] for crops in levels.values()]
    axes.hist(deviations, bins=12, color=COLOURS[: len(levels)], label=list(levels))
    axes.set(xlabel="Standard deviation of the clients' shares", ylabel="Crops")
    axes.legend()
