"""What byre.toml may say."""

import ipaddress
import json
import re
from ipaddress import IPv4Address
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, Field, IPvAnyAddress, model_validator
from tzlocal import get_localzone

from byre.integrations.channels import Channels
from byre.task.fields import DAY_MS, Milliseconds, Section, WebUrl

LOOPBACK = "127.0.0.1"
MQTTS_PORT = 8883
DASHBOARD_PORT = 8480

_TEMPLATE = """\
# A Byre site. `byre serve` reads this file when it starts.
# docs/reference/deployment.md explains each setting.
format = 1

# What the fleet learns: a task file, relative to this folder. After changing it, run `byre update`.
task = {task}

[broker]
# The name or IP address at which the farms reach this machine. With none, the broker listens
# on loopback alone, and no real board can connect.
{address}
port = {port}
# With an address the broker listens on every interface. To choose one:
# listen = "192.168.1.20"

# To use a broker that you already run, give its URL in place of the address and port.
{url}
# ca = "/etc/mosquitto/ca.pem"  # its certificate's authority; this site's own by default
# reload = ["systemctl", "reload", "mosquitto"]  # run whenever broker/passwords and broker/acl change

[training]
# How often to train on the readings that have come since. No reading is ever spent twice.
every = "7d"

[backups]
# `byre serve` saves the site each day, and keeps this many. Choose a folder on another disk if you can.
# folder = "backups"
# keep = 14

[dashboard]
# It listens on loopback alone until you name an interface, and then it always uses TLS.
# listen = "0.0.0.0"
# port = {dashboard_port}
# certificate = "fullchain.pem"  # the broker's own by default, which ca.pem vouches for
# key = "secrets/privkey.pem"
# url = "https://byre.example.org"  # where people reach it, if that is through a proxy
# timezone = "Europe/Dublin"  # this machine's by default

# docs/reference/integrations.md explains these two.
# [dashboard.webhook]
# url = "https://hooks.example.org/byre"
# [dashboard.home_assistant]
# broker = "mqtt://homeassistant.local:1883"
"""


def check_address(address: str) -> str:
    try:
        unspecified = ipaddress.ip_address(address).is_unspecified
    except ValueError:
        if re.fullmatch(r"(?![\d.]+$)[A-Za-z0-9-]{1,63}(\.[A-Za-z0-9-]{1,63})*", address):
            return address
        raise ValueError(f"{address!r} is not a host name or IP address; give one, with no port") from None
    if unspecified:
        raise ValueError(f"no node can connect to {address}; give this machine's own name or IP address")
    return address


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme != "mqtts" or not parts.hostname or "@" in url or parts.port == 0:
        raise ValueError("write it as mqtts://HOST:PORT, with no password; Byre always uses TLS")
    return url


class BrokerSettings(Section):
    address: Annotated[str, AfterValidator(check_address)] | None = None
    port: int = Field(default=MQTTS_PORT, ge=1, le=65535)
    former_ports: tuple[Annotated[int, Field(ge=1, le=65535)], ...] = ()
    listen: IPvAnyAddress | None = None
    url: Annotated[str, AfterValidator(check_url)] | None = None
    ca: str | None = None
    reload: tuple[str, ...] = ()

    @property
    def public(self) -> tuple[str, int]:
        """Where nodes connect."""
        if self.url:
            return urlsplit(self.url).hostname or "", urlsplit(self.url).port or MQTTS_PORT
        return self.address or LOOPBACK, self.port

    @property
    def local(self) -> tuple[str, int]:
        """Where the coordinator connects."""
        return self.public if self.url else (LOOPBACK, self.port)

    @property
    def public_url(self) -> str:
        host, port = self.public
        return f"mqtts://[{host}]:{port}" if ":" in host else f"mqtts://{host}:{port}"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.url and (self.address or self.listen):
            raise ValueError("`url` names another broker, and `address` and `listen` Byre's own; keep one")
        if (self.ca or self.reload) and not self.url:
            raise ValueError("`ca` and `reload` are for a broker of your own; give its `url` too")
        if self.listen and not self.address:
            raise ValueError("`listen` needs the `address` at which nodes reach it; add that")
        return self


class TrainingSettings(Section):
    every: Milliseconds = Field(default=7 * DAY_MS, ge=1000)


class BackupSettings(Section):
    folder: str = Field(default="backups", min_length=1)  # relative to the site's
    keep: int = Field(default=14, ge=0)


def _zone(name: str) -> str:
    if name not in available_timezones():
        raise ValueError(f"{name!r} is not a time zone; name one such as Europe/Dublin")
    return name


class DashboardSettings(Channels):
    """Paths are relative to the site's folder."""

    listen: IPvAnyAddress = IPv4Address("127.0.0.1")  # type: ignore[assignment]
    port: int | None = Field(default=None, ge=0, le=65535)  # None: the default, or a free one if it is taken
    certificate: str | None = None
    key: str | None = None
    url: WebUrl | None = None
    timezone: Annotated[str, AfterValidator(_zone)] | None = None

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone) if self.timezone else get_localzone()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.certificate) != bool(self.key):
            raise ValueError("`certificate` and `key` go together; give both or neither")
        return self


class Settings(Section):
    format: Literal[1]
    task: str
    broker: BrokerSettings = BrokerSettings()
    training: TrainingSettings = TrainingSettings()
    backups: BackupSettings = BackupSettings()
    dashboard: DashboardSettings = DashboardSettings()


def template(task: str, address: str | None, port: int, url: str | None) -> str:
    return _TEMPLATE.format(
        dashboard_port=DASHBOARD_PORT,
        task=json.dumps(task, ensure_ascii=False),
        address=f'address = "{address}"' if address else '# address = "byre.example.org"',
        port=port,
        url=f"url = {json.dumps(url)}" if url else '# url = "mqtts://broker.example.org:8883"',
    )
