"""The figures of an evaluation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import f1_score

from byre.coordinator.events import pack_subject, unpack_subject
from byre.report.verdict import LIMITS
from byre.task.fields import DAY_MS, HOUR_MS
from byre.windowed import Compiled
from byre.windowed.readings import Readings
from byre_emulation.windowed.evaluation.truth import Truth, limited_sensors
from byre_emulation.windowed.scoring import Scores

SPECIFICITY = 0.99


def of_windows(
    labels: NDArray[Any], values: NDArray[Any], yes_no: bool, listed: NDArray[np.bool_] | None = None
) -> dict[str, float | None]:
    """`values` are classes, or probabilities of yes, which one half decides unless there is a list.

    A figure that these labels can't show is None.
    """
    if not yes_no:
        f1 = f1_score(labels, values, average="macro", zero_division=0)
        return {"accuracy": float(np.mean(labels == values)), "f1": float(f1)}
    decided = values >= 0.5 if listed is None else listed
    cases, right = int(np.count_nonzero(labels)), int(np.count_nonzero(decided[labels == 1]))
    flagged, has_both = int(np.count_nonzero(decided)), 0 < cases < len(labels)
    return {
        "accuracy": float(np.mean(labels == decided)) if has_both else None,
        "precision": right / flagged if has_both and flagged else None,
        "recall": right / cases if cases else None,
        "f1": 2 * right / (cases + flagged) if has_both else None,
        "auc": _auc(values[labels == 1], values[labels == 0]) if has_both else None,
        "missed": 1 - right / cases if cases else None,
        "mean_probability": float(values.mean(dtype=float)),
        "rate": float(labels.mean()),
    }


def _auc(ill: NDArray[Any], healthy: NDArray[Any]) -> float:
    """The share of pairs that are in the right order. This is far quicker than a whole curve."""
    ill, healthy = np.sort(ill), np.sort(healthy)
    below = np.searchsorted(healthy, ill, "left") + np.searchsorted(healthy, ill, "right")
    return float(below.mean() / (2 * len(healthy)))


@dataclass(frozen=True)
class AlertTally:
    """Of the alerts that some farms' nodes really raised."""

    warnings_ms: dict[str, NDArray[np.float64]]  # by method, for each case; NaN if it was missed
    false: dict[str, int]
    healthy_days: float
    healthy_scores: NDArray[np.float32]
    peak_scores: NDArray[np.float32]  # of each case, or -1


def tally_alerts(compiled: Compiled, readings: Readings, truth: Truth, scores: Scores) -> AlertTally:
    alerts, sensors = scores.alerts, limited_sensors(compiled, barn=False)
    kinds = {"Byre": alerts["kind"] == "risk"}
    if sensors:
        kinds[LIMITS] = (alerts["kind"] == "limit") & alerts["about"].isin(sensors)
    spans = {method: _spans(readings, alerts[chosen]) for method, chosen in kinds.items()}
    series, probabilities = readings.series(), scores.probabilities.astype(np.float32)
    hers, times_ms = pd.Series(scores.at).groupby(series[scores.at]).indices, readings.times_ms[scores.at]
    peaks = [
        probabilities[at][(times_ms[at] >= start_ms) & (times_ms[at] <= end_ms)].max(initial=-1)
        for animal, start_ms, end_ms in truth.cases[["series", "start_ms", "end_ms"]].to_numpy()
        for at in [hers.get(animal, slice(0))]
    ]
    return AlertTally(
        {method: _warnings_ms(truth.cases, each).to_numpy(float) for method, each in spans.items()},
        {method: _count_false(readings, truth, each) for method, each in spans.items()},
        np.sum(truth.labels == 0) * compiled.task.window.period / DAY_MS,
        probabilities[truth.labels[scores.at] == 0],
        np.array(peaks, np.float32),
    )


def of_alerts(tallies: list[AlertTally]) -> list[dict[str, Any]]:
    """What a vet asks, of Byre's alerts and of those from fixed limits."""
    days, rows = sum(each.healthy_days for each in tallies), []
    for method in tallies[0].false:
        warnings_ms = np.concatenate([each.warnings_ms[method] for each in tallies])
        caught_ms, false = warnings_ms[~np.isnan(warnings_ms)], sum(each.false[method] for each in tallies)
        rows.append(
            {
                "method": method,
                "cases": len(warnings_ms),
                "caught": len(caught_ms) / len(warnings_ms),
                "hours_of_warning": float(np.median(caught_ms) / HOUR_MS) if len(caught_ms) else None,
                "false_per_100_a_day": 100 * false / days if days else None,
            }
        )
    if len(healthy := np.concatenate([each.healthy_scores for each in tallies])):
        peaks = np.concatenate([each.peak_scores for each in tallies])
        rows[0]["caught_at_99_specificity"] = float(np.mean(peaks > np.quantile(healthy, SPECIFICITY)))
    return rows


def _count_false(readings: Readings, truth: Truth, spans: pd.DataFrame) -> int:
    """An alert is false if it starts in a window known to be healthy, and no case explains it."""
    near = (truth.labels == 0) & pd.Index(readings.times_ms).isin(spans["from_ms"])
    windows = pd.DataFrame({"series": readings.series()[near], "from_ms": readings.times_ms[near]})
    healthy = spans.merge(windows, on=["series", "from_ms"]).reset_index()
    pairs = healthy.merge(truth.cases, on="series")
    explained = pairs[(pairs["to_ms"] >= pairs["start_ms"]) & (pairs["from_ms"] <= pairs["over_ms"])]
    return len(healthy) - int(explained["index"].nunique())


def _spans(readings: Readings, alerts: pd.DataFrame) -> pd.DataFrame:
    """Each alert's animal, start and end."""
    codes = {unpack_subject(pack_subject(name)): i for i, name in enumerate(readings.subjects.categories)}
    nodes = readings.nodes.categories.get_indexer(alerts["node"]).astype(np.int64)
    series = nodes * len(readings.subjects.categories) + alerts["subject"].map(codes).to_numpy(np.int64)
    events = pd.DataFrame({"series": series, "from_ms": alerts["time_ms"].to_numpy(np.int64)})
    rules = np.where(alerts["kind"] == "risk", "", alerts["about"])
    events["to_ms"] = events.groupby(["series", rules])["from_ms"].shift(-1).fillna(readings.times_ms.max())
    return events[~alerts["ended"].to_numpy(bool)]


def _warnings_ms(cases: pd.DataFrame, spans: pd.DataFrame) -> pd.Series:
    """For each case, how long before its end an alert was first on; NaN if none was."""
    pairs = cases.reset_index().merge(spans, on="series")
    pairs = pairs[(pairs["to_ms"] >= pairs["start_ms"]) & (pairs["from_ms"] <= pairs["end_ms"])]
    leads = pairs["end_ms"] - np.maximum(pairs["from_ms"], pairs["start_ms"])
    return leads.groupby(pairs["index"]).max().reindex(cases.index)
