"""The host's MQTT connection."""

import contextlib
import logging
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from byre.errors import ByreError

_log = logging.getLogger(__name__)

_IN_FLIGHT = 200
_MAX_BACKLOG = 50_000  # MQTT has only 65,535 packet ids
_HASTY_FLUSH_S = 1
_WRITE_BYTES = 16384


class SubscriptionRefused(ByreError):
    """The broker took the login, and then refused a subscription or closed the connection on one."""


class _Client(mqtt.Client):
    def publish_all(self, messages: Iterable[tuple[str, bytes]]) -> None:
        """Paho would make a lock and two system calls for each message, which is much of a large round."""
        packets = bytearray()
        for topic, payload in messages:
            packets.append(mqtt.PUBLISH)
            self._pack_remaining_length(packets, 2 + len(name := topic.encode()) + len(payload))
            self._pack_str16(packets, name)
            packets += payload
            if len(packets) >= _WRITE_BYTES:
                self._queue(packets)
                packets = bytearray()
        self._queue(packets)

    def _queue(self, packets: bytearray) -> None:
        if packets and self.is_connected():
            self._packet_queue(mqtt.PUBLISH, packets, 0, 0, mqtt.MQTTMessageInfo(0))


class Link:
    """A connection that mends itself. Entering it waits until `topics` are subscribed, at `qos`.

    `on_message(topic, payload)` runs on the network thread, so it must be quick; it may publish.
    `ca` is a PEM file, and turns on TLS. `timeout_s` bounds each wait for the broker.
    """

    def __init__(
        self,
        host: str,
        port: int,
        topics: Iterable[str],
        on_message: Callable[[str, bytes], object],
        *,
        client_id: str = "",
        user: str | None = None,
        password: str | None = None,
        ca: Path | None = None,
        qos: int = 1,
        keepalive_s: int = 60,
        timeout_s: float = 30,
    ) -> None:
        self._host, self._port = host, port
        self._broker = f"the MQTT broker at {host}:{port}"
        self._topics, self._qos = list(topics), qos
        self._handler = on_message
        self._keepalive_s, self._timeout_s = keepalive_s, timeout_s
        self.connected = False  # and subscribed
        self.sessions = 0
        self._complaint, self._logged_in = "", False
        self._answered = threading.Event()  # the first attempt has succeeded or failed
        self._down = threading.Event()
        self._closing = False
        self._network_thread: int | None = None
        self._backlog: deque[mqtt.MQTTMessageInfo] = deque()
        self._backlog_lock = threading.Lock()

        client = self._client = _Client(CallbackAPIVersion.VERSION2, client_id=client_id)
        client.connect_timeout = timeout_s
        client.max_inflight_messages = _IN_FLIGHT
        client.reconnect_delay_set(1, 10)
        client.on_socket_open = self._on_socket_open
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_disconnect = self._on_disconnect
        client.on_message = self._on_message
        if user is not None:
            client.username_pw_set(user, password)
        if ca is not None:
            try:
                client.tls_set(ca_certs=str(ca))
            except OSError as error:
                raise ByreError(f"Cannot load the CA certificate {ca} ({error}); give a PEM file.") from error

    def __enter__(self) -> Self:
        try:
            self._client.connect(self._host, self._port, self._keepalive_s)
        except (OSError, ValueError) as error:
            raise ByreError(
                f"Cannot reach {self._broker} ({error}); check that it runs, and its address and certificate."
            ) from error
        self._client.loop_start()
        try:
            if not self._answered.wait(self._timeout_s):
                self._complaint = f"no answer in {self._timeout_s} s; check that the port is MQTT's"
            if not self.sessions:
                kind = SubscriptionRefused if self._logged_in else ByreError
                raise kind(f"Cannot use {self._broker}: {self._complaint}.")
        except BaseException:
            self._disconnect(0)
            raise
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        """Deliver what is left. Losing any is an error, unless another error is on its way out."""
        timeout_s = _HASTY_FLUSH_S if error_type else self._timeout_s
        try:
            self.flush(timeout_s)
        except ByreError:
            timeout_s = 0
            if not error_type:
                raise
        finally:
            self._disconnect(timeout_s)

    def publish(self, topic: str, payload: bytes | str, qos: int = 1, retain: bool = False) -> None:
        """Queue a message, from any thread. While offline QoS 1 is held, in order, and QoS 0 is dropped."""
        if threading.get_ident() != self._network_thread:  # the network thread must not wait for itself
            self._wait_for_backlog(_MAX_BACKLOG, self._timeout_s)
        info = self._client.publish(topic, payload, qos, retain)
        if info.rc == MQTTErrorCode.MQTT_ERR_QUEUE_SIZE:
            raise ByreError(f"65,535 messages are waiting for {self._broker}; check that it runs.")
        if qos:
            info.rc = MQTTErrorCode.MQTT_ERR_SUCCESS  # paho holds it while offline, yet marks it as failed
            with self._backlog_lock:
                self._backlog.append(info)
            self._oldest_beyond(0)

    def publish_all(self, messages: Iterable[tuple[str, bytes]]) -> None:
        """Topics and their payloads, in order and at QoS 0."""
        self._client.publish_all(messages)

    def follow(self, topics: Iterable[str]) -> None:
        """Change the subscriptions, from any thread. The new come first, so that no message falls between."""
        old, self._topics = set(self._topics), list(topics)
        if added := [(topic, self._qos) for topic in self._topics if topic not in old]:
            self._client.subscribe(added)
        if dropped := sorted(old.difference(self._topics)):
            self._client.unsubscribe(dropped)

    def flush(self, timeout_s: float | None = None) -> None:
        """Wait until the broker has every QoS 1 message. Raises if it takes none for `timeout_s`."""
        self._wait_for_backlog(0, self._timeout_s if timeout_s is None else timeout_s)

    def _oldest_beyond(self, size: int) -> mqtt.MQTTMessageInfo | None:
        """Forget what is acknowledged, and give the oldest message if more than `size` remain."""
        with self._backlog_lock:
            while self._backlog and self._backlog[0].is_published():
                self._backlog.popleft()
            return self._backlog[0] if len(self._backlog) > size else None

    def _wait_for_backlog(self, size: int, timeout_s: float) -> None:
        while oldest := self._oldest_beyond(size):
            oldest.wait_for_publish(timeout_s)
            if not oldest.is_published():
                raise ByreError(
                    f"{len(self._backlog)} messages did not reach {self._broker} in {timeout_s} s; "
                    "check that it runs."
                )

    def _disconnect(self, timeout_s: float) -> None:
        self._closing = True
        connection = self._client.socket()
        self._client.disconnect()
        if isinstance(connection, socket.socket) and not self._down.wait(timeout_s):
            with contextlib.suppress(OSError):  # paho would wait for a stuck broker until its keep-alive
                connection.shutdown(socket.SHUT_RDWR)
        self._client.loop_stop()

    def _on_socket_open(self, _client: mqtt.Client, _data: object, connection: Any) -> None:
        self._down.clear()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _on_connect(
        self, client: mqtt.Client, _data: object, _flags: object, reason: ReasonCode, _: object
    ) -> None:
        self._network_thread = threading.get_ident()
        if reason.is_failure:
            self._fail(f"it refused the login ({reason}); check the user and password")
        elif self._topics:
            self._logged_in = True
            client.subscribe([(topic, self._qos) for topic in self._topics])
        else:
            self._ready()

    def _on_subscribe(
        self, _client: object, _data: object, _id: int, reasons: list[ReasonCode], _: object
    ) -> None:
        refused = [topic for topic, reason in zip(self._topics, reasons, strict=False) if reason.is_failure]
        if refused:
            self._fail(f"it refused a subscription to {refused[0]}; check its access list")
        elif not self.connected:
            self._ready()

    def _on_disconnect(self, *_: object) -> None:
        self.connected = False
        self._down.set()
        if not self._closing:
            advice = "its access list" if self._logged_in else "whether it needs TLS"
            self._fail(
                f"it closed the connection; check that it runs{'' if self.sessions else f', and {advice}'}"
            )

    def _on_message(self, _client: object, _data: object, message: mqtt.MQTTMessage) -> None:
        try:
            self._handler(message.topic, bytes(message.payload))
        except Exception:
            _log.exception("A message from %s could not be handled", self._broker)

    def _ready(self) -> None:
        self.sessions += 1
        self.connected = True
        self._answered.set()

    def _fail(self, complaint: str) -> None:
        if self.sessions:
            _log.warning("Lost %s: %s.", self._broker, complaint)
        self._complaint = self._complaint or complaint
        self._answered.set()
