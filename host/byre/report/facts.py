"""What a finished run's store and ledgers say."""

import json
import math
from contextlib import closing
from typing import Any

from byre.coordinator.phases import Outcome, Standing
from byre.report.runs import FORMAT, Run
from byre.store import alert_rows, training_rows
from byre.store.store import Store
from byre.task import Compiled, privacy

_MASKING_ASSUMES = "a coordinator that follows the protocol"


def gather(run: Run[Any]) -> dict[str, Any]:
    compiled, settings = run.compiled, run.compiled.task.privacy
    with closing(Store(run.database)) as store:
        outcome = store.last_outcome(compiled.id) or Outcome()
        phases, traffic = (
            training_rows.all_phases(store.db),
            training_rows.traffic_by_node_and_round(store.db),
        )
        refusals, alerts = training_rows.refusals(store.db), alert_rows.counts_by_kind(store.db)
        herds = [json.loads(row["status"]).get("animals") for row in store.nodes().values()]

    history: dict[int, dict[str, Any]] = {}
    for phase in phases:
        entry = history.setdefault(
            phase["round"], {"round": phase["round"], "phases": [], "up": 0, "down": 0}
        )
        entry["phases"].append(phase["label"])
        entry |= json.loads(phase["notes"])
    totals = {node: {"up": 0, "down": 0} for node in run.nodes.values()}
    for row in traffic:
        for way in ("up", "down"):
            totals[row["node"]][way] += row[way]
            history[row["round"]][way] = max(history[row["round"]][way], row[way])
    for entry in history.values():
        spent = entry.pop("spent", 0)
        entry["epsilon"] = _epsilon(spent, settings.delta) if compiled.budget else None

    # What was spent is read from the nodes' own ledgers, not from what the coordinator asked for.
    spent = max(compiled.most_spent(run.private(node) / "data") for node in totals)
    return {
        "format": FORMAT,
        "task": compiled.task.name,
        "strategy": compiled.task.strategy.name,
        "rounds": len(history),
        "ready": bool(outcome.memory.get("ready")),
        "waiting": outcome.waiting,
        "correction": outcome.gain and outcome.gain.share,
        "privacy": {"epsilon": _epsilon(spent, settings.delta), "delta": settings.delta}
        if compiled.budget
        else None,
        "privacy_of_groups": _groups(compiled, [size for size in herds if size]),
        "protection": compiled.protection,
        **({"protection_assumes": _MASKING_ASSUMES} if compiled.protection == "masking" else {}),
        "bytes": {
            f"{way}link_per_round": math.ceil(max(node[way] for node in totals.values()) / len(history))
            for way in ("up", "down")
        },
        "nodes": {
            name: _node(node, outcome.nodes.get(node, Standing()), refusals.get(node))
            for name, node in run.nodes.items()
        },
        "alerts": alerts,
        "history": list(history.values()),
    }


def _groups(compiled: Compiled, herds: list[int]) -> list[dict[str, Any]]:
    """For a full herd, and for the run's smallest, in which more of each animal's readings are kept."""
    sizes = dict.fromkeys([compiled.most_animals, min(herds, default=compiled.most_animals)])
    return [
        {"of": name, "title": privacy.GROUPS[name], "animals": size or None, "epsilon": epsilon}
        for size in sizes
        for name, epsilon in compiled.group_epsilons(size).items()
    ]


def _epsilon(spent: int, delta: float) -> float:
    return math.ceil(privacy.epsilon(spent, delta) * 1000) / 1000


def _node(node: str, standing: Standing, refusal: str | None) -> dict[str, Any]:
    return {
        "id": node,
        "cluster": standing.cluster,
        "excluded": standing.excluded is not None,
        "reason": standing.excluded,
        "refused": refusal,
        "units": round(standing.units),
        "position": standing.position,
    }
