"""Illness shows before its diagnosis: more to a model on each cow's baseline than to limits, and not plainly.

Run with -s to print the figures in docs/reference/simulator.md.
"""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from byre_emulation.simulator import simulate

SENSORS = ["body_temp_c", "activity_g", "milk_ph"]


def hourly_windows(seed):
    """Hourly means on the sound farms, and the number of the cow's case until it is diagnosed, or else 0."""
    run = simulate(seed=seed, case_rate=10)
    sound = run.farms.query("quirk == 'none'")["farm"]
    readings = run.readings.loc[run.readings["farm"].isin(sound), ["cow", "time", *SENSORS]]
    readings = readings[readings["body_temp_c"] < 45]
    hours = readings.groupby(["cow", readings["time"].dt.floor("h")])[SENSORS].mean().reset_index()
    hours["activity_g"] = np.log(hours["activity_g"])
    baseline = hours.groupby("cow")[SENSORS].transform(lambda past: past.rolling(168, 48).median().shift())
    number, treated = np.zeros(len(hours), int), np.zeros(len(hours), bool)
    cows, times = hours["cow"].astype(int).to_numpy(), hours["time"].to_numpy()
    for case in run.cases.itertuples():
        hers = cows == int(case.cow)
        number[hers & (times >= case.onset) & (times < case.diagnosed)] = case.Index + 1
        treated |= hers & (times >= case.diagnosed) & (times < case.recovered)
    keep = ~treated & baseline["body_temp_c"].notna()
    return hours.loc[keep, SENSORS], (hours[SENSORS] - baseline)[keep].fillna(0), number[keep]


def model_scores(train, train_ill, test):
    centre, spread = train.mean(), train.std()
    model = LogisticRegression().fit(((train - centre) / spread).fillna(0), train_ill)
    return model.decision_function(((test - centre) / spread).fillna(0))


def test_a_baseline_model_beats_fixed_limits_without_being_perfect():
    train_raw, train_change, train_case = hourly_windows(seed=1)
    raw, change, case = hourly_windows(seed=2)
    train_ill, ill = train_case > 0, case > 0
    scores = {
        "limits": (raw["body_temp_c"] > 39.5) | (raw["milk_ph"] > 6.8) | (raw["activity_g"] > np.log(2.5)),
        "raw": model_scores(train_raw, train_ill, raw),
        "baseline": model_scores(train_change, train_ill, change),
    }
    auc = pd.Series({name: roc_auc_score(ill, score) for name, score in scores.items()})
    for name, score in scores.items():
        alert = np.asarray(score if name == "limits" else score > np.quantile(score[~ill], 0.99))
        caught = pd.Series(alert[ill]).groupby(case[ill]).any()
        print(f"\n{name}: AUC {auc[name]:.2f}, {alert[~ill].mean():.1%} of healthy hours alert")
        print(f"{caught.mean():.0%} of {len(caught)} cases caught")
    assert auc["limits"] + 0.1 < auc["baseline"]
    assert auc["raw"] + 0.03 < auc["baseline"]
    assert 0.75 < auc["baseline"] < 0.95
