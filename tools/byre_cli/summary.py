"""A run's closing summary, and its pass or fail."""

from pathlib import Path
from typing import Any

Facts = dict[str, Any]
_MEASURES_SHOWN = 3
COSTS = ("uplink_per_round", "downlink_per_round", "epsilon", "excluded")
_NO_NOISE = {"none": "off", "masking": "masking: the coordinator sees only totals over all the nodes"}


def print_summary(facts: Facts, folder: Path) -> None:
    nodes, privacy, traffic = facts["nodes"], facts["privacy"], facts["bytes"]
    clusters = {node["cluster"] for node in nodes.values()} - {None}
    print(facts["verdict"])
    print(f"Trained {facts['task']} on {facts['data']}")
    lines = [
        (
            "Fleet",
            f"{len(nodes)} node{'s' * (len(nodes) > 1)} on {facts['target']}, {facts['rounds']} rounds, "
            f"clusters: {len(clusters)}",
        ),
        (
            "Privacy",
            f"epsilon {privacy['epsilon']:.2f}, delta {privacy['delta']:g}, in total for each reading"
            if privacy
            else _NO_NOISE[facts["protection"]],
        ),
        (
            "Bytes",
            f"{traffic['uplink_per_round']} up, {traffic['downlink_per_round']} down, a node and round",
        ),
    ]
    lines += [
        ("Set aside", f"{name!r}: {node['reason']}") for name, node in nodes.items() if node["excluded"]
    ]
    lines += [("Refused", f"{name!r}: {node['refused']}") for name, node in nodes.items() if node["refused"]]
    if problems := facts.get("data_problems"):
        kinds = ", ".join(dict.fromkeys(f"{each['column']} {each['kind']}".strip() for each in problems))
        lines.append(("Data problems", f"{kinds}; see the report"))
    if not facts["ready"]:
        lines.append(("No model", f"training waits for {facts['waiting']}"))
    evaluation = facts.get("evaluation", {})
    for row in evaluation.get("results", ()):
        shown = [(title, row.get(key)) for key, title in facts["measures"].items()][:_MEASURES_SHOWN]
        figures = (f"{title} {figure:.3f}" for title, figure in shown if figure is not None)
        lines.append((row["method"], ", ".join(figures) or "not measured"))
    for row in evaluation.get("alerts", ()):
        false = row["false_per_100_a_day"]
        cost = "false ones not measured" if false is None else f"{false:.1f} false for 100 animals a day"
        lines.append((f"{row['method']} alerts", f"{row['caught']:.0%} of {row['cases']} cases, {cost}"))
    lines.append(("Report", str(folder / "report.html")))
    for title, text in lines:
        print(f"  {title:<20}{text}", flush=True)


def failures(facts: Facts, at_least: list[tuple[str, float]], at_most: list[tuple[str, float]]) -> list[str]:
    figures = facts.get("evaluation", {}) | facts["bytes"]
    figures["epsilon"] = facts["privacy"]["epsilon"] if facts["privacy"] else float("inf")
    figures["excluded"] = sum(node["excluded"] for node in facts["nodes"].values())
    found = []
    for bounds, sign, word in ((at_least, 1, "under"), (at_most, -1, "over")):
        for name, bound in bounds:
            if figures.get(name) is None:
                found.append(f"{name} could not be measured")
            elif sign * figures[name] < sign * bound:
                found.append(f"{name} is {figures[name]:.4g}, {word} {bound:g}")
    return found
