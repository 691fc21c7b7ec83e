"""Add, list and remove the dashboard's accounts. A change takes effect at once."""

import argparse
import sys
from contextlib import closing
from pathlib import Path

from byre.errors import ByreError

_ACTIONS = {
    "list": "show the accounts",
    "add": "add an account, and print its password",
    "password": "give an account a new password, sign it out everywhere, and end its token",
    "link": "print a link that signs an account in once, within a day",
    "token": "print a token for the API and metrics, which replaces the account's last",
    "remove": "remove an account",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    for name, text in _ACTIONS.items():
        add = actions.add_parser(name, help=text).add_argument
        add("site", type=Path, metavar="SITE", help="a site's folder, or a demo's")
        if name != "list":
            add("name", metavar="NAME")
        if name == "add":
            add("--role", choices=("operator", "inspector", "farm"), default="farm", help="default: farm")
            add("--farm", help="the one farm that the account sees")
        if name in ("add", "password"):
            add("--password-stdin", action="store_true", help="read the password, instead of making one up")


def run(arguments: argparse.Namespace) -> None:
    from byre.dashboard.accounts import Account, Accounts

    folder, action = arguments.site, arguments.action
    if not any((folder / mark).is_file() for mark in ("byre.toml", "site.db")):
        raise ByreError(f"{folder} is not a site; give the folder that `byre init` or `byre demo` made.")
    given = sys.stdin.readline().rstrip("\r\n") if getattr(arguments, "password_stdin", False) else None
    with closing(Accounts(folder)) as accounts:
        if action == "list":
            for account in accounts.all():
                print(f"{account.name:<24} {account.role:<10} {account.farm or ''}".rstrip())
        elif action == "remove":
            accounts.remove(arguments.name)
        elif action == "token":
            print(accounts.issue(arguments.name, "api"))
        elif action == "link":
            print(accounts.link(arguments.name))
        else:
            if action == "add":
                _check_farm(folder, arguments.farm)
                password = accounts.add(Account(arguments.name, arguments.role, arguments.farm), given)
            else:
                password = accounts.set_password(arguments.name, given)
            if given is None:
                print(password)


def _check_farm(folder: Path, farm: str | None) -> None:
    from byre.store import node_rows
    from byre.store.store import open_for_reading

    farms = []
    if farm is not None and (folder / "site.db").exists():
        with closing(open_for_reading(folder / "site.db")) as db:
            farms = node_rows.farms(db)
    if farm is not None and farm not in farms:
        raise ByreError(
            f"There is no farm {farm!r}; enroll it, or name one of: {', '.join(farms[:10]) or 'none'}."
        )
