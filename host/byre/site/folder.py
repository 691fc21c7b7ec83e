"""A site's folder.

byre.toml, TASK.toml   the settings and the task
ca.pem                 the authority that nodes trust
nodes/NODE.toml        each node's wiring
secrets/               keys and passwords
broker/                Mosquitto's configuration and log, which Byre writes
site.db                the coordinator's store
backups/               a backup of each of the last days
"""

import secrets
import shutil
import socket
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import tomlkit

from byre.errors import ByreError
from byre.site import recovery, settings
from byre.site.authority import Authority
from byre.site.files import read_toml
from byre.store.clock import SiteClock
from byre.store.damage import absence, damage
from byre.store.store import Store
from byre.system.files import read_text, write_private, write_whole
from byre.system.processes import free_port
from byre.task import Compiled, compile_task, load_task
from byre.task.loading import profile_path, task_path

# The broker's accounts that are no node's. A node's name can't start with "@".
ACCOUNTS = COORDINATOR, DOCTOR, MONITOR = "@coordinator", "@doctor", "@monitor"


class Site:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.settings_file = folder / "byre.toml"
        if not self.settings_file.is_file():
            raise ByreError(f"{folder} is not a site, as it has no byre.toml; make one with `byre init`.")
        self.settings = read_toml(self.settings_file, settings.Settings)
        self.authority = Authority(self.folder)
        self.secrets = self.folder / "secrets"
        self.broker_folder = self.folder / "broker"
        self.database = self.folder / "site.db"
        self.backups = self.folder / self.settings.backups.folder

    @cached_property
    def compiled(self) -> Compiled:
        beside = self.folder / self.settings.task
        source = str(beside) if beside.is_file() else self.settings.task
        return compile_task(load_task(source), source)

    @property
    def trusted(self) -> Path:
        """The authority of the broker's certificate."""
        return self.folder / (self.settings.broker.ca or self.authority.certificate)

    def store(self) -> Store:
        """Only a site that has never been used may lack one."""
        return Store(self.database, create=self._is_unused(), remedy=self.way_back)

    def clock(self, store: Store) -> SiteClock:
        return SiteClock(store, self.authority.certificate.stat().st_mtime_ns // 1_000_000)

    def damage(self, thorough: bool = True) -> Iterator[str]:
        """What is wrong with each database that is not sound."""
        paths = [path for path in sorted(self.secrets.glob("*.db")) if not absence(path)]
        for path in [self.database, *paths]:
            fault = damage(path, thorough)
            is_needed = path == self.database and not self._is_unused()
            if fault.startswith("is damaged") or (fault and is_needed):
                yield f"{path} {fault}"

    def refuse_damage(self, thorough: bool = True) -> None:
        if found := next(self.damage(thorough), ""):
            raise ByreError(f"{found}; {self.way_back()}.")

    def way_back(self) -> str:
        return recovery.way_back(self.folder, self.backups)

    def _is_unused(self) -> bool:
        return not ((self.broker_folder / "acl").exists() or any(self.secrets.glob("nodes/*.json")))

    def login(self, account: str) -> dict[str, Any]:
        """The arguments with which a `Link` connects as one of ACCOUNTS."""
        password = read_text(self.secrets / f"{account[1:]}.password").strip()
        return {"client_id": account, "user": account, "password": password, "ca": self.trusted}


def new_password() -> str:
    return secrets.token_urlsafe(24)


def check_vacant(folder: Path) -> None:
    if (folder / "byre.toml").exists():
        raise ByreError(f"{folder} is a site already; edit its byre.toml, or choose another folder.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ByreError(f"{folder} is not an empty folder; choose a new one for the site.")


def create_site(
    folder: Path, task: str, address: str | None = None, port: int | None = None, url: str | None = None
) -> Site:
    """With no `port` it takes MQTT's own, or a free one if another program has that."""
    check_vacant(folder)
    compile_task(load_task(task), task)
    try:
        if address and url:
            raise ValueError("--address is for Byre's own broker and --broker for another; give one")
        for check, value in ((settings.check_address, address), (settings.check_url, url)):
            if value is not None:
                check(value)
    except ValueError as error:
        raise ByreError(f"{error}.") from error
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)  # the database tells of each farm's animals
    (folder / "nodes").mkdir()
    (folder / ".gitignore").write_text("secrets/\nbroker/\nsite.db*\n*.lock\n")
    Authority(folder).create()
    for account in ACCOUNTS:
        write_private(folder / "secrets" / f"{account[1:]}.password", new_password() + "\n")
    text = settings.template(_copy_task(task_path(task), folder), address, port or _default_port(), url)
    write_whole(folder / "byre.toml", text)
    return Site(folder)


def _copy_task(source: Path, folder: Path) -> str:
    """The site keeps a copy, so that an upgrade of Byre's examples can't change a running fleet's task."""
    document = tomlkit.parse(read_text(source))
    profile = document.get("profile")
    if source.name == "byre.toml" or (profile and "/" in profile):
        return str(source.absolute())  # a copy would clash, or lose its profile
    if profile:
        found = profile_path(source, str(profile))
        document["profile"] = name = f"{found.stem}-profile.toml" if found.name == source.name else found.name
        shutil.copyfile(found, folder / name)
    write_whole(folder / source.name, tomlkit.dumps(document))
    return source.name


def _default_port() -> int:
    try:
        socket.create_server((settings.LOOPBACK, settings.MQTTS_PORT)).close()
    except OSError:
        return free_port()
    return settings.MQTTS_PORT
