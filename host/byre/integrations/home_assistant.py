"""Each farm as a Home Assistant device, through MQTT discovery on Home Assistant's own broker."""

import hashlib
import json
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from byre.coordinator.hub import Hub
from byre.errors import ByreError
from byre.integrations.worker import Worker
from byre.status import fleet
from byre.store import node_rows
from byre.system.broker_url import link_options, split_broker_url
from byre.system.files import read_text
from byre.system.mqtt import Link
from byre.task.fields import Section

_REPEAT_S = 60
_EXPIRE_S = 3 * _REPEAT_S  # after which Home Assistant shows "unavailable", and never a stale "OK"
_ENTITIES: dict[str, tuple[str, dict[str, str]]] = {
    "attention": ("binary_sensor", {"name": "Needs attention", "device_class": "problem"}),
    "online": ("binary_sensor", {"name": "Monitoring", "device_class": "connectivity"}),
    "risk": ("sensor", {"name": "Highest risk", "unit_of_measurement": "%", "state_class": "measurement"}),
    "alerts": ("sensor", {"name": "Open alerts", "state_class": "measurement"}),
    "sensor_faults": ("sensor", {"name": "Sensor faults", "state_class": "measurement"}),
    "reason": ("sensor", {"name": "Reason"}),
    "last_contact": ("sensor", {"name": "Last contact", "device_class": "timestamp"}),
}


def _broker_url(url: str) -> str:
    try:
        split_broker_url(url)
    except ByreError as error:
        raise ValueError(str(error).rstrip(".")) from None
    return url


class Settings(Section):
    broker: Annotated[str, AfterValidator(_broker_url)]
    user: str | None = None
    password_file: str | None = None
    ca: str | None = None
    prefix: str = Field(default="homeassistant", pattern=r"^[\w-]+$")

    def make(self, hub: Hub) -> Worker:
        return HomeAssistant(hub, self)


class HomeAssistant(Worker):
    name = "Home Assistant's link"
    idle_s = 2

    def __init__(self, hub: Hub, settings: Settings) -> None:
        self._hub, self._prefix = hub, settings.prefix
        password = settings.password_file and read_text(hub.folder / settings.password_file).strip()
        self._options = link_options(settings.broker, hub.folder / settings.ca if settings.ca else None)
        self._options |= {"user": settings.user, "password": password, "timeout_s": 5}
        self._stack = ExitStack()
        self._link: Link | None = None
        self._session = 0
        self._restarted = False  # Home Assistant has, and wants everything again
        self._told: dict[str, tuple[str, float]] = {}  # each farm's last state, and when

    def work(self) -> bool:
        if self._link is None:
            link = Link(topics=[f"{self._prefix}/status"], on_message=self._on_status, **self._options)
            self._link = self._stack.enter_context(link)
        if not self._link.connected:
            return False
        with self._hub.view() as view:
            farms = {farm.name: fleet.explain(view, farm) for farm in fleet.ranked(view)}
            retired = set(node_rows.farms(view.db)) - farms.keys()
        if self._restarted or self._session != self._link.sessions:
            self._restarted, self._session = False, self._link.sessions
            self._told = dict.fromkeys(retired, ("", 0))
        for name in self._told.keys() - farms.keys():
            self._announce(self._link, name, withdraw=True)
            del self._told[name]
        for name, farm in farms.items():
            if name not in self._told:
                self._announce(self._link, name)
                self._told[name] = "", 0  # its state follows once Home Assistant has had time to subscribe
                continue
            state, (told, told_at) = json.dumps(_state(farm)), self._told[name]
            if state != told or time.monotonic() - told_at > _REPEAT_S:
                self._link.publish(_state_topic(name), state, qos=0)
                self._told[name] = state, time.monotonic()
        return False

    def close(self) -> None:
        self._stack.close()

    def _on_status(self, _topic: str, payload: bytes) -> None:
        self._restarted = self._restarted or payload == b"online"

    def _announce(self, link: Link, farm: str, withdraw: bool = False) -> None:
        device = _device_id(farm)
        for key, (component, fields) in _ENTITIES.items():
            config = fields | {
                "unique_id": f"{device}_{key}",
                "state_topic": _state_topic(farm),
                "value_template": f"{{{{ value_json.{key} }}}}",
                "expire_after": _EXPIRE_S,
                "device": {"identifiers": [device], "name": farm, "manufacturer": "Byre", "model": "Farm"},
            }
            topic = f"{self._prefix}/{component}/{device}/{key}/config"
            link.publish(topic, "" if withdraw else json.dumps(config), retain=True)


def _device_id(farm: str) -> str:
    """A farm's name may hold anything, and a topic may not."""
    return f"byre_{hashlib.sha256(farm.encode()).hexdigest()[:12]}"


def _state_topic(farm: str) -> str:
    return f"byre-farms/{_device_id(farm)}/state"


def _state(farm: fleet.Farm) -> dict[str, Any]:
    return {
        "attention": "ON" if farm.state in ("urgent", "silent") else "OFF",
        "online": "OFF" if farm.silent else "ON",
        "risk": None if farm.risk is None else round(100 * farm.risk),
        "alerts": farm.alerts,
        "sensor_faults": farm.sensor_faults,
        "reason": farm.reason[:255],  # Home Assistant's limit
        "last_contact": farm.heard_ms
        and datetime.fromtimestamp(farm.heard_ms // 60_000 * 60, UTC).isoformat(),
    }
