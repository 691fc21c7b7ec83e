import pytest

from byre.errors import ByreError
from byre.system.mqtt import Link
from byre_emulation.fleet.proxy import FaultyProxy
from support import wait_until

COUNT = 400


def link(server, client_id, topics=(), inbox=None):
    def keep(_, payload):
        inbox.append(int(payload))

    return Link(server.host, server.port, topics, keep, client_id=client_id)


def survivors(broker, direction, client_id="a", qos=1, **faults):
    inbox = []
    with FaultyProxy(broker.host, broker.port, **faults) as proxy:
        ends = [(proxy, client_id), (broker, "host")]
        sender, receiver = ends if direction == "up" else reversed(ends)
        with link(*receiver, ["t"], inbox) as listener, link(*sender) as talker:
            for number in range(COUNT):
                talker.publish("t", b"%300d" % number, qos)
            wait_until(lambda: len(set(inbox)) + proxy.dropped[direction] == COUNT)
            assert listener.sessions == talker.sessions == 1
    return inbox


@pytest.mark.parametrize("direction", ["up", "down"])
def test_loss_is_silent_and_seeded_by_client(broker, direction):
    kept = survivors(broker, direction, loss=0.3, seed=1)
    assert 0.6 < len(kept) / COUNT < 0.8 and kept == sorted(kept)
    assert survivors(broker, direction, loss=0.3, seed=1, qos=0) == kept
    assert survivors(broker, direction, loss=0.3, seed=2) != kept
    assert survivors(broker, direction, "b", loss=0.3, seed=1) != kept


def test_no_loss_and_total_loss(broker):
    assert survivors(broker, "up") == list(range(COUNT))
    assert survivors(broker, "down", loss=1) == []


def test_duplicates(broker):
    assert 1.15 < len(survivors(broker, "up", duplicate=0.25)) / COUNT < 1.35


def test_a_node_finds_its_way_back_after_a_partition_and_a_restart(node, broker):
    with FaultyProxy(broker.host, broker.port) as proxy:
        running = node.start(f"""
            client = await online({proxy.port}, timeout_ms=1000)
            signal("up")
            await signalled("cut")
            assert not await client.publish("in", b"lost", 1)
            signal("noticed")
            await client.up.wait()
            signal("back")
            await until(lambda: client.sessions == 3)
            assert await client.publish("in", b"kept", 1)
            await until(lambda: inbox)
            assert inbox == [(b"in", b"kept")]
        """)
        node.wait_for("up")
        proxy.partitioned.add("node")
        node.signal("cut")
        node.wait_for("noticed")
        proxy.partitioned.clear()
        node.wait_for("back")
        broker.stop()
        broker.start()
        running.result()


def test_stopping_closes_live_connections_quietly(broker, caplog):
    with FaultyProxy(broker.host, broker.port) as proxy, link(proxy, "a") as client:
        proxy.stop()
        wait_until(lambda: not client.connected)
    assert not [record for record in caplog.records if record.name == "asyncio"]


@pytest.mark.parametrize("loss", [-0.1, 20, float("nan")])
def test_a_loss_that_is_no_probability(broker, loss):
    with pytest.raises(ByreError, match="from 0 to 1"):
        FaultyProxy(broker.host, broker.port, loss=loss)
