"""The report's plots, as SVG."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Facts = dict[str, Any]
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#7f7f7f"]  # told apart by the colour-blind
_ALARM = "#c1272d"
STYLE: Any = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
    "axes.axisbelow": True,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "text.parse_math": False,  # a farm's name may have a dollar sign
}


def picture(paint: Callable[[Axes], None]) -> str:
    """The plot as a data URL."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has its own fonts
        figure = Figure(figsize=(5.4, 3.2), layout="constrained")
        paint(figure.subplots())
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def draw(facts: Facts) -> dict[str, str]:
    """Those that this run has the facts for."""
    painters = {
        "comparison": (_comparison, facts.get("measures")),
        "learning": (_learning, any("error" in entry for entry in facts["history"])),
        "clusters": (_clusters, True),
        "bytes": (_bytes, True),
        "privacy": (_privacy, facts["privacy"]),
    }
    return {
        name: picture(lambda axes, paint=paint: paint(axes, facts))  # type: ignore[misc]
        for name, (paint, wanted) in painters.items()
        if wanted
    }


def _series(facts: Facts, key: str) -> tuple[list[int], list[float]]:
    entries = [entry for entry in facts["history"] if key in entry]
    return [entry["round"] for entry in entries], [entry[key] for entry in entries]


def _comparison(axes: Axes, facts: Facts) -> None:
    rows = facts["evaluation"]["results"][::-1]
    measure, title = next(iter(facts["measures"].items()))
    colours = [COLOURS[0] if row["method"] == "Byre" else "#b9c2c9" for row in rows]
    bars = axes.barh(
        [row["method"] for row in rows], [max(0, row[measure] or 0) for row in rows], 0.6, color=colours
    )
    axes.bar_label(bars, fmt="%.3f", padding=4)
    axes.set(xlim=(0, 1.12), xticks=[0, 0.25, 0.5, 0.75, 1], xlabel=title)
    axes.grid(False, axis="y")


def _learning(axes: Axes, facts: Facts) -> None:
    axes.plot(*_series(facts, "error"), color=COLOURS[0], marker="o", markersize=3)
    axes.set(xlabel="Round", ylabel="Share wrong in training", ylim=(0, None))


def _clusters(axes: Axes, facts: Facts) -> None:
    nodes = facts["nodes"]
    placed = {name: node for name, node in nodes.items() if node["position"]}
    if not placed:
        shown = list(nodes)[:40]
        axes.bar([name[:12] for name in shown], [nodes[name]["units"] for name in shown], color=COLOURS[0])
        axes.tick_params(axis="x", labelrotation=90)
        axes.set(ylabel="Training units")
        axes.grid(False, axis="x")
        return
    for cluster in sorted({node["cluster"] for node in placed.values()} - {None}):
        points = [node["position"] for node in placed.values() if node["cluster"] == cluster]
        axes.scatter(
            *zip(*points, strict=True), color=COLOURS[cluster % len(COLOURS)], label=f"Cluster {cluster}"
        )
    if loose := {name: node for name, node in placed.items() if node["cluster"] is None}:
        points = [node["position"] for node in loose.values()]
        label = "Set aside" if any(node["excluded"] for node in loose.values()) else "In no cluster"
        axes.scatter(*zip(*points, strict=True), color=_ALARM, marker="x", label=label)
        for name, node in list(loose.items())[:12]:
            axes.annotate(name[:24], node["position"], xytext=(5, 4), textcoords="offset points", fontsize=8)
    axes.set(xticks=[], yticks=[])
    axes.margins(0.15)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def _bytes(axes: Axes, facts: Facts) -> None:
    for way, colour in zip(("up", "down"), COLOURS, strict=False):
        axes.step(*_series(facts, way), where="mid", color=colour, label=way.capitalize())
    axes.set(xlabel="Round", ylabel="Bytes, for the busiest node", ylim=(0, None))
    axes.legend(loc="upper left")


def _privacy(axes: Axes, facts: Facts) -> None:
    axes.plot(*_series(facts, "epsilon"), color=COLOURS[2], marker="o", markersize=3)
    axes.set(xlabel="Round", ylabel="Epsilon spent on a reading", ylim=(0, None))
