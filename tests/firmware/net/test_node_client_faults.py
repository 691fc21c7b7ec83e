"""The node's MQTT client against a server that misbehaves."""

import asyncio
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from byre_node.net.mqtt import Client

CONNACK = b"\x20\x02\0\0"

RECOVERS = """
    client = start({port}, timeout_ms={timeout_ms}, keepalive_s={keepalive_s})
    scores = 0
    while not client.error:
        scores += 1
        await asyncio.sleep(0.005)
    assert {cause!r} in str(client.error), client.error
    assert scores > {scores} and not inbox
    await client.up.wait()
    assert await client.publish("out", b"", 1)
"""


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(lambda peer: None, id="CONNACK"),
        pytest.param(lambda peer: (peer.read(), peer.send(CONNACK)), id="SUBACK"),
        pytest.param(lambda peer: peer.greet(), id="PINGRESP"),
        pytest.param(lambda peer: (peer.greet(), peer.send(b"\x30\x20\0\2i")), id="half a message"),
    ],
)
def test_silence_times_out_while_other_tasks_run(node, mock_broker, script):
    node.run(
        RECOVERS.format(port=mock_broker(script), timeout_ms=800, keepalive_s=1, cause="timed out", scores=3)
    )


@pytest.mark.parametrize(
    "packet",
    [
        pytest.param(b"\x30\xff\xff\xff\xff\x7f", id="endless length"),
        pytest.param(b"\x30\x04\xff\xffab", id="topic past the end"),
        pytest.param(b"\x32\x04\0\2in", id="no packet id"),
        pytest.param(b"\x30\x00", id="empty publish"),
        pytest.param(b"\x34\x06\0\2in\0\1", id="QoS 2"),
        pytest.param(b"\x40\x01\0", id="short PUBACK"),
        pytest.param(b"\x40\xff\xff\xff\x7f", id="huge PUBACK"),
        pytest.param(CONNACK, id="second CONNACK"),
        pytest.param(b"HTTP/1.1 400 Bad Request\r\n", id="HTTP"),
    ],
)
def test_a_malformed_packet_ends_only_the_session(node, mock_broker, packet):
    port = mock_broker(lambda peer: (peer.greet(), peer.send(packet)))
    node.run(RECOVERS.format(port=port, timeout_ms=20000, keepalive_s=60, cause="bad packet", scores=0))


def test_a_refused_subscription_is_not_up(node, mock_broker):
    port = mock_broker(
        lambda peer: (peer.read(), peer.send(CONNACK), peer.read(), peer.send(b"\x90\3\0\1\x80"))
    )
    node.run(RECOVERS.format(port=port, timeout_ms=20000, keepalive_s=60, cause="subscription", scores=0))


def test_an_acknowledgement_never_arrives(node, mock_broker):
    port = mock_broker(lambda peer: (peer.greet(), peer.read(), peer.send(b"\x40\x02\x7f\x7f")))
    node.run(f"""
        client = await online({port}, timeout_ms=1000)
        results = await asyncio.gather(*[client.publish("out", b"", 1) for _ in range(3)])
        assert results == [False] * 3 and "timed out" in str(client.error)
        await client.up.wait()
        assert await client.publish("out", b"", 1)
    """)


def test_a_peer_that_stops_reading(node, mock_broker):
    node.run(f"""
        client = await online({mock_broker(lambda peer: peer.greet())}, timeout_ms=1000, keepalive_s=0)
        while await client.publish("out", bytes(4000)):
            pass
        assert "timed out" in str(client.error)
        await client.up.wait()
        assert await client.publish("out", b"", 1)
    """)


def test_a_slow_oversized_message_does_not_make_replies_late(node, mock_broker):
    def trickle(peer):
        peer.greet()
        packet_id = peer.read()[1][-2:]
        peer.send(b"\x30\x84\x28\0\2in")
        for _ in range(40):
            peer.send(bytes(128))
            time.sleep(0.05)
        peer.send(b"\x40\x02" + packet_id)

    node.run(f"""
        client = await online({mock_broker(trickle)}, timeout_ms=1000)
        assert await client.publish("out", b"", 1) and client.skipped == 1
    """)


def test_a_connect_that_hangs_times_out(node):
    node.run("""
        attempts = []
        async def connect():
            attempts.append(1)
            await asyncio.Event().wait()
        client = mqtt.Client(connect, "node", [], print, timeout_ms=50)
        tasks.append(asyncio.create_task(client.run()))
        await until(lambda: len(attempts) == 2)
        assert "timed out" in str(client.error)
    """)


def test_back_off_grows_until_a_session_lasts_and_nothing_leaks(node, mock_broker):
    def brief(peer):
        peer.greet()
        peer.close()

    def lasting(peer):
        peer.greet()
        peer.read()
        peer.close()

    node.run(f"""
        waits, used = [], []
        class Hurried:
            Event = asyncio.Event
            create_task = staticmethod(asyncio.create_task)
            @staticmethod
            async def sleep(seconds):
                if asyncio.current_task() is not tasks[0]:
                    return await asyncio.sleep(seconds)
                waits.append(int(seconds * 1000))
                gc.collect()
                used.append(gc.mem_alloc() if hasattr(gc, "mem_alloc") else 0)
        mqtt.asyncio = Hurried
        client = start({mock_broker(*[brief] * 60, lasting)}, timeout_ms=1000)
        await until(lambda: client.sessions == 61)
        assert waits[-1] >= 30000 and min(used[-10:]) - min(used[5:15]) < 2000, used
        await until(lambda: client._beat > 8)
        await client.publish("out", b"")
        await until(lambda: len(waits) == 61)
        assert waits[-1] <= 250
    """)


class Replay:
    """A stream that gives fixed bytes in pieces of a fixed size, and then closes."""

    def __init__(self, data, piece):
        self.data, self.piece, self.written = data, piece, b""

    async def readinto(self, buffer):
        count = min(len(buffer), self.piece, len(self.data))
        buffer[:count], self.data = self.data[:count], self.data[count:]
        return count

    def write(self, data):
        self.written += data

    async def drain(self):
        pass

    wait_closed = drain


def replay(data, piece):
    stream, inbox = Replay(CONNACK + data, piece), []

    async def connect():
        return stream

    client = Client(connect, "node", [], lambda *message: inbox.append(message), max_message_bytes=50)
    asyncio.run(client._session())
    return client, inbox, stream.written


@given(st.lists(st.tuples(st.binary(min_size=1, max_size=9), st.binary(max_size=100))), st.integers(1, 200))
def test_messages_survive_any_fragmentation(messages, piece):
    bodies = [bytes((0, len(topic))) + topic + b"\1\2" + payload for topic, payload in messages]
    client, inbox, written = replay(b"".join(bytes((0x32, len(body))) + body for body in bodies), piece)
    assert inbox == [message for message in messages if len(message[1]) <= 50]
    assert client.skipped == len(messages) - len(inbox)
    assert written.count(b"\x40\x02\1\2") == len(messages)


@given(st.sampled_from([0x20, 0x30, 0x32, 0x40, 0x90, 0xD0]), st.integers(0, 12), st.binary(max_size=40))
def test_any_bytes_end_in_a_named_error(kind, size, rest):
    client, _, _ = replay(bytes((kind, size)) + rest, 7)
    assert isinstance(client.error, OSError) and not client.connected
