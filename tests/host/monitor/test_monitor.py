import io
import json
import os
import pty
import struct
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from byre.monitor import traffic as counting
from byre.monitor.decode import KINDS
from byre.monitor.listening import listening
from byre.monitor.screen import draw
from byre.monitor.traffic import Traffic
from byre.system.broker import LocalBroker
from byre.system.mqtt import Link
from byre_cli.main import main
from byre_node import frames
from support import byre, wait_until
from support.mqtt import mock_broker

__all__ = ["mock_broker"]

NASTY = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e[bold]x[/nope]"


def drawn(traffic, width=160, height=40):
    console = Console(file=io.StringIO(), width=width, color_system=None)
    console.print(draw(traffic, "mqtt://here", True, width, height))
    return console.file.getvalue()


def test_json_counts_topics_and_nodes(broker):
    status = json.dumps({"online": True, "heap_free": 20480, "rssi": -67})
    with Link(broker.host, broker.port, [], print) as link:
        link.publish("byre/a/status", status, retain=True)
        link.publish("byre/b/status", '{"online": false}', retain=True)
        link.publish("byre/a/up", b"not a frame, by its checksum", retain=True)
        link.publish("zigbee/lamp", NASTY, retain=True)
    output = byre(
        "monitor", "--broker", f"mqtt://{broker.host}:{broker.port}", "--seconds", 1, "--json"
    ).stdout
    facts = json.loads(output)
    assert output.isascii() and "\x1b" not in output
    assert {name: (topic["messages"], topic["bytes"]) for name, topic in facts["topics"].items()} == {
        "byre/a/status": (1, len(status)),
        "byre/b/status": (1, 17),
        "byre/a/up": (1, 28),
        "zigbee/lamp": (1, len(NASTY.encode())),
    }
    assert (facts["foreign"], facts["corrupt"]) == (1, 1)
    assert [facts["nodes"]["a"][key] for key in ("presence", "heap_free", "rssi")] == ["online", 20480, -67]
    assert facts["nodes"]["b"]["presence"] == "offline"
    assert facts["broker"]["version"].startswith("mosquitto")


def test_the_live_view_on_a_terminal_passes_on_no_control_code(broker):
    with Link(broker.host, broker.port, [], print) as link:
        link.publish("zigbee/lamp", NASTY, retain=True)
    ours, theirs = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "byre_cli",
        "monitor",
        "--broker",
        f"{broker.host}:{broker.port}",
        "--seconds=1",
    ]
    with subprocess.Popen(
        command, stdout=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "140"}
    ) as process:
        os.set_blocking(ours, False)
        output = b""
        with open(ours, "rb", buffering=0) as terminal:
            while (chunk := terminal.read()) or process.poll() is None:
                output += chunk or b""
                time.sleep(0.01)
    os.close(theirs)
    assert process.returncode == 0 and b"\x1b[?1049h" in output
    assert rb"\x1b]0;title\x07" in output and b"\x1b]0;" not in output and b"\x07" not in output


def test_a_bad_url_and_a_stopped_broker_get_one_line(broker):
    assert "mqtt://HOST:PORT" in byre("monitor", "--broker", "http://127.0.0.1:x", status=1).stderr
    broker.stop()
    assert (
        "Cannot reach" in byre("monitor", "--broker", f"mqtt://{broker.host}:{broker.port}", status=1).stderr
    )


def test_it_follows_a_round_and_decodes_frames():
    traffic, step = Traffic(), 3 << 8 | 1
    for node in "abc":
        ask = struct.pack(frames.ASK_FORMAT, 4, 0, 0, 900, 0, 222)
        traffic.take(f"byre/{node}/down", bytes(frames.encode(frames.ASK, 1, ask, step)))
    traffic.take("byre/a/up", bytes(frames.encode(frames.REPLY, 1, b"", step)))
    traffic.take("byre/b/up", bytes(frames.encode(frames.REFUSED, 1, bytes([frames.OVER_BUDGET]), step)))
    traffic.take("byre/c/up", bytes(frames.encode(frames.REPLY, 1, b"", step - 1)))
    traffic.take("$SYS/broker/publish/messages/dropped", b"12")
    for text in ("1 of 3 answered, 1 refused; waits for c", "for gradient", "overspent", "dropped 12"):
        assert text in drawn(traffic)
    for width, height in ((80, 23), (160, 23), (100, 50)):
        assert drawn(traffic, width, height).count("\n") <= height


