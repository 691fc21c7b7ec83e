"""The site's Mosquitto: TLS only, no anonymous clients, and each node kept to its own topics."""

import itertools
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from byre.errors import ByreError
from byre.site.folder import ACCOUNTS, COORDINATOR, MONITOR, Site
from byre.site.settings import LOOPBACK, is_loopback
from byre.system import topics
from byre.system.broker import LocalBroker, write_passwords
from byre.system.files import write_private

_MAX_PACKET_BYTES = 1 << 20
_MAX_LOG_BYTES = 8 << 20


def write_access(site: Site, logins: Mapping[str, Mapping[str, str]]) -> None:
    """Let in these nodes, by their users and passwords, and no others. A running `SiteBroker` notices."""
    rules = [f"user {COORDINATOR}", "topic readwrite #", "topic read $SYS/#"]
    rules += ["", f"user {MONITOR}", "topic read #", "topic read $SYS/#"]
    accounts = {name: site.login(name)["password"] for name in ACCOUNTS}
    for node, passwords in logins.items():
        accounts |= passwords
        for user in passwords:
            rules += ["", f"user {user}", f"topic read {topics.of_node(node, topics.DOWN)}"]
            rules += [f"topic write {topics.of_node(node, leaf)}" for leaf in topics.NODE_WRITES]
    write_private(site.broker_folder / "acl", "\n".join(rules) + "\n")
    write_passwords(site.broker_folder / "passwords", accounts)


def reload_other_broker(site: Site) -> None:
    if command := site.settings.broker.reload:
        done = subprocess.run(
            command, cwd=site.folder, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if done.returncode:
            raise ByreError(
                f"{site.settings_file}, broker.reload: it failed ({done.stderr.strip() or done.returncode}); "
                "the change is saved, so reload your broker by hand."
            )


class SiteBroker(LocalBroker):
    def __init__(self, site: Site) -> None:
        super().__init__(site.broker_folder)
        self._site = site
        self.port = site.settings.broker.local[1]
        self._loaded: list[tuple[int, int]] = []

    def configure(self) -> None:
        self._site.authority.certify_broker(self._site.settings.broker.public[0])
        self.write_configuration(self.port)

    def start(self) -> None:
        self.configure()
        self._loaded = self._stamps()
        try:
            super().start()
        except ByreError as error:
            if "in use" not in str(error):
                raise
            raise ByreError(
                f"Another program has port {self.port}; stop it, or change broker.port in "
                f"{self._site.settings_file}."
            ) from error

    def poll(self) -> None:
        """Start it again if it has died, and have it take up new credentials and certificates."""
        if not self.running:
            self.start()
        elif (stamps := self._stamps()) != self._loaded:
            self._loaded = stamps
            self.reload()
        if self.log.exists() and self.log.stat().st_size > _MAX_LOG_BYTES:
            self.log.with_suffix(".log.1").write_bytes(self.log.read_bytes())
            os.truncate(self.log, 0)

    def listeners(self, port: int) -> list[str]:
        authority = self._site.authority
        lines = [
            "# Byre writes this file afresh at each start. Change byre.toml instead.",
            "allow_anonymous false",
            f"password_file {self.folder / 'passwords'}",
            f"acl_file {self.folder / 'acl'}",
            f"max_packet_size {_MAX_PACKET_BYTES}",
        ]
        ports = dict.fromkeys((port, *self._site.settings.broker.former_ports))
        for each, interface in itertools.product(ports, self._interfaces()):
            lines += [
                f"listener {each} {interface}".rstrip(),
                f"certfile {authority.broker_certificate}",
                f"keyfile {authority.broker_key}",
                "use_username_as_clientid true",  # or a node could throw another off by taking its id
            ]
        return lines

    def _interfaces(self) -> list[str]:
        """An empty one is all of them."""
        broker = self._site.settings.broker
        if broker.listen:
            return (
                [""] if broker.listen.is_unspecified else list(dict.fromkeys((LOOPBACK, str(broker.listen))))
            )
        host = broker.public[0]
        if is_loopback(host):
            return list(dict.fromkeys((LOOPBACK, LOOPBACK if host.lower() == "localhost" else host)))
        return [""]

    def _stamps(self) -> list[tuple[int, int]]:
        watched: list[Path] = [self.folder / "passwords", self._site.authority.broker_certificate]
        return [(found.st_ino, found.st_mtime_ns) for found in map(os.stat, watched)]
