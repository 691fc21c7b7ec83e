"""The Rounds rows of the field's failures, with real nodes and an injected clock."""

import random
import re
import struct
from array import array

import numpy as np
import pytest

from byre.errors import ByreError
from byre.store.store import Store
from byre_node import frames, sparse
from support.rig import Site, small_table, small_task

TABLE, TEST = small_table(4, 800), small_table(1, 1200, seed=1)


@pytest.fixture
def site(tmp_path):
    return Site(small_task(), tmp_path, TABLE)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return Site(small_task(), tmp_path_factory.mktemp("site"), TABLE).train()


def kinds(site, node):
    return [frame.kind for name, frame in site.log if name == node]


def test_a_campaign_trains_every_node_within_its_budget(site):
    outcome = site.train()
    assert site.engine.round == 12
    for name, farm in site.farms.items():
        assert farm.node.model.live_version == outcome.version(name)
        assert 0.999 * site.compiled.budget < farm.node.ledger.most_spent() <= site.compiled.budget
        assert frames.CHUNK not in kinds(site, name)
    assert site.accuracy("f00", TEST) > 0.95
    assert (
        max(len(frame.body) for _, frame in site.log if frame.kind == frames.REPLY) <= 222 - frames.OVERHEAD
    )


@pytest.mark.parametrize("rounds", [1, 2, 5, 8])
def test_few_rounds_still_run_every_phase(tmp_path, rounds):
    site = Site(small_task(f"strategy.rounds={rounds}"), tmp_path, TABLE)
    site.train()
    assert site.engine.round == rounds
    assert site.accuracy("f00", TEST) > 0.85


def test_lost_repeated_and_replayed_frames_change_nothing(site, undisturbed):
    luck, seen = random.Random(0), []

    def mistreat(node, data):
        if frames.Frame(data).kind >= frames.REPLY:
            seen.append((node, data))
            if luck.random() < 0.3:
                site.engine.receive(*luck.choice(seen))
        elif luck.random() < 0.2:
            site.farms[node].receive(data)
        return data if luck.random() < 0.7 else None

    site.tamper = mistreat
    site.compiled.task.strategy.__dict__["deadline"] = 10**9
    assert site.train() == undisturbed


def test_a_killed_coordinator_resumes_from_its_store(site, undisturbed):
    site.begin()
    kills = 0
    while site.engine.phase:
        site.exchange()
        if random.Random(kills := kills + 1).random() < 0.5:
            site.restart()  # with replies received, and not yet committed
    assert site.engine.outcome == undisturbed
    assert site.farms["f00"].node.ledger.most_spent() <= site.compiled.budget


def test_a_campaign_planned_otherwise_is_given_up(site):
    site.begin()
    for _ in range(6):
        site.exchange()
    site.compiled = small_task("strategy.rounds=20")
    site.restart()
    assert site.engine.phase is None
    assert site.store.open_campaign(site.compiled.id) is None


def test_a_silent_node_costs_one_deadline_and_then_catches_up(tmp_path):
    site = Site(
        small_task("strategy.deadline=60s", "strategy.downlink_bytes=60", "strategy.rounds=20"),
        tmp_path,
        TABLE,
    )
    site.tamper = lambda node, data: None if node == "f03" and 6 < site.engine.round < 16 else data
    outcome = site.train()
    assert 60 <= site.now < 140
    assert frames.CHUNK in kinds(site, "f03"), "it missed too many deltas, and got a full resync"
    assert site.farms["f03"].node.model.live_version == outcome.version("f03")


def test_a_resync_survives_lost_chunks_and_a_restart(tmp_path):
    site = Site(small_task("model.trees=512", "model.depth=4", "strategy.rounds=7"), tmp_path, TABLE[:1600])
    outcome = site.train()
    farm, luck = site.farms["f01"], random.Random(1)
    for name in ("live", "draft"):
        (farm.folder / name).unlink()

    def mistreat(node, data):
        if luck.random() < 0.1:
            site.farms["f01"] = type(farm)(site.compiled, farm.folder)
        return data if luck.random() < 0.7 else None

    site.farms["f01"], site.tamper = type(farm)(site.compiled, farm.folder), mistreat
    site.restart()
    site.train(train=False)
    assert site.farms["f01"].node.model.live_version == outcome.version("f01")


