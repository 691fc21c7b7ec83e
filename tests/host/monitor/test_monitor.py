import io
import json
import os
import pty
import struct
import subprocess
import sys
import time

from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from byre.monitor import traffic as counting
from byre.monitor.decode import KINDS
from byre.monitor.screen import draw
from byre.monitor.traffic import Traffic
from byre.system.mqtt import Link
from byre_node import frames
from support import byre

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