framed = st.builds(
    lambda kind, body, step: bytes(frames.encode(kind, 1, body, step)),
    st.sampled_from([*KINDS, 99]),
    st.binary(max_size=60) | st.just(bytes(8) + NASTY.encode()[:16] + bytes(4)),
    st.integers(0, 1000),
)
values = st.none() | st.booleans() | st.integers() | st.floats() | st.just(NASTY)
statuses = st.dictionaries(
    st.sampled_from(["online", "rssi", "heap_free", "model", "crash", "safe_mode"]), values
)
topics = st.text() | st.sampled_from(
    [f"byre/{NASTY[:20]}/{leaf}" for leaf in ("up", "down", "status", "scores")]
    + [f"$SYS/broker/{leaf}" for leaf in ("version", "clients/connected", "load/bytes/sent/1min")]
)


@given(
    st.lists(
        st.tuples(topics, st.binary() | framed | statuses.map(lambda s: json.dumps(s).encode())), max_size=8
    )
)
def test_no_message_crashes_it_or_reaches_the_screen_as_a_control_code(messages):
    traffic = Traffic()
    for message in messages:
        traffic.take(*message)
    facts = json.loads(json.dumps(traffic.snapshot(), allow_nan=False))
    counted = [payload for topic, payload in messages if not topic.startswith("$SYS/")]
    assert sum(topic["bytes"] for topic in facts["topics"].values()) == sum(map(len, counted))
    assert drawn(traffic).replace("\n", "").isprintable()


def test_endless_topics_are_counted_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(counting, "MAX_NAMES", 10)
    traffic = Traffic()
    for number in range(500):
        traffic.take(f"byre/{number}/status", b'{"online": true}')
    facts = traffic.snapshot()
    assert (len(facts["topics"]), len(facts["nodes"])) == (11, 10)
    assert facts["topics"][counting.OTHERS]["messages"] == 490


def watch(capsys, port, *options):
    code = main(["monitor", "--broker", f"mqtt://127.0.0.1:{port}", "--seconds", "0.5", "--json", *options])
    out, error = capsys.readouterr()
    return json.loads(out) if code == 0 else error


def test_it_shows_every_retained_topic_of_a_stock_broker(tmp_path, monkeypatch):
    monkeypatch.setattr("byre.system.broker._SETTINGS", ("log_dest stderr",))
    with LocalBroker(tmp_path) as broker:
        with Link(broker.host, broker.port, [], print) as link:
            for number in range(3005):
                link.publish(f"zigbee/lamp-{number}", bytes(300), retain=True)
        with listening([], {"host": broker.host, "port": broker.port}) as (_, traffic):
            wait_until(lambda: len(traffic.snapshot()["topics"]) == 3005, 20)
            assert traffic.snapshot()["broker"]["version"].startswith("mosquitto")


def strict(closes_on=(), denies=()):
    """A broker that has one retained message for each filter that it grants."""

    def play(peer):
        peer.read()
        peer.send(b"\x20\x02\0\0")
        _, body = peer.read()
        filters, at = [], 2
        while at < len(body):
            filters.append(body[at + 2 : at + 2 + body[at + 1]].decode())
            at += 3 + body[at + 1]
        if set(filters) & set(closes_on):
            return peer.close()
        peer.send(bytes([0x90, 2 + len(filters)]) + body[:2] + bytes(128 * (f in denies) for f in filters))
        for topic in (f.replace("#", "x").replace("+", "x").encode() for f in filters if f not in denies):
            peer.send(bytes([0x31, 3 + len(topic), 0, len(topic)]) + topic + b"!")
        peer.read()
        return peer.close()

    return [play] * 20


def test_it_carries_on_with_what_it_may_read(mock_broker, capsys, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    facts = watch(capsys, mock_broker(*strict(closes_on=["$SYS/#"])))
    assert (list(facts["topics"]), facts["refused"], facts["connected"]) == (["x"], ["$SYS/#"], True)
    facts = watch(capsys, mock_broker(*strict(denies=["#"])))
    assert (list(facts["topics"]), facts["refused"]) == (["byre/x"], ["#"])
    closed = strict(closes_on=["$SYS/#"], denies=["#", "barn/#"])
    facts = watch(capsys, mock_broker(*closed), "--topic", "shed/+/t", "--topic", "barn/#")
    assert (list(facts["topics"]), facts["refused"]) == (["shed/x/t"], ["$SYS/#", "barn/#"])
    error = watch(capsys, mock_broker(*closed), "--topic", "barn/#")
    assert "--topic" in error and "TLS" not in error
    with pytest.raises(SystemExit):
        watch(capsys, 1, "--topic", "a/#/b")
