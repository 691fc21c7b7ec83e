"""The study's tables, with the paper's figures beside ours, and which of its claims hold."""

from functools import partial
from typing import Any

from matplotlib.axes import Axes

from byre.report.plots import COLOURS
from byre_emulation.studies.milk.dealing import data_sets
from byre_emulation.studies.runner import Plot, Report, Row, Setup, Table

Lines = dict[str, str]  # from a method's title to its job, and after a colon, its part of that job's result

_PAPERS_TARGETS = ("fat", "protein", "lactose")
# Validation R2, from the paper's Tables 1 and 3, on its own 712 mid-infrared spectra.
_PAPER = {
    "baselines:least squares": (0.8750, 0.6687, 0.9162),
    "baselines:pls": (0.9144, 0.6944, 0.9086),
    "central": (0.9112, 0.8309, 0.9339),
    "cnn:central": (0.9221, 0.7766, 0.9258),
    "sequential/blended": (0.9491, 0.8244, 0.9561),
    "baselines:fedavg": (0.8523, 0.8280, 0.9294),
    "baselines:fsvrg": (0.8604, 0.8305, 0.9117),
}
_BESIDE = {"Exact federated PLS": "exact", "Each client alone, PLS": "baselines:alone"}
_TABLES: dict[str, tuple[str, Lines]] = {
    "table1": (
        "Table 1: all the data in one place",
        {
            "Least squares": "baselines:least squares",
            "PLS": "baselines:pls",
            "NNPLS": "central",
            "CNN": "cnn:central",
            **_BESIDE,
        },
    ),
    "table3": (
        "Table 3: five clients",
        {
            "FL-NNPLS, the paper's blend": "sequential/blended",
            "FL-NNPLS": "sequential",
            "FedAvg": "baselines:fedavg",
            "FSVRG": "baselines:fsvrg",
            **_BESIDE,
        },
    ),
    "federation": (
        "Sequential against parallel",
        {
            "NNPLS, sequential": "sequential",
            "NNPLS, parallel": "parallel",
            "NNPLS, sequential, the paper's blend": "sequential/blended",
            "NNPLS, parallel, the paper's blend": "parallel/blended",
            "CNN, sequential": "cnn:sequential",
            "CNN, parallel": "cnn:parallel",
            **_BESIDE,
        },
    ),
    "imbalance": (
        "Clients of sizes 1 to 5",
        {
            "Sequential NNPLS, resampled": "uneven/resampled",
            "Sequential NNPLS, not resampled": "uneven/plain",
            "Sequential NNPLS, resampled, blended with zero-padded local PLS": "uneven/blended",
            "Exact federated PLS": "uneven/exact",
            "Each client alone, PLS": "uneven/baselines:alone",
        },
    ),
    "privacy": (
        "What noise costs",
        {
            "PLS, masked": "exact",
            **{f"PLS, epsilon {e}, seed {seed}": f"epsilon/{e}/{seed}" for e in (32, 8) for seed in range(3)},
            "NNPLS, epsilon 8": "epsilon/8/nnpls",
        },
    ),
}
_SWEPT = {
    "Exact federated PLS": "exact",
    "NNPLS, parallel": "parallel",
    "FedAvg": "baselines:fedavg",
    "Each client alone, PLS": "baselines:alone",
}
# The paper's claims, each as a method that should beat another.
_CLAIMS = {
    "NNPLS beats PLS": ("central", "baselines:pls"),
    "PLS beats least squares": ("baselines:pls", "baselines:least squares"),
    "NNPLS is at least as good as the CNN": ("central", "cnn:central"),
    "FL-NNPLS with its blend beats central NNPLS": ("sequential/blended", "central"),
    "FL-NNPLS with its blend beats FedAvg": ("sequential/blended", "baselines:fedavg"),
    "sequential beats parallel": ("sequential", "parallel"),
    "more clients do better": ("parallel", "clients/3/parallel"),
    "resampling helps unequal clients": ("uneven/resampled", "uneven/plain"),
}
_MARGIN = 0.005
_NOTES = [
    "Figures are R2 on every fourth cow, or every fourth day where no cows are named. The paper holds out "
    "random rows of other spectra, which are not public, so its figures show a pattern and are no target.",
    "The spectra are all one instrument's, so each client alone is tested on every held-out cow. Nodes "
    "correct the shared model only in the table of made-up instruments, where each is tested on its own.",
    "Exact PLS and NNPLS run on MicroPython nodes through a broker. NNPLS starts from federated PLS "
    "and takes a few steps of Adam a round, where the paper takes 1,000. With the paper's blend, each client "
    "first averages those weights with its own PLS model.",
    "Least squares, FedAvg, FSVRG and the CNN run in NumPy or PyTorch, on pooled principal components.",
]


