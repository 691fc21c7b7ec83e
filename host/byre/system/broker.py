"""A Mosquitto of our own: an emulated fleet's as it is, and a site's once extended."""

import base64
import hashlib
import os
import secrets
import signal
import subprocess
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from byre.errors import ByreError
from byre.system import programs
from byre.system.files import write_private
from byre.system.processes import end, free_port, spawn

_START_TIMEOUT_S = 30
_PORT_ATTEMPTS = 10
_ITERATIONS = 101  # Mosquitto's own default; the passwords are long and random, so more would add nothing
_SETTINGS = (
    "set_tcp_nodelay true",
    "max_queued_messages 0",  # by default, all past a client's first 1,000 are dropped in silence
    "log_dest stderr",
)


class LocalBroker:
    """Mosquitto on loopback and a free port, with its configuration and log in `folder`.

    `extra` holds more lines of mosquitto.conf. They follow the listener, so they can give it TLS.
    """

    host = "127.0.0.1"

    def __init__(self, folder: Path, extra: Iterable[str] = ()) -> None:
        self.folder = folder.absolute()
        self.log = self.folder / "mosquitto.log"
        self.port = 0  # chosen at the first start, and then kept
        self.login: dict[str, str] = {}  # the user and password that a client gives, if all give the same
        self._extra = tuple(extra)
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        """Return once the broker listens."""
        if self.running:
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        for attempt in range(_PORT_ATTEMPTS):
            port = self.port or free_port()
            try:
                complaint = self._launch(port)
            except BaseException:
                self.stop()
                raise
            if complaint is None:
                self.port = port
                return
            self.stop()
            if "in use" not in complaint:
                break
            time.sleep(0.02 * attempt)
        raise ByreError(f"Mosquitto did not start on {self.host}:{port} ({complaint}); see {self.log}.")

    def stop(self, grace_s: float = 5) -> None:
        """Harmless on a stopped broker. With no grace it is killed."""
        if self._process is not None:
            end(self._process, grace_s)
            self._process = None

    def reload(self) -> None:
        """Have it read its passwords, access list and certificates again."""
        if self._process is not None:
            self._process.send_signal(signal.SIGHUP)

    def listeners(self, port: int) -> list[str]:
        """The lines of mosquitto.conf that say who may connect, and where."""
        return ["allow_anonymous true", f"listener {port} {self.host}", *self._extra]

    def write_configuration(self, port: int) -> Path:
        # Left alone, root's Mosquitto becomes `nobody`, who can't read the files in `folder`.
        user = ["user root"] if os.geteuid() == 0 else []
        config = self.folder / "mosquitto.conf"
        config.write_text("\n".join([*user, *_SETTINGS, *self.listeners(port)]) + "\n", encoding="utf-8")
        return config

    def _launch(self, port: int) -> str | None:
        """Start Mosquitto, and return its complaint if it fails."""
        program = programs.find("mosquitto")
        config = self.write_configuration(port)
        with self.log.open("ab") as log:
            offset = log.tell()
            self._process = spawn(
                [program.path, "-c", config], env={**program.env, "LC_ALL": "C"}, stdout=log, stderr=log
            )
        # Only its log tells our broker from another program that won the port.
        deadline = time.monotonic() + _START_TIMEOUT_S
        while time.monotonic() < deadline:
            alive = self.running
            said = self.log.read_bytes()[offset:].decode(errors="replace").splitlines()
            if not alive:
                return next((line.partition("Error")[2].strip(": .") for line in said if "Error" in line), "")
            if any(line.endswith(" running") for line in said):
                return None
            time.sleep(0.005)
        return f"not ready after {_START_TIMEOUT_S} s"


class PrivateBroker(LocalBroker):
    """Loopback is open to every user of the machine, so this takes only clients that give `login`."""

    def __init__(self, folder: Path) -> None:
        passwords = folder.absolute() / "passwords"
        super().__init__(folder, ["allow_anonymous false", f"password_file {passwords}"])
        self.login = {"user": "fleet", "password": secrets.token_urlsafe(18)}
        write_passwords(passwords, {self.login["user"]: self.login["password"]})


def write_passwords(path: Path, passwords: Mapping[str, str]) -> None:
    """Mosquitto's password file, from each user's password."""
    write_private(path, "".join(f"{user}:{_hashed(password)}\n" for user, password in passwords.items()))


def _hashed(password: str) -> str:
    salt = os.urandom(12)
    hashed = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _ITERATIONS)
    return f"$7${_ITERATIONS}${base64.b64encode(salt).decode()}${base64.b64encode(hashed).decode()}"
