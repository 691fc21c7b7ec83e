"""The [dashboard] section of byre.toml. Paths are relative to the site's folder."""

from ipaddress import IPv4Address
from typing import Annotated, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, Field, IPvAnyAddress, model_validator
from tzlocal import get_localzone

from byre.errors import ByreError
from byre.system.broker_url import split_broker_url
from byre.task.fields import Section

DEFAULT_PORT = 8480

TEMPLATE = f"""
[dashboard]
# It listens on loopback alone until you name an interface, and then it always uses TLS.
# listen = "0.0.0.0"
# port = {DEFAULT_PORT}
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


def _web_url(url: str) -> str:
    parts = urlsplit(url)
    plain = url.isascii() and url.isprintable() and " " not in url
    if (
        parts.scheme not in ("http", "https")
        or not parts.hostname
        or parts.username
        or not plain
        or parts.port == 0
    ):
        raise ValueError("write it as https://HOST/PATH, with no password or spaces")
    return url


def _broker_url(url: str) -> str:
    try:
        split_broker_url(url)
    except ByreError as error:
        raise ValueError(str(error).rstrip(".")) from None
    return url


def _zone(name: str) -> str:
    if name not in available_timezones():
        raise ValueError(f"{name!r} is not a time zone; name one such as Europe/Dublin")
    return name


class WebhookSettings(Section):
    url: Annotated[str, AfterValidator(_web_url)]
    secret_file: str | None = None


class HomeAssistantSettings(Section):
    broker: Annotated[str, AfterValidator(_broker_url)]
    user: str | None = None
    password_file: str | None = None
    ca: str | None = None
    prefix: str = Field(default="homeassistant", pattern=r"^[\w-]+$")


class DashboardSettings(Section):
    listen: IPvAnyAddress = IPv4Address("127.0.0.1")  # type: ignore[assignment]
    port: int | None = Field(default=None, ge=0, le=65535)  # None: the default, or a free one if it is taken
    certificate: str | None = None
    key: str | None = None
    url: Annotated[str, AfterValidator(_web_url)] | None = None
    timezone: Annotated[str, AfterValidator(_zone)] | None = None
    webhook: WebhookSettings | None = None
    home_assistant: HomeAssistantSettings | None = None

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone) if self.timezone else get_localzone()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.certificate) != bool(self.key):
            raise ValueError("`certificate` and `key` go together; give both or neither")
        return self
