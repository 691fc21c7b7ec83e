"""What a site publishes, read by the programs that it is for. Those that are absent are skipped.

BYRE_HOME_ASSISTANT_PYTHON names a Python that has `homeassistant` and `paho-mqtt`.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from byre.system.mqtt import Link
from byre.system.processes import end, free_port, spawn
from support import wait_until
from support.served import FARMS, Visitor, serving

DOCS = Path(__file__).parents[3] / "docs" / "reference"
_DISCOVER = """
import asyncio, importlib, json, sys, tempfile
from homeassistant import core
from homeassistant.components.mqtt.discovery import TOPIC_MATCHER
from homeassistant.util.dt import parse_datetime

async def main(messages, folder):
    hass, shown = core.HomeAssistant(folder), {}
    for topic, payload in messages.items():
        if topic.endswith("/config"):
            component = TOPIC_MATCHER.match(topic.removeprefix("homeassistant/"))["component"]
            platform = importlib.import_module(f"homeassistant.components.mqtt.{component}")
            config = platform.DISCOVERY_SCHEMA(payload)
            assert payload.keys() <= config.keys(), "the schema dropped a key"
            value = config["value_template"].async_render_with_possible_json_value(
                json.dumps(messages[config["state_topic"]]))
            if config.get("device_class") == "timestamp" and value != "None":
                assert parse_datetime(value).tzinfo
            shown.setdefault(config["device"]["name"], {})[config["name"]] = value
    print(json.dumps(shown))

with tempfile.TemporaryDirectory() as folder:
    asyncio.run(main(json.load(sys.stdin), folder))
"""


def found(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def example(page, language, holding):
    blocks = re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    return next(block for block in blocks if holding in block)


def test_systemd_accepts_the_unit_in_the_docs(tmp_path):
    unit = example("deployment.md", "ini", "[Service]").replace("/opt/byre/bin/byre", shutil.which("true"))
    (path := tmp_path / "byre.service").write_text(unit)
    done = subprocess.run([found("systemd-analyze"), "verify", path], capture_output=True, text=True)
    assert done.returncode == 0 and "byre.service" not in done.stderr, done.stderr


def test_prometheus_scrapes_with_the_settings_in_the_docs(request, tmp_path):
    prometheus, promtool, site = found("prometheus"), found("promtool"), request.getfixturevalue("site")
    for node in FARMS:
        site.status(node, rssi=-60, heap_free=20000)
        site.score(node, "7", 0.5)
    inspector, port = site.visitor("insp"), free_port()
    text = inspector.get("/metrics", Authorization=f"Bearer {inspector.token}").text
    subprocess.run([promtool, "check", "metrics"], input=text, text=True, check=True)
    (token := tmp_path / "token").write_text(inspector.token + "\n")
    settings = example("integrations.md", "yaml", "scrape_configs").replace(
        "/etc/prometheus/byre.token", str(token)
    )
    settings = settings.replace("127.0.0.1:8480", inspector.url.removeprefix("http://"))
    (path := tmp_path / "prometheus.yml").write_text("global: { scrape_interval: 1s }\n" + settings)
    options = {
        "config.file": path,
        "storage.tsdb.path": tmp_path / "data",
        "web.listen-address": f"127.0.0.1:{port}",
    }
    server = spawn(
        [prometheus, *(f"--{key}={value}" for key, value in options.items())], stderr=subprocess.DEVNULL
    )

    def risks():
        try:
            answer = Visitor(f"http://127.0.0.1:{port}").get("/api/v1/query?query=byre_farm_risk")
        except OSError:
            return None
        return answer.status == 200 and json.loads(answer.text)["data"]["result"]

    try:
        scraped = {each["metric"]["farm"]: round(float(each["value"][1]), 2) for each in wait_until(risks)}
    finally:
        end(server)
    assert scraped == dict.fromkeys(FARMS.values(), 0.5)


def test_home_assistants_own_schemas_take_every_entity(dairy, broker, tmp_path):
    python = os.environ.get("BYRE_HOME_ASSISTANT_PYTHON") or pytest.skip(
        "BYRE_HOME_ASSISTANT_PYTHON is not set"
    )
    heard, settings = {}, {"broker": f"mqtt://{broker.host}:{broker.port}"}
    with (
        Link(broker.host, broker.port, ["homeassistant/#", "byre-farms/#"], heard.__setitem__),
        serving(dairy, broker, tmp_path, home_assistant=settings) as site,
    ):
        site.status("n1")
        site.score("n1", "7", 0.5)
        wait_until(lambda: len(heard) == 8 * len(FARMS) and b'"risk": 50' in b"".join(list(heard.values())))
    messages = json.dumps({topic: json.loads(payload) for topic, payload in heard.items()})
    done = subprocess.run([python, "-c", _DISCOVER], input=messages, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    shown = json.loads(done.stdout)
    assert shown.keys() == set(FARMS.values())
    assert (shown["hill"]["Highest risk"], shown["hill"]["Monitoring"]) == ("50", "ON")
    assert (
        shown["vale"]["Highest risk"] == shown["vale"]["Last contact"] == "None"
    )  # which it shows as unknown
