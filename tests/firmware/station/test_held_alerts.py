"""The alerts' files when they, or the flash, are full."""

import asyncio
import errno
import struct
from types import SimpleNamespace

from byre_node import alerts, frames
from byre_node.storage import Storage


def drain(held):
    times = []
    while held.waiting:
        batch = held.oldest()
        times += [event[0] for event in struct.iter_unpack(frames.EVENT_FORMAT, batch)]
        held.delivered(batch)
    return times


def test_the_oldest_give_way_and_a_stale_receipt_takes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(alerts, "MAX_BYTES", 20 * frames.EVENT_BYTES)
    held = alerts.Alerts(Storage(str(tmp_path)), asyncio.Event())
    held.add(0, b"cow", 0, 0, 0)
    in_flight = held.oldest()
    for time_ms in range(1, 25):
        held.add(time_ms, b"cow", 0, 0, 0)
    held.delivered(in_flight)
    assert held.lost == 10
    assert drain(alerts.Alerts(Storage(str(tmp_path)), asyncio.Event())) == list(range(10, 25))
    assert not list(tmp_path.iterdir())


def test_a_full_flash_still_sounds_the_alarm(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC)

    held, heard = alerts.Alerts(Storage(str(tmp_path)), asyncio.Event()), []
    held.keeper = SimpleNamespace(on_alert=heard.append)
    with monkeypatch.context() as patch:
        patch.setattr(Storage, "append", full)
        held.add(1, b"cow", alerts.AT_RISK, 0, 0)
    held.add(2, b"cow", 0, 0, 0)
    assert (heard, held.lost, drain(held)) == ([alerts.AT_RISK, 0], 1, [2])


def test_a_long_outage_borrows_the_spare_slot(wired):
    half = bytes(alerts.MAX_BYTES // 2)
    files = {"data/alerts": half, "data/later": half, "b/byre_node/core.mpy": b"old"}
    scenario = """
        import os
        for n in range(50):
            station.node.alerts.add(NOW + n, b"cow", 0, 0, 0)
        rig.report([station.node.alerts.lost, station.node.storage.size("later"), "b" in os.listdir()])
    """
    assert wired("", scenario, files=files) == [[0, len(half) + 50 * frames.EVENT_BYTES, False]]
