"""Whether joining is worth it, in one sentence, from held-out figures alone."""

from typing import Any

ALONE, FIRST_WEEK, LIMITS = "Each node alone", "First-week score", "Fixed limits"
_PHRASES = {FIRST_WEEK: "the first-week score", ALONE: "training alone", LIMITS: "fixed limits"}
_UNKNOWN = "Whether joining is worth it was not measured"
_LUCK = 0.05


def of_run(facts: dict[str, Any]) -> str:
    evaluation = facts.get("evaluation")
    if not evaluation:
        return f"{_UNKNOWN}, as nothing held out was scored."
    if "lists" in evaluation:
        return of_lists(evaluation["lists"])
    if len(facts["nodes"]) == 1:
        return f"{_UNKNOWN}, as there is only one farm."
    key, title = next(iter(facts["measures"].items()), ("", ""))
    ours, *others = evaluation["results"]
    alone = next((row for row in others if "alone" in row["method"] and row.get(key) is not None), None)
    if not alone:
        return f"{_UNKNOWN}, as there is no held-out figure for training alone to compare with."
    answer = "looks worth it" if ours[key] > alone[key] else "does not look worth it"
    return f"Joining {answer}: held-out {title} is {ours[key]:.3f} together, and {alone[key]:.3f} alone."


def of_lists(rows: list[dict[str, Any]]) -> str:
    """Byre's row comes first. Limits list another number of animals, so they don't decide the answer."""
    ours, others = rows[0], {row["method"]: row for row in rows[1:]}
    if not ours["cases"]:
        return f"{_UNKNOWN}, as no case was held out; Byre listed {_listed(ours)} animals a day."
    rivals = [others[method] for method in (FIRST_WEEK, ALONE) if method in others]
    sure = [ours["caught"] - row["caught"] for row in rivals if row["p"] < _LUCK]
    answer = "Joining is not yet shown to be worth it"
    if sure and min(sure) < 0:
        answer = "Joining is not worth it on this data"
    elif rivals and len(sure) == len(rivals):
        answer = "Joining is worth it"
    beside = [
        f"{phrase} caught {row['caught']} ({_share(row)}) listing {row['listed_per_hundred']:.1f}"
        for method, phrase in _PHRASES.items()
        if (row := others.get(method))
    ]
    if absent := [phrase for method, phrase in _PHRASES.items() if method not in others]:
        beside.append(f"{' and '.join(absent)} could not be measured")
    return (
        f"{answer}: Byre caught {ours['caught']} of {ours['cases']} held-out cases ({_share(ours)}) while "
        f"listing {_listed(ours)} animals a day; {'; '.join(beside)}."
    )


def _share(row: dict[str, Any]) -> str:
    low, high = row["caught_interval"]
    return f"likely {100 * low:.0f} to {high:.0%}"


def _listed(row: dict[str, Any]) -> str:
    return f"{row['listed_per_hundred']:.1f} in 100"
