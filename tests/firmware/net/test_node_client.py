"""The node's MQTT client against real Mosquitto, on MicroPython and on CPython."""

import pytest
import trustme

from byre.system.mqtt import Link
from support import wait_until


def host_link(broker, topics=(), inbox=None):
    return Link(broker.host, broker.port, topics, lambda *message: inbox.append(message))


def test_messages_of_every_header_length_come_back(node, broker):
    node.run(f"""
        client = await online({broker.port}, ["in", b"caf\\xc3\\xa9/#"], max_message_bytes=16400)
        for qos in (0, 1):
            for size in (0, 1, 121, 122, 123, 124, 1024, 16377, 16378, 16380):
                payload = bytes(i & 255 for i in range(size))
                assert await client.publish("in", payload, qos)
                await until(lambda: inbox)
                assert inbox.pop() == (b"in", payload)
        assert await client.publish("café/1", memoryview(b"abc")[1:], 1)
        await until(lambda: inbox)
        assert inbox == [("café/1".encode(), b"bc")] and client.sessions == 1
    """)


def test_several_tasks_publish_at_once(node, broker):
    node.run(f"""
        heard = [bytearray() for _ in range(6)]  # the inbox would take much of the heap
        client = await online({broker.port}, on_message=lambda _, sent: heard[sent[0]].append(sent[1]))
        async def talk(name):
            for count in range(40):
                assert await client.publish("in", bytes((name, count)), name & 1)
        await asyncio.gather(*[talk(name) for name in range(6)])
        await until(lambda: sum(map(len, heard)) == 240)
        assert all(list(counts) == list(range(40)) for counts in heard)
    """)


def test_the_65536th_acknowledged_publish(node, broker):
    node.run(
        f"""
        client = await online({broker.port}, [])
        async def talk():
            for _ in range(4097):
                assert await client.publish("out", b"", 1)
        await asyncio.gather(*[talk() for _ in range(16)])
        assert client.sessions == 1 and client._packet_id == 16 * 4097 - 65535
        """,
        timeout_s=400,
    )


def test_a_message_larger_than_the_heap_is_skipped(node, broker):
    with host_link(broker) as host:
        host.publish("in/big", bytes(1_000_000), retain=True)
        host.flush()
        running = node.start(f"""
            client = await online({broker.port}, ["in/#"], max_message_bytes=100)
            signal("up")
            await until(lambda: inbox)
            assert inbox == [(b"in/fits", bytes(100))]
            assert (client.skipped, client.sessions) == (32, 1)
        """)
        node.wait_for("up")
        host.publish("in/" + "t" * 60_000, b"")
        for _ in range(30):  # the broker stops at 20 that are not acknowledged
            host.publish("in/over", bytes(101))
        host.publish("in/fits", bytes(100))
        running.result()


def test_subscriptions_return_after_five_minutes_away(node, broker):
    running = node.start(f"""
        client = await online({broker.port})
        waits = []
        class Hurried:
            create_task = staticmethod(asyncio.create_task)
            @staticmethod
            async def sleep(seconds):
                if asyncio.current_task() is not tasks[0]:
                    return await asyncio.sleep(seconds)
                waits.append(seconds)
                await asyncio.sleep(0.01)
        mqtt.asyncio = Hurried
        ticks = iter(range((1 << 30) - 200, 1 << 31, 7))
        mqtt.ticks_ms = lambda: next(ticks) % (1 << 30)  # and the ticks wrap meanwhile
        signal("up")
        await until(lambda: sum(waits) > 300)
        assert not client.connected and not await client.publish("in", b"lost", 1)
        assert 0.125 <= waits[0] <= 0.25 and 30 <= waits[-1] and max(waits) <= 60
        assert len(set(waits[-3:])) > 1
        signal("waited")
        await client.up.wait()
        assert await client.publish("in", b"back", 1)
        await until(lambda: inbox)
        assert inbox == [(b"in", b"back")] and client.sessions == 2
    """)
    node.wait_for("up")
    broker.stop()
    node.wait_for("waited")
    broker.start()
    running.result()


def test_pings_keep_an_idle_link_up_and_a_stall_is_forgiven(node, broker):
    node.run(f"""
        import time
        client = await online({broker.port}, keepalive_s=2, timeout_ms=1500)
        await asyncio.sleep(4.5)
        assert client.sessions == 1 and client.connected
        client = await online({broker.port}, name="busy", timeout_ms=1000)
        sending = asyncio.create_task(client.publish("out", b"", 1))
        await asyncio.sleep(0)
        time.sleep(1.5)
        assert await sending
    """)


def test_a_handler_that_raises_is_printed(node, broker):
    printed = node.run(f"""
        client = await online({broker.port}, on_message=lambda _, payload: inbox.append(1 // len(payload)))
        await client.publish("in", b"", 1)
        await client.publish("in", b"x", 1)
        await until(lambda: inbox)
        assert client.sessions == 1
    """)
    assert "ZeroDivisionError" in printed


def test_the_will_and_retained_messages_outlast_the_node(node, broker):
    node.run(f"""
        client = await online({broker.port}, will=("state/link", b"gone"))
        assert await client.publish("state/score", b"7", 1, True)
    """)
    wait_until(lambda: broker.log.read_text().count("Client node ") > 0)
    inbox = []
    with host_link(broker, ["state/#"], inbox):
        wait_until(lambda: len(inbox) == 2)
    assert dict(inbox) == {"state/link": b"gone", "state/score": b"7"}


def test_login(node, locked_broker):
    node.run(f"""
        await online({locked_broker.port}, user="farm", password="sécret")
        client = start({locked_broker.port}, name="other", user="farm", password="wrong")
        await until(lambda: client.error)
        assert "login refused" in str(client.error) and not client.sessions
    """)


def test_tls_carries_messages(node, tls_broker):
    broker, authority = tls_broker
    bundle = trustme.CA().cert_pem.bytes().decode() + authority.replace("\n", "\r\n")
    node.run(f"""
        client = await online({broker.port}, tls={{"ca": {bundle!r}, "name": "broker.test"}})
        for size in range(0, 1024, 50):
            assert await client.publish("in", bytes(size), 1)
            await until(lambda: inbox)
            assert inbox.pop() == (b"in", bytes(size))
        assert client.sessions == 1
    """)


@pytest.mark.parametrize("fault", ["authority", "name", "no authority"])
def test_a_wrong_certificate_is_refused(node, tls_broker, fault):
    broker, authority = tls_broker
    tls = {"ca": authority, "name": "broker.test"} | {
        "authority": {"ca": trustme.CA().cert_pem.bytes().decode()},
        "name": {"name": "other.test"},
        "no authority": {"ca": "not a certificate"},
    }[fault]
    node.run(f"""
        client = start({broker.port}, tls={tls!r})
        await until(lambda: client.error or client.sessions)
        assert isinstance(client.error, OSError) and not client.sessions
        assert "certificate" in str(client.error).lower() or "CA" in str(client.error), client.error
    """)
    assert "New client connected" not in broker.log.read_text()