def test_without_a_quorum_it_waits_and_says_for_whom(site, caplog):
    caplog.set_level("WARNING", "byre.coordinator")  # a study that ran in this process may have quietened it
    site.tamper = lambda node, data: data if node == "f00" else None
    site.begin()
    for _ in range(100):
        site.exchange()
        site.now += 10
    assert site.engine.waiting_for == "round 1 (census) waits for f01, f02, f03; the quorum of 2 needs 1 more"
    assert caplog.text.count("the quorum of 2 needs 1 more") == 1
    site.tamper = lambda node, data: data
    assert site.finish().waiting is None


def test_with_no_examples_nothing_is_spent_on_training(tmp_path):
    site = Site(small_task(), tmp_path, TABLE.assign(ill=np.nan))
    # Both counts are only noise, so either class may seem the rarer.
    assert re.match(r"labelled examples: there are about|about \d+ more recorded cases", site.train().waiting)
    assert site.farms["f00"].node.ledger.most_spent() <= site.compiled.budget / 100
    assert not site.farms["f00"].node.model.ready


@pytest.mark.parametrize("epsilon", ["8", "off"])
@pytest.mark.parametrize("label", [np.nan, 0], ids=["no labels", "one class"])
def test_a_model_trained_on_nothing_stays_finite_and_shows_no_scores(tmp_path, epsilon, label):
    site = Site(small_task(f"privacy.epsilon={epsilon}"), tmp_path, TABLE.assign(ill=label))
    outcome = site.train(insist=True)
    assert np.isfinite(outcome.memory["models"]["-1"]).all()
    assert outcome.waiting
    assert not site.farms["f00"].node.model.ready


def test_nodes_with_no_history_are_not_waited_for(tmp_path):
    site = Site(small_task(), tmp_path, TABLE.groupby("farm").head(1))
    assert site.train(insist=True).waiting.startswith("history:")
    assert site.now <= 10


def forged(data, values, shift):
    frame = frames.Frame(data)
    sums = array("H", (np.asarray(values) + 32768).tolist())
    body = struct.pack(frames.REPLY_FORMAT, 2**31 - 1, shift) + sparse.compress(sums, len(sums), 198)
    return bytes(frames.encode(frames.REPLY, frame.task, body, frame.step, frame.model))


@pytest.mark.parametrize("attack", ["zero", "huge", "garbage"])
def test_one_bad_node_cannot_spoil_the_model(tmp_path, attack):
    site = Site(small_task("strategy.deadline=20s"), tmp_path, small_table(8, 500))

    def spoil(node, data):
        if node != "f01" or site.engine.phase.label != "gradient" or frames.Frame(data).kind != frames.REPLY:
            return data
        if attack == "garbage":
            return forged(data, [0] * 64, 200)
        return forged(data, np.tile([32767, 0, 0, -32767], 16) * (attack == "huge"), 15)

    site.tamper = spoil
    site.train()
    assert site.accuracy("f00", TEST) > 0.93


def test_a_restored_database_moves_on_past_the_rounds_that_nodes_have_seen(site, tmp_path):
    site.train()
    site.store.close()
    for path in tmp_path.glob("site.db*"):
        path.unlink()
    site.restart()
    for name in site.farms:
        site.store.add_node(name, name)
    site.feed(small_table(4, 1700).groupby("farm").tail(800))
    assert site.train().waiting is None
    assert site.store.db.execute("SELECT count(*) FROM campaigns").fetchone()[0] == 2


def test_a_node_that_always_claims_later_rounds_neither_restarts_training_nor_uses_them_up(site):
    def claim(node, data):
        frame = frames.Frame(data)
        if node != "f00" or frame.kind != frames.REPLY:
            return data
        body = struct.pack("<BI", frames.OLD_ROUND, 2**32 - 1)
        return bytes(frames.encode(frames.REFUSED, frame.task, body, frame.step))

    site.tamper = claim
    site.store.note_claimed_step("f00", 1 << 30)
    assert site.train().waiting is None and site.store.node("f00")["claimed_step"] == 1 << 30
    assert site.store.db.execute("SELECT count(*) FROM campaigns").fetchone()[0] == 1


def test_a_database_from_a_newer_byre_or_a_damaged_one_is_refused(tmp_path):
    Store(tmp_path / "new.db").db.execute("PRAGMA user_version = 999")
    with pytest.raises(ByreError, match="newer Byre"):
        Store(tmp_path / "new.db")
    (tmp_path / "bad.db").write_text("not a database" * 100)
    with pytest.raises(ByreError, match="restore it"):
        Store(tmp_path / "bad.db")
