import zlib

import numpy as np
import pytest

from byre.coordinator.phases import NEWCOMER, Fit, Outcome, Standing
from byre.status.learning import verdict
from byre.store import retention
from byre.store.outcome import Gain
from byre.task import privacy
from byre.task.fields import DAY_MS
from byre.windowed.learning.benefit import measure_fit
from byre.windowed.learning.calibration import Calibration
from byre_node import frames
from byre_node.windowed.training.releases import BINS, UNIT
from support import wait_until
from support.served import serving


def add_model(site, level):
    def add(coordinator):
        store, compiled = coordinator.store, coordinator.compiled
        campaign = store.begin_campaign(compiled.id, {"nodes": [], "train": True})
        store.open_phase(campaign, campaign.first_round << 8, "gradient", 0)
        outcome = Outcome(models={-1: [level] * compiled.parameters}, holdings={NEWCOMER: (-1, "")})
        store.end_campaign(campaign, outcome)

    site.act(add)


def test_a_pin_outlasts_a_restart_and_reaches_a_node_that_was_away(dairy, broker, tmp_path):
    with serving(dairy, broker, tmp_path) as site:
        add_model(site, 1)
        add_model(site, 2)
        site.visitor("op").api("/learning", {"action": "pin", "model": 1})
    with serving(dairy, broker, tmp_path) as site:
        site.status("n1")
        adopt = wait_until(lambda: [frame for _, frame in site.down if frame.kind == frames.ADOPT])[0]
        assert adopt.model == zlib.crc32(bytes([1] * dairy.parameters))
        site.visitor("op").api("/learning", {"action": "train"}, status=400)
        assert site.rows("SELECT count(*) FROM audit WHERE kind = 'training'") == [(3,)]


def test_old_rounds_go_but_those_of_the_last_models_stay(site):
    for level in range(retention.KEPT_MODELS + 2):
        add_model(site, level)
    site.ahead_ms = (retention.KEPT_CAMPAIGN_DAYS + 1) * DAY_MS
    wait_until(lambda: not site.act(lambda coordinator: retention.prune(coordinator.store)))
    assert site.rows("SELECT count(*) FROM phases") == [(retention.KEPT_MODELS,)]
    operator = site.visitor("op")
    assert (
        "no longer kept"
        in operator.api("/learning", {"action": "roll-back", "model": 2}, status=400)["error"]
    )
    operator.api("/learning", {"action": "roll-back", "model": 3})
    assert operator.api("/learning")["model"] == 3


@pytest.mark.parametrize(("shift", "cases"), [(0, 40), (0, 300), (5, 60), (5, 300)])
def test_a_farms_fit_is_within_its_stated_error_despite_the_noise(shift, cases):
    rng, cost, totals = np.random.default_rng(0), 150_000, np.array([2000.0, cases])
    shares = np.exp(-(((np.arange(BINS) - [[12], [12 + shift]]) / 3) ** 2) / 2)
    shares /= shares.sum(axis=1, keepdims=True)
    fits = []
    for _ in range(200):
        counts = np.array([rng.multinomial(total, row) for total, row in zip(totals, shares, strict=True)])
        noisy = counts + rng.normal(0, privacy.deviation(np.sqrt(2), cost), counts.shape)
        fits.append(measure_fit(UNIT * noisy.ravel(), totals, cost))
    truth = Calibration(1, 0, shares).auc
    assert np.mean([abs(fit.auc - truth) < 2 * fit.error for fit in fits]) > 0.9


def test_only_held_out_evidence_says_whether_joining_helps():
    assert verdict(Standing(fit=Fit(cases=500, auc=0.99, error=0.01)))[0] == "unknown"
    said = [
        verdict(Standing(gain=Gain(units=99, slope=slope, error=0.01, bend=0.01)))[0]
        for slope in (0.05, 0.01, -0.05)
    ]
    assert said == ["yes", "unknown", "no"]
