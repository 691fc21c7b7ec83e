import hashlib
import hmac
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import jinja2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from byre.coordinator import presence
from byre.integrations.home_assistant import HomeAssistant
from byre.integrations.worker import Worker
from byre.store import chain
from byre.system.mqtt import Link
from support import wait_until
from support.served import ODD_FARM, serving


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(Worker, "first_retry_s", 0.01)
    monkeypatch.setattr(Worker, "last_retry_s", 0.05)
    monkeypatch.setattr(HomeAssistant, "idle_s", 0.05)


@contextmanager
def receiver():
    """It answers each post with `server.answer`, and keeps it."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            answer = server.answer
            server.posts.append((answer, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            time.sleep(server.delay_s)
            self.send_response(answer)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.delay_s = 0
        server.posts, server.url = [], f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("failure", [503, 302])
def test_the_webhook_retries_through_a_restart_and_keeps_the_order(dairy, broker, tmp_path, failure):
    (tmp_path / "hook.secret").write_text("shared\n")
    with receiver() as hook:
        settings, hook.answer = {"webhook": {"url": hook.url, "secret_file": "hook.secret"}}, failure
        with serving(dairy, broker, tmp_path, **settings) as site:
            site.status("n1")
            site.alert("n1", "<!here>")
            site.alert("n1", "<!here>", ended=True)
            wait_until(lambda: len(hook.posts) > 6)
        hook.answer = 204
        with serving(dairy, broker, tmp_path, **settings) as site:
            site.send("n1", "status", b'{"online": false}')
            wait_until(lambda: b"offline" in hook.posts[-1][2])
    taken = [(headers, body) for answer, headers, body in hook.posts if answer == 204]
    assert [json.loads(body)["event"] for _, body in taken] == [
        "monitored",
        "alert",
        "alert ended",
        "not monitored",
    ]
    headers, body = taken[1]
    assert json.loads(body)["text"].startswith("hill: &lt;!here&gt;: Body temperature 40.6")
    assert headers["X-Byre-Signature"] == "sha256=" + hmac.new(b"shared", body, hashlib.sha256).hexdigest()


def test_a_restart_during_a_catch_up_sends_no_event_twice(dairy, broker, tmp_path):
    def taken():
        posts = [json.loads(body) for answer, _, body in hook.posts if answer == 204]
        return [each["subject"] for each in posts if "subject" in each]

    with receiver() as hook:
        settings, hook.answer = {"webhook": {"url": hook.url}}, 503
        with serving(dairy, broker, tmp_path, **settings) as site:
            for cow in range(40):
                site.alert("n1", f"c{cow}")
            operator = site.visitor("op")
            wait_until(lambda: "The webhook has been failing" in operator.get("/").text)
            assert "failing" not in site.visitor("hill").get("/").text
            hook.delay_s, hook.answer = 0.2, 204
            wait_until(lambda: sum(answer == 204 for answer, *_ in hook.posts) > 2)
        hook.delay_s = 0
        assert "c39" not in taken()
        with serving(dairy, broker, tmp_path, **settings):
            wait_until(lambda: "c39" in taken())
    assert taken() == [f"c{cow}" for cow in range(40)]


def test_the_webhook_keeps_its_place_from_version_1(dairy, broker, tmp_path):
    with serving(dairy, broker, tmp_path) as site:
        site.alert("n1", "sent")
        site.act(lambda c: c.store.set("webhook_sent", chain.last_id(c.store.db)))
        site.alert("n1", "waiting")
    with receiver() as hook:
        hook.answer = 204
        with serving(dairy, broker, tmp_path, webhook={"url": hook.url}):
            assert json.loads(wait_until(lambda: hook.posts)[0][2])["subject"] == "waiting"


def test_a_node_that_does_not_return_after_a_restart_is_offline(dairy, broker, tmp_path):
    with serving(dairy, broker, tmp_path) as site:
        site.status("n1")
        site.status("n2")
        site.act(lambda c: presence.await_nodes(c.store))
        site.status("n2")
        site.act(lambda c: c.presence.review())
        assert not site.rows("SELECT 1 FROM audit WHERE kind = 'not monitored'")
        site.ahead_ms += presence.RETURN_MS
        site.act(lambda c: c.presence.review())
        assert site.rows("SELECT trouble FROM nodes") == [("offline",), ("",), ("never",)]


def test_a_message_that_is_always_rejected_does_not_block_the_rest(dairy, broker, tmp_path):
    with receiver() as hook, serving(dairy, broker, tmp_path, webhook={"url": hook.url}) as site:
        hook.answer = 400
        site.alert("n1", "first")
        site.alert("n1", "second")
        wait_until(lambda: any(b"second" in body for *_, body in hook.posts))


def test_home_assistant_discovers_each_farm(dairy, broker, tmp_path):
    heard, url = {}, f"mqtt://{broker.host}:{broker.port}"

    def shown(farm):
        """Each entity's value, by its own template."""
        configs = [
            json.loads(text) for topic, text in list(heard.items()) if topic.endswith("/config") and text
        ]
        return {
            config["name"]: jinja2.Template(config["value_template"]).render(value_json=json.loads(state))
            for config in configs
            if config["device"]["name"] == farm and (state := heard.get(config["state_topic"]))
        }

    with (
        serving(dairy, broker, tmp_path, home_assistant={"broker": url}) as site,
        Link(broker.host, broker.port, ["homeassistant/#", "byre-farms/#"], heard.__setitem__) as assistant,
    ):
        assistant.publish("homeassistant/status", "online")
        site.status("n1")
        site.score("n1", "c1", 0.4)
        wait_until(lambda: shown("hill").get("Highest risk") == "40" and len(shown(ODD_FARM)) == 7)
        assert (shown("hill")["Needs attention"], shown(ODD_FARM)["Monitoring"]) == ("OFF", "OFF")
        site.alert("n1", "c1")
        wait_until(lambda: shown("hill")["Needs attention"] == "ON")
        site.act(lambda coordinator: coordinator.store.set_active("n1", False))
        wait_until(lambda: not shown("hill"))


def test_metrics_parse_and_leave_out_what_is_unknown(site):
    site.status("n1", rssi=-71)
    site.score("n1", "c1", 1)
    operator = site.visitor("op")
    text = site.visitor().get("/metrics", Authorization=f"Bearer {operator.token}").text
    families = {
        f.name: {s.labels.get("farm"): s.value for s in f.samples}
        for f in text_string_to_metric_families(text)
    }
    assert families["byre_farm_risk"] == {"hill": 1}
    assert families["byre_farm_silent"] == {"hill": 0, "vale": 1, ODD_FARM: 1}
    assert families["byre_node_rssi_dbm"] == {"hill": -71}
