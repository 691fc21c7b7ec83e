"""Long lists, a page at a time, and addresses that keep the reader's place."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from flask import request, url_for

PAGE_ROWS = 50
SHORT_PAGE_ROWS = 20
_KEPT = ("q", "state", "days", "campaign", "from", "to")
Item = TypeVar("Item")


@dataclass
class Page(Generic[Item]):
    """The part of a list that the request asks for. Each list on a page has a `key` that ends in "page"."""

    items: Sequence[Item]
    number: int
    last: int
    key: str = "page"
    span: str = ""  # like "21 to 35 of 35", where the list's length is known

    @classmethod
    def of(cls, items: Sequence[Item], rows: int = PAGE_ROWS, key: str = "page") -> "Page[Item]":
        last = max(1, math.ceil(len(items) / rows))
        number = min(page_number(key), last)
        before = (number - 1) * rows
        shown = items[before : before + rows]
        return cls(shown, number, last, key, f"{before + 1:,} to {before + len(shown):,} of {len(items):,}")


def identifier(text: str) -> int:
    """For `request.args.get`, which takes a ValueError for no value."""
    if not 0 < int(text) < 1 << 48:
        raise ValueError(text)
    return int(text)


def page_number(key: str = "page") -> int:
    return request.args.get(key, 1, type=identifier)


def kept_query() -> dict[str, Any]:
    return {key: value for key, value in request.args.items() if key in _KEPT or key.endswith("page")}


def with_query(anchor: str | None = None, **changes: Any) -> str:
    """This page's address with some changes. It opens at the element whose id is `anchor`."""
    values = kept_query() | changes | (request.view_args or {})
    return url_for(request.endpoint or "", _anchor=anchor, **values)
