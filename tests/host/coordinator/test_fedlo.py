"""FedLO on the boards' tasks, and the rounds that every family shares."""

import json

import numpy as np
import pytest

from byre.coordinator.fedlo import FedLoRounds, risk_rate
from byre_node import frames
from byre_node.windowed.training.trainer import Trainer
from support.rig import Site, small_table, small_task

FEDLO = "strategy.name=fedlo", "strategy.local_steps=2"


def labels_by_step(site):
    return dict(map(tuple, site.store.db.execute("SELECT step, label FROM phases")))


def test_it_learns_from_four_byte_scores_and_one_upload_a_round(tmp_path):
    compiled = small_task(*FEDLO)
    site = Site(compiled, tmp_path, small_table(4, 1200))
    site.train()
    assert site.accuracy("f00", small_table(1, 1200, seed=1)) > 0.9
    labels = labels_by_step(site)
    replies = [frame for _, frame in site.log if frame.kind == frames.REPLY]
    assert {len(frame.body) for frame in replies if labels[frame.step] in ("gradient", "score")} == {4}
    uploads = [frame.step >> 8 for frame in replies if labels[frame.step] == "upload"]
    assert len(uploads) == len(set(uploads)) == list(labels.values()).count("gradient")
    assert not [frame for _, frame in site.log if frame.kind == frames.REFUSED]
    for farm in site.farms.values():
        assert 0.85 * compiled.budget < farm.node.ledger.most_spent() <= compiled.budget
    assert all(
        json.loads(row[0])["winner"]
        for row in site.store.db.execute("SELECT notes FROM phases WHERE label = 'upload'")
    )


def test_a_trial_whose_score_was_not_kept_cannot_be_uploaded(tmp_path, monkeypatch):
    site = Site(small_task(*FEDLO), tmp_path, small_table(2, 400))
    site.begin(insist=True)
    while site.engine.phase.label != "score":
        site.exchange()

    def power_cut(*_):
        raise OSError

    monkeypatch.setattr(Trainer, "keeps", power_cut)
    with pytest.raises(OSError):
        site.exchange()
    assert site.engine.phase.label == "gradient"
    assert (tmp_path / "f00/local").exists() and not (tmp_path / "f00/position").exists()


class Rigged(FedLoRounds):
    """A model is its own true score. The liar always claims the best, and uploads one a little worse."""

    def trial(self, model, progress):
        yield
        return {"liar": 1.0, "a": 0.6, "b": 0.5}

    def upload(self, model, winner):
        yield
        return model + (-0.02 if winner == "liar" else 0.01)

    def judge(self, model, without):
        yield
        return {node: float(model[0]) for node in ("liar", "a", "b") if node != without}


@pytest.mark.parametrize(("verify", "low", "high"), [(False, 0, 0.11), (True, 0.45, 1)])
def test_judges_stop_a_liar_from_wearing_the_model_down(verify, low, high):
    steps = Rigged().hold(np.array([0.5]), 20, verify)
    with pytest.raises(StopIteration) as end:
        while True:
            next(steps)
    assert low < end.value.value[0] < high


def test_the_risk_rate_falls_as_in_the_paper():
    assert [risk_rate(progress) for progress in (0, 0.5, 1)] == pytest.approx([0.5, 0.3, 0.1])
