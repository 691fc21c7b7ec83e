"""What training did, and what each farm gets from it. With `only`, nothing of any other farm is read."""

import json
import math
from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from byre.coordinator.hub import View
from byre.coordinator.phases import Standing
from byre.store import alert_rows, node_rows, training_rows
from byre.store.retention import KEPT_MODELS
from byre.store.store import model_number, setting
from byre.task import privacy, words
from byre.task.fields import DAY_MS

WARNED_DAYS = 90
_KNOTS = 16
_SURE = 2  # standard errors


@dataclass
class Member:
    node: str
    farm: str
    standing: Standing
    status: dict[str, Any]


@cache
def epsilon_curve(budget: int, delta: float) -> tuple[list[float], list[float]]:
    """Epsilon against the root of what is spent. It is nearly straight, and the accountant is slow."""
    costs = [round(budget * (knot / _KNOTS) ** 2) for knot in range(_KNOTS + 1)]
    return [math.sqrt(cost) for cost in costs], [privacy.epsilon(cost, delta) for cost in costs]


def epsilon(view: View, spent: int) -> float | None:
    """None with privacy off, or for a node that has spent more than this task allows."""
    budget, delta = view.compiled.budget, view.compiled.task.privacy.delta
    if not budget or spent > budget:
        return None
    return round(float(np.interp(math.sqrt(spent), *epsilon_curve(budget, delta))), 2)


def overview(
    view: View, only: str | None, campaign: int | None = None
) -> tuple[dict[str, Any], list[Member]]:
    """The rounds shown are those of `campaign`, or else of the one under way, or of the current model's."""
    db, task = view.db, view.compiled.id
    outcome, current = training_rows.last_result(db, task)
    models, latest = training_rows.models(db, task, KEPT_MODELS), training_rows.last_training(db, task)
    training = bool(latest and not latest["ended"])
    made = next((model for model in models if model["number"] == current), None)
    if campaign is None and latest:
        campaign = made["campaign"] if made and not training else latest["id"]
    members = [
        Member(name, farm, Standing.model_validate(outcome["nodes"].get(name, {})), json.loads(status))
        for name, farm, status in node_rows.in_service(db, only)
    ]
    if latest and training:  # a node's status may be ten minutes old, and rounds take seconds
        paid = training_rows.spent_so_far(db, latest["id"])
        for member in members:
            member.status["spent"] = max(member.status.get("spent", 0), paid.get(member.node, 0))
    numbers = training_rows.model_numbers(db, _oldest(models))
    holding = Counter(numbers.get(member.status.get("model")) for member in members)
    for model in models:
        model["nodes"] = holding[model["number"]]
    pinned = setting(db, "pinned")
    lacking = [each.node for each in members if pinned and numbers.get(each.status.get("model")) != pinned]
    rounds, steps = _rounds(view, campaign, only)
    spent = setting(db, "spent") or 0  # by the run that the site began from
    return {
        "model": current,
        "auc": made and made["auc"],
        "pinned": pinned,
        "lacking_pinned": lacking,
        "paused": bool(setting(db, "paused")),
        "training": training,
        "waiting": outcome.get("waiting"),
        "correction": (outcome.get("gain") or {}).get("share"),
        "epsilon": epsilon(view, max([spent, *(member.status.get("spent", 0) for member in members)])),
        "budget": view.compiled.task.privacy.epsilon,
        "models": models,
        "campaign": campaign,
        "steps": steps,
        "rounds": rounds,
    }, members


def set_aside(view: View, nodes: list[str]) -> str | None:
    """Why the last training left out any of these nodes, if it did."""
    return training_rows.reason_set_aside(view.db, view.compiled.id, nodes)


def participation(view: View, member: Member, steps: dict[str, int]) -> dict[str, Any]:
    standing = member.standing
    rounds, up, down, refusal = training_rows.part_taken(view.db, member.node, steps)
    cases, by_model, by_limits = _warned(view, member.farm)
    helps, why = verdict(standing)
    return {
        "farm": member.farm,
        "node": member.node,
        "model": model_number(view.db, member.status.get("model", 0)),
        "cluster": standing.cluster,
        "set_aside": standing.excluded,
        "rounds": rounds,
        "refused": refusal,
        "bytes_up": int(up),
        "bytes_down": int(down),
        "epsilon": epsilon(view, member.status.get("spent", 0)),
        "fit": standing.fit and standing.fit.model_dump(),
        "helps": helps,
        "why": why,
        "recorded_cases": cases,
        "warned_by_model": by_model,
        "warned_by_limits": by_limits,
    }


def verdict(standing: Standing) -> tuple[str, str]:
    """Whether joining helps, by the windows that training left out. Fit to the others is no evidence."""
    gain = standing.gain
    if standing.excluded:
        return "unknown", "Set aside, so it scores with the fleet's model, unchecked"
    if gain is None:
        return "unknown", "Not measured on windows that training left out"
    if not gain.share:
        return "unknown", "No correction was adopted, so it has the first-week score"
    better = gain.slope - gain.share * gain.bend / 2
    if better > _SURE * gain.error:
        return "yes", "On its held-out windows the model beats the first-week score"
    if better < -_SURE * gain.error:
        return "no", "On its held-out windows the model is worse; check its sensors and records"
    return "unknown", "Too few cases to tell the model from the first-week score"


def _warned(view: View, farm: str) -> tuple[int, ...]:
    if not view.compiled.has_risk:
        return 0, 0, 0
    compiled, since_ms = view.compiled, view.now_ms - WARNED_DAYS * DAY_MS
    return alert_rows.warned_cases(
        view.db, farm, compiled.target_name, words.sensors(compiled), since_ms, compiled.warning_ms
    )


def _oldest(models: list[dict[str, Any]]) -> int:
    return models[-1]["number"] if models else 0


def _rounds(
    view: View, campaign: int | None, only: str | None
) -> tuple[list[dict[str, Any]], dict[str, int]]:
    phases = training_rows.phases(view.db, campaign)
    steps = {"first": phases[0]["step"], "last": phases[-1]["step"]} if phases else {"first": 0, "last": 0}
    traffic = training_rows.traffic_by_step(view.db, steps, only)
    rounds: dict[int, dict[str, Any]] = {}
    for phase in phases:
        blank = {"phases": [], "asked": 0, "answered": 0, "bytes_up": 0, "bytes_down": 0, "error": None}
        entry = rounds.setdefault(phase["step"] >> 8, {"round": len(rounds) + 1, "epsilon": None, **blank})
        notes = json.loads(phase["notes"])
        entry["phases"].append(phase["label"])
        entry["error"] = notes.get("error", entry["error"])
        if "spent" in notes:
            entry["epsilon"] = epsilon(view, notes["spent"])
        if row := traffic.get(phase["step"]):
            entry["asked"] = max(entry["asked"], row["asked"])
            entry["answered"] = max(entry["answered"], int(row["answered"]))
            entry["bytes_up"] += row["up"]
            entry["bytes_down"] += row["down"]
    return list(rounds.values()), steps
