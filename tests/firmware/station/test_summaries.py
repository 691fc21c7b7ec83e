"""Which scores go at once, and what the coordinator makes of the others."""

import asyncio
from types import SimpleNamespace

import pytest

from byre.coordinator import events, summaries
from byre.store import tag_rows
from byre.store.store import Store
from byre.task import compile_task, load_task
from byre_node import frames
from byre_node.windowed.reporting.summaries import Summaries
from support.rig import START_MS, Farm

TAG = b"826000123450007"


def test_calm_scores_wait_for_their_summary_and_a_rise_to_risk_does_not(tmp_path):
    compiled, sent, store = compile_task(load_task("dairy-risk")), [], Store(":memory:")
    node = Farm(compiled, tmp_path).node
    node.pipeline.herd.enter(0, TAG + b"\0")

    async def publish(_topic, frame, _qos):
        sent.append(bytes(frames.Frame(frame).body))
        return True

    def goes_at_once(time_ms, probability):
        node.scores.batch, node.scorer.probability = bytearray(), probability
        node.scorer.at_risk = probability > 16000
        node.summaries.take(TAG + b"\0", time_ms)
        return bool(node.scores.batch)

    async def act():
        node.summaries = Summaries(
            node, SimpleNamespace(client=SimpleNamespace(connected=True), send=publish)
        )
        running = asyncio.create_task(node.summaries.run())
        assert sum(goes_at_once(START_MS + n, 1000) for n in range(1000)) == 400
        assert goes_at_once(START_MS + 60_000, 30000)
        assert next(events.unpack_scores(compiled, bytes(node.scores.batch)))[1] == TAG.decode()
        for quarter in range(3):
            goes_at_once(START_MS + 120_000 + quarter * frames.QUARTER_MS, 1000)
            while node.summaries.busy:
                await asyncio.sleep(0)
        running.cancel()

    asyncio.run(act())
    named, keyed = ([*summaries.unpack(store.db, "hill", body, len(node.scorer.drivers))] for body in sent)
    assert named[0].peak == pytest.approx(30000 / events.CERTAIN, abs=0.005) and named[0].latest[2] < 0.04
    assert named[0].latest[0] == START_MS + 120_000 and keyed == []  # until she is in the store
    tag_rows.enter(store.db, "hill", TAG.decode(), from_node=True)
    assert next(summaries.unpack(store.db, "hill", sent[1], len(node.scorer.drivers))).subject == TAG.decode()
