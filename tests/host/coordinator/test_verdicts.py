import random
import struct
from contextlib import closing

from byre.coordinator import alerts
from byre.coordinator.hub import View
from byre.coordinator.verdicts import Verdicts
from byre.status import fleet, herd
from byre.store import chain
from byre.store.store import Store
from byre.task import compile_task, load_task
from byre_node import alerts as kinds
from byre_node import frames

COMPILED = compile_task(load_task("dairy-risk"))


def test_no_events_however_odd_break_the_store_or_the_farms_page():
    luck, drug = random.Random(0), list(COMPILED.channels).index("withdrawal_h")
    with closing(Store(":memory:")) as store:
        store.add_node("n", "farm")
        verdicts, now_ms = Verdicts(COMPILED, store, print), store.clock()
        times = [
            0,
            1,
            -1,
            -(1 << 63),
            (1 << 63) - 1,
            4_102_444_799_999,
            now_ms,
            now_ms - 10**8,
            now_ms + 10**9,
        ]
        for _ in range(400):
            fields = [
                (
                    luck.choice(times),
                    luck.choice([b"", b"cow", b"COW", b" ", b"\xff\0x", b"9" * 16]),
                    luck.choice([0, 0, 1, *range(32)]),
                    luck.choice([0, 1, 5, drug, 16, 255]),
                    luck.choice([0, 1, 8, 20, 3277, 32767, 65535]),
                )
                for _ in range(6)
            ]
            body = b"".join(struct.pack(frames.EVENT_FORMAT, *each) for each in fields)
            frame = frames.Frame(frames.encode(frames.ALERTS, COMPILED.id, body))
            verdicts.take_frame(luck.choice([COMPILED] * 9 + [None]), "farm", "n", frame)
            alerts.settle(COMPILED, store)
        view = View(store.db, COMPILED, now_ms, "")
        assert herd.animals(view, fleet.one(view, "farm"), herd.current_alerts(view, "farm"))
        assert herd.records(view, "farm", None, 500) and herd.past_alerts(view, "farm", None, 5000)
        assert chain.verify(chain.entries(store.db, "farm")).entries > 400


def test_the_rest_of_a_review_whose_beginning_was_missed_starts_nothing_twice():
    def send(*events):
        body = b"".join(struct.pack(frames.EVENT_FORMAT, *each) for each in events)
        frame = frames.Frame(frames.encode(frames.ALERTS, COMPILED.id, body))
        Verdicts(COMPILED, store, print).take_frame(COMPILED, "farm", "n", frame)  # after a restart

    with closing(Store(":memory:")) as store:
        store.add_node("n", "farm")
        began_ms = store.clock() - 600_000
        send((began_ms, b"7", kinds.BREACHED, 0, 30000), (began_ms, b"herd", kinds.REVIEWING, 0, 0))
        send(*((began_ms + 300_000, cow, kinds.STILL_OPEN, 0, kinds.BREACHED) for cow in (b"7", b"8")))
        found = store.db.execute("SELECT subject, time_ms FROM verdicts ORDER BY subject")
        assert list(map(tuple, found)) == [("7", began_ms), ("8", began_ms + 300_000)]
