"""The figures of an evaluation."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import f1_score, precision_recall_fscore_support, roc_auc_score

from byre.coordinator.events import pack_subject, unpack_subject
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
    precision, recall, f1, _ = precision_recall_fscore_support(
        labels, decided, average="binary", zero_division=0
    )
    has_both = len(np.unique(labels)) == 2
    return {
        "accuracy": float(np.mean(labels == decided)) if has_both else None,
        "precision": float(precision) if has_both and decided.any() else None,
        "recall": float(recall) if labels.any() else None,
        "f1": float(f1) if has_both else None,
        "auc": float(roc_auc_score(labels, values)) if has_both else None,
        "missed": float(np.mean(~decided[labels == 1])) if labels.any() else None,
        "mean_probability": float(values.mean()),
        "rate": float(labels.mean()),
    }


def of_alerts(compiled: Compiled, readings: Readings, truth: Truth, scores: Scores) -> list[dict[str, Any]]:
    """What a vet asks, of the alerts that the nodes really raised: audit triggers, and fixed limits."""
    alerts = scores.alerts
    limits = (alerts["kind"] == "limit") & alerts["about"].isin(limited_sensors(compiled, barn=False))
    rows = [{"method": "Byre", **_judge(compiled, readings, truth, alerts[alerts["kind"] == "risk"])}]
    if limited_sensors(compiled, barn=False):
        rows.append({"method": "Fixed limits", **_judge(compiled, readings, truth, alerts[limits])})
    healthy = scores.probabilities[truth.labels[scores.at] == 0]
    if len(healthy):
        above = readings[scores.at[scores.probabilities > np.quantile(healthy, SPECIFICITY)]]
        spans = pd.DataFrame({"series": above.series(), "from_ms": above.times_ms, "to_ms": above.times_ms})
        rows[0]["caught_at_99_specificity"] = float(_warnings_ms(truth.cases, spans).notna().mean())
    return rows


def _judge(compiled: Compiled, readings: Readings, truth: Truth, alerts: pd.DataFrame) -> dict[str, Any]:
    spans = _spans(readings, alerts)
    warnings_ms = _warnings_ms(truth.cases, spans)
    # An alert is false if it starts in a window known to be healthy, and no case explains it.
    windows = pd.DataFrame({"series": readings.series(), "from_ms": readings.times_ms, "label": truth.labels})
    healthy = spans.merge(windows[windows["label"] == 0], on=["series", "from_ms"]).reset_index()
    pairs = healthy.merge(truth.cases, on="series")
    explained = pairs[(pairs["to_ms"] >= pairs["start_ms"]) & (pairs["from_ms"] <= pairs["over_ms"])]
    days = np.sum(truth.labels == 0) * compiled.task.window.period / DAY_MS
    return {
        "cases": len(truth.cases),
        "caught": float(warnings_ms.notna().mean()),
        "hours_of_warning": float(warnings_ms.median() / HOUR_MS) if warnings_ms.notna().any() else None,
        "false_per_100_a_day": 100 * (len(healthy) - explained["index"].nunique()) / days if days else None,
    }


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
