"""Ways in which a windowed node once let a reading out, or let one count for more than it had paid."""

import struct

import numpy as np
import pytest

from byre.coordinator.events import pack_subject
from byre.coordinator.phases import Release
from byre_node import frames
from byre_node.kernels.explain import NO_FEATURE
from byre_node.kernels.readings import BAD, TOP
from byre_node.privacy.history import minute_of
from byre_node.windowed.training import releases
from support.rig import PERIOD_MS, START_MS, Farm, Site, small_table, small_task

HERD = "table.subject=cow", "herd.max_animals=8"
CELLS = "channels.cells={range=[0, 100], usual=[20, 60], valid_for='3h', features=['latest']}"


def record(farm, slot, channel, level):
    fields = START_MS + slot * PERIOD_MS, pack_subject("herd"), frames.VALUE
    try:
        farm.node.take_record(
            struct.pack(frames.EVENT_FORMAT, *fields, list(farm.compiled.channels).index(channel), level)
        )
    except ValueError:
        return  # the link drops it


def units(farm):
    """With their labels."""
    node, found = farm.node, []
    node.history.seal()
    outcomes = node.labels.outcomes()
    for unit in node.history.units(node.ledger.blocks()):
        node.labels.apply(unit, minute_of(unit), outcomes, len(outcomes), node.pipeline.now_minute)
        found.append(list(unit))
    return np.array(found)


def test_no_record_draws_out_a_reading(tmp_path):
    sent = []
    for temp in (37.5, 39.5):
        farm = Farm(small_task(CELLS, "privacy.share=alerts"), tmp_path / str(temp))
        for slot in range(30):
            farm.take(slot, temp=temp + slot / 100, ph=temp / 6)
            for channel in farm.compiled.channels:
                for ahead, level in ((0, BAD), (0, TOP), (0, 0), (500 * (slot == 29), 1)):
                    record(farm, slot + ahead, channel, level)
        path = farm.folder / "alerts"
        sent.append(path.exists() and path.read_bytes())
    assert sent[0] == sent[1]


@pytest.mark.parametrize("way", ["record", "reading"])
def test_a_record_that_comes_again_is_in_one_unit_at_most(tmp_path, way):
    farm = Farm(small_task(CELLS), tmp_path)
    for slot in range(60):
        farm.take(slot, temp=38 + slot / 100, ph=6.6)
        if slot % 8 == 5:
            record(farm, 5, "cells", 9000) if way == "record" else farm.take(5, cells=27)
    place = 5 + [feature.channel for feature in farm.compiled.features].index("cells")
    assert np.sum(units(farm)[:, place] <= TOP) == 1


@pytest.mark.parametrize("label", [0, 1])
def test_the_least_clip_is_answered_whatever_the_label(tmp_path, label):
    compiled = small_task("window.train_on=every", "window.min_readings=1")
    table = small_table(1, 40).assign(ill=0)
    table.loc[17, "ill"] = label
    farm = Farm(compiled, tmp_path).feed(table)
    arguments = struct.pack(releases.GRADIENT_FORMAT, 0, 1, 1, 1, 0, 0) + bytes([255, 0])
    reply = farm.receive(farm.request(Release(4, 2, compiled.parameters, arguments), 1))
    assert frames.Frame(reply).kind == frames.REPLY and farm.node.ledger.most_spent() == 2


def test_a_farms_first_diagnosis_labels_that_cow_alone(tmp_path):
    compiled = small_task(*HERD, "targets.ill={source='outcomes', before='1h', recovery='40min'}")
    table = small_table(8, 96).drop(columns="ill")
    farm = Farm(compiled, tmp_path).feed(table.assign(cow=table["farm"], farm="f").sort_values("time"))
    before = units(farm)
    farm.node.labels.record(pack_subject("f03"), START_MS + 40 * PERIOD_MS, 1)
    changed = before[(units(farm) != before).any(axis=1)]
    assert len(changed) == 5 and len(np.unique(changed[:, :2], axis=0)) == 1  # 100 minutes of hers


def test_causes_leave_only_during_an_alert_and_as_coarse_as_their_words(tmp_path, monkeypatch):
    farm, sent = Farm(small_task("alerts.sustain=3", "alerts.calm=1"), tmp_path).give_model(), []
    scorer, rng = farm.node.scorer, np.random.default_rng(0)

    def share(_, name, time_ms):
        sent.append(((time_ms - START_MS) / PERIOD_MS, scorer.probability, bytes(scorer.drivers)))

    monkeypatch.setattr(type(scorer), "share", share)
    for slot in range(600):
        if slot == 100:  # from now on she is at risk half of the time
            farm.give_model(threshold=np.median([probability for _, probability, _ in sent]) / 32767)
        farm.take(slot, temp=rng.uniform(35, 41), ph=rng.uniform(5, 8))
    edges = [slot for slot, _, kind, *_ in farm.alerts() if kind == "risk"]
    told = [slot for slot, _, drivers in sent if drivers != bytes([NO_FEATURE] * 2 + [128] * 2)]
    assert told and all(np.searchsorted(edges, told, "right") % 2)
    assert {abs(part - 128) for *_, drivers in sent for part in drivers[2:]} <= {0, 12, 32}
    assert {probability for _, probability, _ in sent} <= {32767 * each // 100 for each in range(101)}


@pytest.mark.parametrize("declared", [[], ["Vale"]])
def test_a_farm_that_is_declared_to_keep_no_records_teaches_nothing(tmp_path, declared):
    target = f"targets.ill={{source='outcomes', before='0s', recovery='0s', not_recorded_by={declared}}}"
    site = Site(small_task(target, "strategy.rounds=8"), tmp_path, small_table(2, 400))
    farms = {"f00": "Hill", "f01": "Vale"}
    site.store.db.executemany("UPDATE nodes SET farm = ?2 WHERE name = ?1", farms.items())
    site.engine.begin({"nodes": list(farms), "seed": 0, "insist": True, "train": True})
    taught = set()
    while site.engine.phase:
        taught |= set(site.engine.phase.asks) if site.engine.phase.label == "gradient" else set()
        site.exchange()
    assert taught == ({"f00"} if declared else set(farms)) and "f01" in site.engine.outcome.holdings