def report(setup: Setup, results: dict[str, Any]) -> Report:
    tables, plots, findings = [], [], []
    for data in data_sets(setup):
        targets, find = list(data.compiled().task.targets), partial(_find, results, data.name)
        columns = {"method": "Method", **{f"r2_{name}": name.capitalize() for name in targets}}
        for name, (title, lines) in _TABLES.items():
            rows = [
                _row(data.name, method, key, found) for method, key in lines.items() if (found := find(key))
            ]
            shown = columns | _more_columns(name, targets, rows)
            tables.append(Table(f"{data.name}-{name}", f"{data.name}. {title}", shown, rows))
        sweep = [
            {"method": method, "data": data.name, "clients": clients, **found}
            for method, key in _SWEPT.items()
            for clients in (3, 5, 10)
            if (found := find(key if clients == 5 else f"clients/{clients}/{key}"))
        ]
        title = f"{data.name}. The same spectra over more clients"
        tables.append(Table(f"{data.name}-clients", title, columns | {"clients": "Clients"}, sweep))
        plots.append(Plot(title, partial(_paint_sweep, sweep)))
        plots.append(Plot(f"{data.name}. Five clients", partial(_paint_bars, tables[-5].rows)))
        if (instruments := _instruments(results, data.name, columns)).rows:
            tables.append(instruments)
        for claim, keys in _CLAIMS.items():
            first, second = ((find(key) or {}).get("r2") for key in keys)
            if first is not None and second is not None:
                gap = first - second
                verdict = (
                    "holds" if gap > _MARGIN else "is reversed" if gap < -_MARGIN else "shows no difference"
                )
                figures = f"mean R2 {first:.3f} against {second:.3f}"
                findings.append(f"{data.name}: the claim that {claim} {verdict} ({figures}).")
    notes = ["The spectra are synthetic, and say nothing of real milk."] * (setup.data is None)
    notes += ["This quick run has fewer components, rounds and trials than a full one."] * setup.quick
    return Report(tables, plots, findings, notes + _NOTES)


def _instruments(results: dict[str, Any], data: str, columns: dict[str, str]) -> Table:
    ways = {"byre": "Corrected on the node", "uncorrected": "The shared model", "alone": "Alone, PLS"}
    rows = [
        {"method": method, "data": data, "trial": job.removeprefix(start), "client": node["node"]}
        | {"samples": node["trained_on"], **node[way]}
        for job in sorted(results)
        if job.startswith(start := f"{data}/instruments/")
        for node in results[job]["nodes"]
        for way, method in ways.items()
    ]
    title = f"{data}. Each client's spectra with a made-up offset, gain and tilt"
    more = {"trial": "Protection and seed", "client": "Client", "samples": "Samples"}
    return Table(f"{data}-instruments", title, columns | more, rows)


def _find(results: dict[str, Any], data: str, key: str) -> Row | None:
    job, _, part = key.partition(":")
    result = results.get(f"{data}/{job}")
    return result[part] if result and part else result


def _row(data: str, method: str, key: str, found: Row) -> Row:
    paper = {f"paper_r2_{name}": r2 for name, r2 in zip(_PAPERS_TARGETS, _PAPER.get(key, ()), strict=False)}
    return {"method": method, "data": data, **found, **paper}


def _more_columns(table: str, targets: list[str], rows: list[Row]) -> dict[str, str]:
    columns = {f"paper_r2_{name}": f"Paper: {name}" for name in targets if table in ("table1", "table3")}
    columns |= {f"training_r2_{name}": f"Training: {name}" for name in targets if table == "table1"}
    columns |= {"uplink_kb": "kB up"} if table != "table1" else {}
    return {
        key: title
        for key, title in (columns | {"skipped": "Skipped"}).items()
        if any(key in row for row in rows)
    }


def _paint_sweep(rows: list[Row], axes: Axes) -> None:
    for method, colour in zip(_SWEPT, COLOURS, strict=False):
        own = [row for row in rows if row["method"] == method and row.get("r2") is not None]
        axes.plot(
            [row["clients"] for row in own], [row["r2"] for row in own], "o-", color=colour, label=method
        )
    axes.set(xlabel="Clients", ylabel="Mean R2", xticks=[3, 5, 10])
    axes.legend()


def _paint_bars(rows: list[Row], axes: Axes) -> None:
    rows = [row for row in reversed(rows) if row.get("r2") is not None]
    bars = axes.barh([row["method"] for row in rows], [max(0, row["r2"]) for row in rows], color=COLOURS[0])
    axes.bar_label(bars, [f"{row['r2']:.3f}" for row in rows], padding=4)
    axes.set(xlabel="Mean R2", xlim=(0, 1.15))
