"""Who may sign in. It is a database of its own, so that a copy of the site's data holds no secret."""

import hashlib
import re
import secrets
import sqlite3
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from werkzeug.security import check_password_hash, generate_password_hash

from byre.errors import ByreError
from byre.system.files import read_text, write_private
from byre.system.secret_db import open_secret

ROLES = ("operator", "inspector", "farm")
FIRST_ACCOUNT = "operator"
MIN_PASSWORD = 10
Use = Literal["session", "link", "api"]
_LIFE_S: dict[Use, int] = {"session": 30 * 86400, "link": 86400, "api": 100 * 365 * 86400}
_FORMAT = 1
_TABLES = """
    CREATE TABLE IF NOT EXISTS accounts (
        name TEXT PRIMARY KEY COLLATE NOCASE, role TEXT NOT NULL, farm TEXT, password TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS tokens (
        hash TEXT PRIMARY KEY, use TEXT NOT NULL, expires_s INTEGER NOT NULL,
        account TEXT NOT NULL COLLATE NOCASE REFERENCES accounts ON DELETE CASCADE);
    CREATE TABLE IF NOT EXISTS cookie (key TEXT NOT NULL)
"""


@dataclass(frozen=True)
class Account:
    name: str
    role: str
    farm: str | None  # the only one that it sees

    def sees(self, farm: str) -> bool:
        return self.role != "farm" or farm == self.farm

    @property
    def acts(self) -> bool:
        """On the farms that it sees."""
        return self.role != "inspector"


class Accounts:
    """Use each from one thread. Passwords are kept as scrypt hashes, and tokens as SHA-256."""

    def __init__(self, folder: Path) -> None:
        path, self._address = folder / "secrets" / "accounts.db", folder / "secrets" / "dashboard.url"
        self.first_sign_in = folder / "secrets" / "first-sign-in.txt"
        self._db = open_secret(path, _FORMAT, _TABLES)
        self._db.execute("PRAGMA foreign_keys = ON")

    def close(self) -> None:
        self._db.close()

    def cookie_key(self) -> str:
        insert = "INSERT INTO cookie SELECT ? WHERE NOT EXISTS (SELECT 1 FROM cookie)"
        self._db.execute(insert, (secrets.token_hex(32),))
        return self._db.execute("SELECT key FROM cookie").fetchone()[0]

    def all(self) -> list[Account]:
        return [
            Account(*row) for row in self._db.execute("SELECT name, role, farm FROM accounts ORDER BY name")
        ]

    def add(self, account: Account, password: str | None = None) -> str:
        """Returns the password, which is made up if none is given."""
        if not re.fullmatch(r"\w[\w.@+-]{0,63}", account.name):
            raise ByreError(
                f"{account.name!r} can't be an account's name; use up to 64 letters, digits or .@+-_"
            )
        if account.role not in ROLES or (account.role == "farm") != (account.farm is not None):
            raise ByreError("A farm's account needs --farm, and no other takes it; give --role or --farm.")
        password = _checked(password)
        try:
            row = account.name, account.role, account.farm, generate_password_hash(password)
            self._db.execute("INSERT INTO accounts VALUES (?, ?, ?, ?)", row)
        except sqlite3.IntegrityError:
            raise ByreError(f"There is already an account {account.name!r}; choose another name.") from None
        return password

    def remove(self, name: str) -> None:
        self._db.execute("DELETE FROM accounts WHERE name = ?", (self._known(name),))

    def set_password(self, name: str, password: str | None = None) -> str:
        """It ends the account's sessions, links and API token: whoever had the old password may hold them."""
        name, password = self._known(name), _checked(password)
        self._db.execute(
            "UPDATE accounts SET password = ? WHERE name = ?", (generate_password_hash(password), name)
        )
        self._db.execute("DELETE FROM tokens WHERE account = ?", (name,))
        if name == FIRST_ACCOUNT:
            self.first_sign_in.unlink(missing_ok=True)
        return password

    def ensure_operator(self) -> Path | None:
        """Make one if there is none. Returns the file with its password, until that is changed."""
        if not any(account.role == "operator" or account.name == FIRST_ACCOUNT for account in self.all()):
            password = self.add(Account(FIRST_ACCOUNT, "operator", None))
            write_private(self.first_sign_in, f"name: {FIRST_ACCOUNT}\npassword: {password}\n")
        return self.first_sign_in if self.first_sign_in.exists() else None

    def check_password(self, name: str, password: str) -> Account | None:
        """An unknown name takes as long as a wrong password."""
        row = self._db.execute(
            "SELECT name, role, farm, password FROM accounts WHERE name = ?", (name,)
        ).fetchone()
        right = check_password_hash(row[3] if row else _decoy(), password)
        return Account(*row[:3]) if row and right else None

    def issue(self, name: str, use: Use) -> str:
        """An account has one API token at a time."""
        name, token, now_s = self._known(name), secrets.token_urlsafe(32), int(time.time())
        spent = "expires_s < ? OR (account = ? AND use = ? AND use = 'api')"
        self._db.execute(f"DELETE FROM tokens WHERE {spent}", (now_s, name, use))
        self._db.execute(
            "INSERT INTO tokens VALUES (?, ?, ?, ?)", (_hash(token), use, now_s + _LIFE_S[use], name)
        )
        return token

    def note_address(self, url: str) -> None:
        write_private(self._address, url + "\n")

    def link(self, name: str) -> str:
        if not self._address.exists():
            raise ByreError("The dashboard has not run yet, so its address is unknown; start `byre serve`.")
        return f"{read_text(self._address).strip()}/sign-in?token={self.issue(name, 'link')}"

    def holder(self, token: str, use: Use) -> Account | None:
        query = """SELECT name, role, farm FROM tokens JOIN accounts ON name = account
            WHERE hash = ? AND use = ? AND expires_s > ?"""
        row = self._db.execute(query, (_hash(token), use, time.time())).fetchone()
        return row and Account(*row)

    def redeem(self, token: str) -> Account | None:
        """A link signs in once. Of two who open it together, one gets in."""
        holder = self.holder(token, "link")
        return holder if holder and self.revoke(token) else None

    def revoke(self, token: str) -> bool:
        """False if there was no such token."""
        return bool(self._db.execute("DELETE FROM tokens WHERE hash = ?", (_hash(token),)).rowcount)

    def wipe_removed(self) -> None:
        """Leave no byte of a removed account in the file."""
        self._db.execute("VACUUM")

    def _known(self, name: str) -> str:
        if row := self._db.execute("SELECT name FROM accounts WHERE name = ?", (name,)).fetchone():
            return row[0]
        raise ByreError(f"There is no account {name!r}; `byre accounts list` shows those that there are.")


def _checked(password: str | None) -> str:
    if password is not None and not MIN_PASSWORD <= len(password) <= 1000:
        raise ByreError(f"A password has from {MIN_PASSWORD} to 1,000 characters; choose another.")
    return password or secrets.token_urlsafe(12)


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


@cache
def _decoy() -> str:
    return generate_password_hash(secrets.token_hex())
