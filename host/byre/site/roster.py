"""The enrolled nodes: their credentials, Wi-Fi and wiring."""

import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from byre.errors import ByreError
from byre.site import mosquitto, wiring
from byre.site.authority import BROKER_NAME, read_certificate
from byre.site.files import read_text, read_toml, write_private
from byre.site.folder import Site, new_password

_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")
_MAX_FARM_LETTERS = 80


class Enrolment(BaseModel):
    format: Literal[1] = 1
    node: str
    farm: str
    password: str | None = Field(repr=False)  # None once revoked
    wifi: list[tuple[str, str]] = Field(default=[], repr=False)  # each network's name and password


def node_name(farm: str) -> str:
    """A farm's first node is named after it, in letters that are safe in a topic and a file's name."""
    plain = unicodedata.normalize("NFKD", farm).encode("ascii", "ignore").decode().lower()
    return re.sub(r"[^a-z0-9_]+", "-", plain.replace("'", "")).strip("-_")[:40]


def check_wifi(name: str, password: str) -> tuple[str, str]:
    if not 1 <= len(name.encode()) <= 32:
        raise ByreError(f"The Wi-Fi name {name!r} is not 1 to 32 bytes long; check it on the router.")
    if password and not 8 <= len(password.encode()) <= 64:
        raise ByreError(
            f"The password of the Wi-Fi {name!r} is not 8 to 64 characters; check it on the router."
        )
    return name, password


class Roster:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._folder = site.secrets / "nodes"

    def everyone(self) -> dict[str, Enrolment]:
        return {path.stem: _read(path) for path in sorted(self._folder.glob("*.json"))}

    def find(self, name: str, revoked_too: bool = False) -> Enrolment:
        """By a node's name, or by its farm's if that has just one."""
        everyone = self.everyone()
        own = [each for each in everyone.values() if each.farm == name]
        own = [everyone[name]] if name in everyone else [each for each in own if each.password] or own
        if not own:
            known = ", ".join(everyone) or "none"
            raise ByreError(f"{name!r} is not enrolled (the nodes are: {known}); run `byre enroll` first.")
        if len(own) > 1:
            raise ByreError(f"{name!r} has several nodes; name one: {', '.join(each.node for each in own)}.")
        if not (own[0].password or revoked_too):
            raise ByreError(f"{own[0].node} is revoked; give it new credentials with `byre enroll --rekey`.")
        return own[0]

    def add(self, farm: str, node: str | None, wifi: list[tuple[str, str]], wired: Path | None) -> Enrolment:
        farm = farm.strip()
        if not (farm.isprintable() and 0 < len(farm) <= _MAX_FARM_LETTERS):
            raise ByreError(
                f"{farm!r} can't be a farm's name; give 1 to {_MAX_FARM_LETTERS} printable letters."
            )
        node = node_name(farm) if node is None else node
        if not _NAME.fullmatch(node):
            raise ByreError(
                f"{node or farm!r} can't name a node; give --node with up to 40 of a-z, 0-9, - and _."
            )
        text = self._checked_wiring(wired) if wired else wiring.TEMPLATE
        with self._changing():
            if taken := self.everyone().get(node):
                raise ByreError(
                    f"The node {node} is already enrolled, for {taken.farm!r}; "
                    "add another with --node NAME, or renew its credentials with --rekey."
                )
            if wired or not self.wiring_file(node).exists():
                self.wiring_file(node).write_text(text, encoding="utf-8")
            return self._save(Enrolment(node=node, farm=farm, password=new_password(), wifi=wifi))

    def change(self, name: str, wifi: list[tuple[str, str]], wired: Path | None, rekey: bool) -> Enrolment:
        """What is not given stays. A new key also brings a revoked node back."""
        text = self._checked_wiring(wired) if wired else None
        with self._changing():
            enrolment = self.find(name, revoked_too=rekey)
            if text is not None:
                self.wiring_file(enrolment.node).write_text(text, encoding="utf-8")
            enrolment.wifi = wifi or enrolment.wifi
            enrolment.password = new_password() if rekey else enrolment.password
            return self._save(enrolment)

    def revoke(self, name: str) -> Enrolment:
        with self._changing():
            return self._save(self.find(name, revoked_too=True).model_copy(update={"password": None}))

    def publish(self) -> None:
        """Bring the broker's files and the store into line with the enrolments, which are the record."""
        with self._changing():
            pass

    def wiring_file(self, node: str) -> Path:
        return self._site.folder / "nodes" / f"{node}.toml"

    def tls(self) -> dict[str, str]:
        """The authority and the name that nodes check the broker's certificate against."""
        site, broker = self._site, self._site.settings.broker
        read_certificate(site.trusted)
        return {"ca": read_text(site.trusted), "name": broker.public[0] if broker.ca else BROKER_NAME}

    def connection(self, enrolment: Enrolment) -> dict[str, Any]:
        """The part of a node's settings with which it reaches the broker."""
        host, port = self._site.settings.broker.public
        login = {"user": enrolment.node, "password": enrolment.password}
        return {"node": enrolment.node, "host": host, "port": port, "tls": self.tls(), **login}

    def _checked_wiring(self, path: Path) -> str:
        wiring.check_channels(read_toml(path, wiring.Wiring), self._site.compiled, path)
        return read_text(path)

    def _save(self, enrolment: Enrolment) -> Enrolment:
        write_private(self._folder / f"{enrolment.node}.json", enrolment.model_dump_json())
        return enrolment

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with FileLock(self._site.folder / "roster.lock"):
            yield
            everyone = self.everyone()
            with closing(self._site.store()) as store:
                for name, enrolment in everyone.items():
                    store.add_node(name, enrolment.farm)
                    store.set_active(name, enrolment.password is not None)
                store.commit()
            passwords = {name: each.password for name, each in everyone.items() if each.password}
            mosquitto.write_access(self._site, passwords)


def _read(path: Path) -> Enrolment:
    try:
        return Enrolment.model_validate(json.loads(path.read_bytes()))
    except (ValueError, ValidationError):
        # The cause is left out, as it would quote the passwords.
        raise ByreError(f"{path} is damaged; restore it, or delete it and enroll that node again.") from None
