"""The enrolled nodes: their credentials, Wi-Fi and wiring."""

import hmac
import json
import re
import secrets
import time
import unicodedata
import zlib
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from byre.errors import ByreError
from byre.site import mosquitto, wiring
from byre.site.authority import BROKER_NAME, read_certificate
from byre.site.files import read_toml
from byre.site.folder import Site, new_password
from byre.store import node_rows
from byre.store.store import setting
from byre.system.files import read_text, write_private, write_whole

_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")
_MAX_FARM_LETTERS = 80
_MAX_NETWORKS = 8
_KEEPALIVE_S = 180  # pings every 30 s would be a third of a month's traffic
_EASY_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"
PASSWORD_LIFE_S = 365 * 86400


class Enrolment(BaseModel):
    format: Literal[1] = 1
    node: str
    farm: str
    password: str | None = Field(repr=False)  # None once revoked
    wifi: list[tuple[str, str]] = Field(default=[], repr=False)  # each network's name and password
    key: str = Field(default_factory=lambda: secrets.token_hex(32), repr=False)  # signs its orders
    login: int = 0  # how often its password has been renewed
    issued_s: int = Field(default_factory=lambda: int(time.time()))  # the password

    def credentials(self, renewed: bool = False) -> dict[str, Any]:
        """A broker has one password for a user, so renewals take turns with two.

        The next password follows from the key, so a site that is restored from a backup still knows it.
        """
        login = self.login + renewed
        password = self._derive(f"password {login}").hex()[:48] if renewed else self.password
        return {"login": login, "user": self.node + "@2" * (login % 2), "password": password}

    def renewal(self) -> dict[str, Any]:
        """The settings that renew its password, if that is due."""
        return self.credentials(renewed=True) if time.time() - self.issued_s > PASSWORD_LIFE_S else {}

    @property
    def setup_network(self) -> tuple[str, str]:
        """The name and password of the Wi-Fi that it opens when it can join none."""
        letters = "".join(_EASY_LETTERS[byte % len(_EASY_LETTERS)] for byte in self._derive("set-up")[:12])
        return f"byre-{self.node}"[:32], "-".join(letters[at : at + 4] for at in (0, 4, 8))

    def _derive(self, use: str) -> bytes:
        return hmac.digest(bytes.fromhex(self.key), use.encode(), "sha256")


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

    def read(self, node: str) -> Enrolment:
        return _read(self._folder / f"{node}.json")

    def find_all(self, name: str) -> list[Enrolment]:
        """A farm's nodes that are in service, or else one node."""
        own = [each for each in self.everyone().values() if each.farm == name and each.password]
        return own or [self.find(name)]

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
                write_whole(self.wiring_file(node), text)
            return self._save(Enrolment(node=node, farm=farm, password=new_password(), wifi=wifi))

    def change(
        self,
        name: str,
        wifi: list[tuple[str, str]],
        wired: Path | None,
        rekey: bool,
        forget: Collection[str] = (),
    ) -> Enrolment:
        """What is not given stays, and a new network comes first. A new key brings a revoked node back."""
        text = self._checked_wiring(wired) if wired else None
        with self._changing():
            enrolment = self.find(name, revoked_too=rekey)
            known = dict(enrolment.wifi)
            if unknown := [each for each in forget if each not in known]:
                raise ByreError(
                    f"{enrolment.node} has no Wi-Fi {unknown[0]!r}; it has: {', '.join(known) or 'none'}."
                )
            dropped = {*forget, *dict(wifi)}
            enrolment.wifi = wifi + [each for each in enrolment.wifi if each[0] not in dropped]
            if len(enrolment.wifi) > _MAX_NETWORKS:
                raise ByreError(f"A node keeps {_MAX_NETWORKS} networks; drop one with --forget-wifi.")
            if text is not None:
                write_whole(self.wiring_file(enrolment.node), text)
            if rekey:
                kept = enrolment.model_dump(include={"node", "farm", "wifi"})
                enrolment = Enrolment(password=new_password(), **kept)
            return self._save(enrolment)

    def promote(self, node: str, login: int) -> Enrolment:
        """The node has proved its next password, so the old one ends."""
        with self._changing():
            enrolment = self.read(node)
            if enrolment.password and login == enrolment.login + 1:
                enrolment.password = enrolment.credentials(renewed=True)["password"]
                enrolment.login, enrolment.issued_s = login, int(time.time())
            return self._save(enrolment)

    def remove(self, farm: str) -> None:
        with self._changing():
            for node, enrolment in self.everyone().items():
                if enrolment.farm == farm:
                    self.wiring_file(node).unlink(missing_ok=True)
                    (self._folder / f"{node}.json").unlink()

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
        # Python's TLS takes only ASCII, and anything else in a PEM file is part of a comment.
        ca = read_text(site.trusted).encode("ascii", "ignore").decode()
        return {"ca": ca, "name": broker.public[0] if broker.ca else BROKER_NAME}

    def trust(self) -> dict[str, Any]:
        """Those as a node's settings, with a checksum that it reports."""
        tls = self.tls()
        return {"tls": tls, "authority": zlib.crc32(tls["ca"].encode()) & 0x3FFFFFFF}

    def connection(self, enrolment: Enrolment) -> dict[str, Any]:
        """The part of a node's settings with which it reaches the broker."""
        host, port = self._site.settings.broker.public
        settings = {"node": enrolment.node, "host": host, "port": port, "keepalive_s": _KEEPALIVE_S}
        return settings | self.trust() | enrolment.credentials() | {"floor_s": self._floor_s(enrolment)}

    def _floor_s(self, enrolment: Enrolment) -> int:
        """A new board has an empty ledger. If one before it has trained, it trains on no earlier reading."""
        with closing(self._site.store()) as store:
            has_trained = node_rows.has_trained(store.db, enrolment.farm, enrolment.node)
            spent_until_s: int = (
                setting(store.db, "spent_until_s") or 0
            )  # by the run that the site began from
        return max(spent_until_s, int(time.time()) * has_trained)

    def _checked_wiring(self, path: Path) -> str:
        wiring.check_channels(read_toml(path, wiring.Wiring), self._site.compiled, path)
        return read_text(path)

    def _save(self, enrolment: Enrolment) -> Enrolment:
        write_private(self._folder / f"{enrolment.node}.json", enrolment.model_dump_json())
        return enrolment

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with FileLock(self._site.folder / "roster.lock"):
            self._site.store().close()  # nothing is changed in a site that has lost its database
            yield
            everyone = self.everyone()
            with closing(self._site.store()) as store:
                for name, enrolment in everyone.items():
                    store.add_node(name, enrolment.farm)
                    store.set_active(name, enrolment.password is not None)
                store.commit()
            logins = {
                name: {one["user"]: one["password"] for one in map(each.credentials, (False, True))}
                for name, each in everyone.items()
                if each.password
            }
            mosquitto.write_access(self._site, logins)


def _read(path: Path) -> Enrolment:
    try:
        return Enrolment.model_validate(json.loads(path.read_bytes()))
    except (ValueError, ValidationError, FileNotFoundError):
        # The cause is left out, as it would quote the passwords.
        raise ByreError(f"{path} is damaged; restore it, or delete it and enroll that node again.") from None
