"""The settings that say how a farm's files are read."""

from typing import Literal

from pydantic import ConfigDict, Field

from byre.task.fields import Section


class Layout(Section):
    """These become a `byre.tables.Format`; see docs/reference/tables.md."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    day_first: bool | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    swapped_dates: bool | None = None
    decimal: Literal[".", ","] | None = None
    timezone: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    header: tuple[str, ...] = ()
    transposed: bool = False
    fill_down: bool = False
    file_name: str | None = Field(default=None, max_length=100)
    missing: tuple[str, ...] = ()
    milking: str | None = None
    milking_times: tuple[str, ...] = ("06:00", "18:00")
    columns: dict[str, str | dict[str, tuple[str, ...]]] = Field(default_factory=dict)
    units: dict[str, str] = Field(default_factory=dict)
