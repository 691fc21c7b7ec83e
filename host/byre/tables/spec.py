"""What a caller asks of a table, and what the user says about an ambiguous file."""

from dataclasses import dataclass
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from byre.errors import ByreError


@dataclass(frozen=True)
class Column:
    """A column to read. The file may call it by `name` or by one of `aliases`.

    A "name" is text that stands for a farm or an animal, whose spellings are made one.
    """

    name: str
    kind: Literal["text", "name", "number", "time"]
    required: bool = True
    aliases: tuple[str, ...] = ()


@dataclass(frozen=True)
class Format:
    """Settles what a file leaves open. None means that the file must show it."""

    day_first: bool | None = None
    decimal: str | None = None
    timezone: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ByreError(
                f"table.decimal is {self.decimal!r}; use --set table.decimal=, or --set table.decimal=."
            )
        if self.timezone is not None:
            try:
                ZoneInfo(self.timezone)
            except (ZoneInfoNotFoundError, ValueError, OSError):
                raise ByreError(
                    f"table.timezone {self.timezone!r} is not a known time zone; "
                    "name one as in --set table.timezone=Europe/Dublin"
                ) from None


DEFAULT_FORMAT = Format()
