"""Verify a farm's audit log against a checkpoint, or take a checkpoint, a copy or a report."""

import argparse
import contextlib
import re
import sqlite3
import sys
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo, available_timezones

from byre.errors import ByreError

if TYPE_CHECKING:
    from byre.store.chain import Checkpoint, Entry

_SITE = "a site's folder, or a run's"


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a day such as 2026-03-02") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    verify = actions.add_parser("verify", help="check that nothing has been changed or removed")
    verify.add_argument("source", type=Path, metavar="LOG", help=f"an exported log, {_SITE}")
    verify.add_argument(
        "--checkpoint", metavar="KEPT", help="a checkpoint's file, or ENTRIES:HASH from a report"
    )
    verify.add_argument("--farm", help="default: the checkpoint's, or else every farm")
    for name, text in (
        ("checkpoint", "print a checkpoint for the inspector to keep"),
        ("export", "print the whole log, as JSON lines"),
    ):
        action = actions.add_parser(name, help=text)
        action.add_argument("source", type=Path, metavar="SITE", help=_SITE)
        action.add_argument("--farm", required=True)
    action = actions.add_parser("report", help="verify a log, and write its compliance report as CSV")
    action.add_argument("source", type=Path, metavar="LOG", help=f"an exported log, {_SITE}")
    action.add_argument("--farm", help="not needed for an exported log")
    action.add_argument("--checkpoint", metavar="KEPT", help="as for verify")
    action.add_argument("--timezone", metavar="ZONE", help="default: the site's, or else this machine's")
    action.add_argument(
        "--from", dest="first", type=_day, metavar="DAY", help="default: six days before --to"
    )
    action.add_argument("--to", dest="last", type=_day, metavar="DAY", help="default: today")
    action.add_argument("--out", type=Path, required=True, metavar="FILE.csv")


def run(arguments: argparse.Namespace) -> None:
    from byre.store import chain
    from byre.store.store import hold_still, open_for_reading

    source, farm = arguments.source, arguments.farm
    if arguments.action in ("verify", "report") and source.is_file() and source.suffix != ".db":
        first = next(chain.read_export(source), None)
        if first and farm not in (None, first.farm):
            raise ByreError(f"{source} is the log of {first.farm!r}, not {farm!r}; leave out --farm.")
        kept = _kept(arguments.checkpoint, first.farm if first else farm or "")
        if arguments.action == "report":
            return _report(list(chain.read_export(source)), kept, arguments)
        return _tell(chain.verify(chain.read_export(source), kept), kept)
    if farm is None and arguments.action == "report":
        raise ByreError("A site has a log for each farm; give --farm.")
    with contextlib.closing(open_for_reading(source if source.is_file() else source / "site.db")) as db:
        try:
            hold_still(db)
            if arguments.action == "verify":
                return _verify_site(db, farm, _kept(arguments.checkpoint, farm))
            _check_known(db, farm)
            if arguments.action == "checkpoint":
                print(chain.verify(chain.entries(db, farm)).model_dump_json())
            elif arguments.action == "export":
                sys.stdout.writelines(chain.export(chain.entries(db, farm)))
            else:
                _report(list(chain.entries(db, farm)), _kept(arguments.checkpoint, farm), arguments)
        except sqlite3.DatabaseError as error:
            raise ByreError(
                f"The database in {source} is damaged ({error}); restore it from a backup."
            ) from error


def _kept(given: str | None, farm: str | None) -> "Checkpoint | None":
    from byre.store import chain

    if given is None:
        return None
    if not (typed := re.fullmatch(r"([1-9][\d,]{0,15}):([0-9a-f]{64})", given.strip().lower())):
        return chain.read_checkpoint(Path(given))
    if farm is None:
        raise ByreError("ENTRIES:HASH does not say whose log it is; add --farm.")
    return chain.Checkpoint(farm=farm, entries=int(typed[1].replace(",", "")), hash=typed[2])


def _check_known(db: sqlite3.Connection, farm: str) -> None:
    from byre.store import chain

    if farm not in (farms := chain.farms(db)):
        raise ByreError(
            f"{farm!r} has no log here; those that do include: {', '.join(farms[:10]) or 'none'}."
        )


def _verify_site(db: sqlite3.Connection, farm: str | None, kept: "Checkpoint | None") -> None:
    from byre.store import chain

    if kept and farm not in (None, kept.farm):
        raise ByreError(f"The checkpoint is of {kept.farm!r}, not {farm!r}; give that farm's own.")
    if farm is not None and not kept:
        _check_known(db, farm)
    if not (farms := [kept.farm] if kept else chain.farms(db) if farm is None else [farm]):
        raise ByreError("No farm has a log here yet; there is nothing to verify.")
    for name in farms:
        _tell(chain.verify(chain.entries(db, name), kept), kept)


def _tell(head: "Checkpoint", kept: "Checkpoint | None") -> None:
    proof = "Only a checkpoint can show that it was not rewritten whole."
    if kept:
        proof = f"The first {kept.entries:,} match the checkpoint."
    print(f"{head.farm!r}: {head.entries:,} entries, chained without a break. {proof}")


def _report(log: "list[Entry]", kept: "Checkpoint | None", arguments: argparse.Namespace) -> None:
    from byre.site.folder import Site
    from byre.site.settings import DashboardSettings
    from byre.status import compliance
    from byre.store import chain
    from byre.store.store import now_ms

    is_site = (arguments.source / "byre.toml").is_file()
    zone = (Site(arguments.source).settings.dashboard if is_site else DashboardSettings()).zone
    if arguments.timezone:
        if arguments.timezone not in available_timezones():
            raise ByreError(
                f"--timezone {arguments.timezone} is not a time zone; name one such as Europe/Dublin."
            )
        zone = ZoneInfo(arguments.timezone)
    if arguments.out.suffix not in (".csv", ".gz", ""):
        raise ByreError(f"--out {arguments.out}: the report is CSV; end its name with .csv.")
    last = arguments.last or datetime.now(zone).date()
    period = compliance.period(
        arguments.first or max(last, date(2000, 1, 7)) - timedelta(6), last, zone, now_ms()
    )
    farm = chain.verify(log, kept).farm
    compliance.save_csv(compliance.build(log, farm, *period, now_ms()), zone, arguments.out)
