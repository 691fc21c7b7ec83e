"""What a caller asks of a table, and what the user says about an ambiguous file."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from byre.errors import ByreError

Order = Literal["dmy", "mdy", "ymd"]
WAYS_TO_JOIN = ("sum", "mean", "max", "each")
_CLOCK = re.compile(r"([01]?\d|2[0-3]):[0-5]\d")


class Ambiguous(ByreError):
    """The rows so far could mean two things. Later rows may settle it."""


@dataclass(frozen=True)
class Column:
    """A column to read. The file may call it by `name` or by one of `aliases`.

    A "name" is text that stands for a farm or an animal, whose spellings are made one. Numbers are converted
    to `unit` where the file states another, and between weight and volume if `kg_per_litre` is given.
    """

    name: str
    kind: Literal["text", "name", "number", "time"]
    required: bool = True
    aliases: tuple[str, ...] = ()
    unit: str = ""
    kg_per_litre: float | None = None


@dataclass(frozen=True)
class Format:
    """Settles what a file leaves open. None means that the file must show it.

    docs/reference/tables.md describes the settings that users give, which are all but the last three.
    """

    day_first: bool | None = None
    decimal: str | None = None
    timezone: str | None = None
    sheet: str | None = None
    date_order: Order | None = None
    swapped_dates: bool | None = None
    encoding: str | None = None
    header: Sequence[str] = ()
    transposed: bool = False
    fill_down: bool = False
    file_name: str | None = None
    missing: Sequence[str] = ()
    # By a column's name: the file's header for it, or several to join, as in {"sum": ["MY1", "MY2"]}.
    columns: Mapping[str, str | Mapping[str, Sequence[str]]] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)  # by a column's name or by the file's header
    milking: str | None = None
    milking_times: Sequence[str] = ("06:00", "18:00")

    skip_bad: bool = False  # a bad cell becomes a missing one, a bad row is left out, and `faults` says so
    growing: bool = False  # the file is still being written, so a last line without a line end waits
    settings_file: str | None = None  # where advice tells the user to put a setting, if not after --set

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ByreError(f"The decimal mark is {self.decimal!r}; use {self.advice('decimal', ',', '.')}")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            orders = self.advice("date_order", "dmy", "mdy", "ymd")
            raise ByreError(f"The order of dates is {self.date_order!r}; use {orders}")
        if self.timezone is not None and not is_zone(self.timezone):
            example = self.advice("timezone", "Europe/Dublin")
            raise ByreError(f"{self.timezone!r} is not a known time zone; name one as in {example}")
        try:
            "x".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            example = self.advice("encoding", "cp1250")
            raise ByreError(f"{self.encoding!r} is not a known encoding; name one as in {example}") from None
        if not self.milking_times or not all(map(_CLOCK.fullmatch, self.milking_times)):
            example = self.advice("milking_times", ["06:00", "18:00"])
            raise ByreError(f"{list(self.milking_times)} are not times of day; give them as in {example}")
        for name, given in self.columns.items():
            if not isinstance(given, str) and (
                len(given) != 1 or not all(way in WAYS_TO_JOIN and parts for way, parts in given.items())
            ):
                raise ByreError(
                    f"The columns for {name!r} need one of {', '.join(WAYS_TO_JOIN)}; "
                    'write them as in { sum = ["Morning", "Evening"] }'
                )

    def advice(self, setting: str, *choices: object, of: str = "") -> str:
        """How the user gives `setting`, perhaps `of` one column, one of `choices`. It ends a message."""
        values = [json.dumps(choice, ensure_ascii=False, separators=(",", ":")) for choice in choices]
        quoted = of if re.fullmatch(r"[A-Za-z0-9_-]*", of) else json.dumps(of, ensure_ascii=False)
        if self.settings_file:
            key = f"{setting}.{quoted}" if of else setting
            return " or ".join(f"{key} = {value}" for value in values) + f" in {self.settings_file}"
        if re.search(r"[.=]", of):  # which --set would take apart
            options = [f"table.{setting}={{{quoted}={value}}}" for value in values]
        else:
            plain = (re.sub(r'^"([\w.,/%+-]+)"$', r"\1", value) for value in values)
            options = [f"table.{setting}{'.' * bool(of)}{of}={value}" for value in plain]
        return " or ".join(f"--set {shlex.quote(option)}" for option in options)


def is_zone(name: str) -> bool:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return False
    return True


DEFAULT_FORMAT = Format()
