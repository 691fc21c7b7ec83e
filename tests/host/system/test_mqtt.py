import pytest
import trustme

from byre.errors import ByreError
from byre.system.mqtt import Link
from support import wait_until


class Inbox(list):
    def __call__(self, topic, payload):
        self.append(payload)


def link(broker, topics=(), on_message=print, **options):
    return Link(broker.host, broker.port, topics, on_message, **options)


def numbers(count):
    return [b"%d" % number for number in range(count)]


def refusal(attempt):
    with pytest.raises(ByreError) as caught, attempt:
        pass
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_a_handler_that_raises_is_logged(broker, caplog):
    inbox = []
    with link(broker, ["t"], lambda _, payload: inbox.append(int(payload))) as host:
        host.publish("t", b"not a number")
        host.publish("t", b"7")
        wait_until(lambda: inbox == [7])
    assert "ValueError" in caplog.text


def test_a_handler_may_publish(broker):
    inbox = Inbox()
    with (
        link(broker, ["ask"], lambda _, payload: echo.publish("reply", payload)) as echo,
        link(broker, ["reply"], inbox) as host,
    ):
        for payload in numbers(500):
            host.publish("ask", payload)
        wait_until(lambda: inbox == numbers(500))


def test_subscriptions_and_held_messages_survive_a_restart(broker):
    inbox = Inbox()
    with link(broker, ["t"], inbox) as host:
        broker.stop()
        wait_until(lambda: not host.connected)
        for payload in numbers(1500):
            host.publish("t", payload)
        broker.start()
        wait_until(lambda: len(inbox) >= 1500)
        assert inbox == numbers(1500) and host.sessions == 2


def test_no_retained_message_is_lost(broker):
    with link(broker) as host:
        for payload in numbers(3000):
            host.publish(f"farm/{int(payload)}", payload, retain=True)
    inbox = Inbox()
    with link(broker, ["farm/#"], inbox):
        wait_until(lambda: len(inbox) == 3000)
    assert set(inbox) == set(numbers(3000))


@pytest.mark.parametrize("qos", [0, 1])
def test_no_queued_message_is_lost_to_a_slow_reader(broker, qos):
    inbox, sent = [], []
    with link(broker, ["t"], lambda _, payload: wait_until(lambda: sent) and inbox.append(payload)):
        with link(broker) as host:
            for payload in numbers(3000):
                host.publish("t", payload, qos)
        sent.append(True)
        wait_until(lambda: len(inbox) == 3000)
    assert inbox == numbers(3000)


def test_messages_that_never_leave_are_an_error(broker):
    with pytest.raises(ByreError, match="1 messages did not reach"), link(broker, timeout_s=2) as host:
        broker.stop()
        host.publish("t", b"")


def test_another_error_is_not_hidden_by_a_failed_flush(mock_broker):
    port = mock_broker(lambda peer: peer.greet())
    with pytest.raises(KeyboardInterrupt), Link("127.0.0.1", port, ["t"], print) as host:
        for _ in range(20):  # enough to block the socket
            host.publish("t", bytes(1_000_000))
        raise KeyboardInterrupt


def test_a_stopped_broker(broker):
    broker.stop()
    assert f"Cannot reach the MQTT broker at 127.0.0.1:{broker.port}" in refusal(link(broker))


def test_a_silent_port(mock_broker):
    assert "no answer" in refusal(Link("127.0.0.1", mock_broker(lambda peer: None), [], print, timeout_s=0.3))


def test_a_refused_subscription(mock_broker):
    def refuse(peer):
        peer.read()
        peer.send(b"\x20\x02\0\0")
        peer.send(b"\x90\x03" + peer.read()[1][:2] + b"\x80")

    assert "subscription to t" in refusal(Link("127.0.0.1", mock_broker(refuse), ["t"], print))


def test_login(locked_broker):
    with link(locked_broker, user="farm", password="sécret") as host:
        assert host.connected
    assert "user and password" in refusal(link(locked_broker, user="farm", password="wrong"))


def test_tls(tls_broker, tmp_path):
    broker, authority = tls_broker
    ca, inbox = tmp_path / "ca.pem", Inbox()
    with pytest.raises(ByreError, match="Cannot load"):
        link(broker, ca=ca)
    ca.write_text(authority)
    with link(broker, ["t"], inbox, ca=ca) as host:
        host.publish("t", b"secret")
        wait_until(lambda: inbox == [b"secret"])
    trustme.CA().cert_pem.write_to_path(ca)
    assert "certificate verify failed" in refusal(link(broker, ca=ca))
    assert "TLS" in refusal(link(broker))
