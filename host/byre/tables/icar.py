"""ICAR's Animal Data Exchange (ADE) JSON as a table: a row for each record, and a column for each field.

The fields and units are those of ADE 1, at https://github.com/adewg/ICAR.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from byre.errors import ByreError

# UN/CEFACT's codes for units.
_UNITS = {"KGM": "kg", "GRM": "g", "MGM": "mg", "TNE": "t", "LBR": "lb", "PN": "lb", "ONZ": "oz", "LTR": "L"}
_UNITS |= {"MLT": "mL", "SEC": "s", "MIN": "min", "HUR": "h", "CEL": "°C", "FAH": "°F", "P1": "%", "VP": "%"}
_UNITS |= {"NCL": "x1000/mL", "M1": "mg/L", "M33": "mmol/L", "H61": "mS/cm", "F31": "kg/min", "A99": ""}
# The unit of a milk characteristic that states none.
_USUAL = {"SCC": "NCL", "FAT": "VP", "PROTEIN": "VP", "LAC": "VP", "UREA": "M1", "WEIGHT": "KGM"}
_USUAL |= {"AVGCOND": "H61", "MAXCOND": "H61", "AVGFLWR": "F31", "MAXFLWR": "F31"}
_USUAL |= dict.fromkeys(("ACETONE", "BHB", "PRO", "PAG"), "M33")
_ABOUT_THE_RECORD = ("meta", "resourceType", "@self", "self", "id")
_SPACE = re.compile(r"\s*")


def read(path: Path, text: str) -> list[list[str]]:
    """From a collection, which has its records under "member", a list of records, or a record a line."""
    try:
        records = [record for value in _values(text) for record in _members(value)]
        if not all(isinstance(record, dict) for record in records):
            raise ByreError(f'{path} is JSON, but not ICAR ADE; give a list of records under "member"')
        rows = [{} if _is_deleted(record) else dict(_fields("", record)) for record in records]
    except json.JSONDecodeError as error:
        raise ByreError(
            f"{path}, line {error.lineno}: the JSON is cut short or damaged ({error.msg}); export it again"
        ) from None
    except RecursionError:
        raise ByreError(f"{path} is JSON that is nested too deeply to be ICAR ADE; export it again") from None
    names = list(dict.fromkeys(name for row in rows for name in row))
    return [names, *([row.get(name, "") for name in names] for row in rows)]


def _values(text: str) -> Iterator[Any]:
    # Numbers stay as they are written: a tag may be too long for a float.
    decoder, at = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str), 0
    while (at := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        value, at = decoder.raw_decode(text, at)
        yield value


def _members(value: Any) -> list[Any]:
    members = value.get("member", value) if isinstance(value, dict) else value
    return members if isinstance(members, list) else [members]


def _is_deleted(record: dict[str, Any]) -> bool:
    return isinstance(meta := record.get("meta"), dict) and meta.get("isDeleted") is True


def _fields(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, list):
        if all(isinstance(each, str) for each in value):
            yield name, _text(" ".join(value))
        for each in value:
            if isinstance(each, dict):
                yield from _entry(name, each)
    elif not isinstance(value, dict):
        yield name, _text(value)
    elif name and "id" in value and "scheme" in value:
        yield name, _text(value["id"])
    elif name and "measurement" in value:
        yield name, _amount(value["measurement"], value.get("units") or "KGM")
    elif name and "value" in value:
        yield name, _amount(value["value"], value.get("unitCode") or value.get("unit"))
    else:
        for field, inner in value.items():
            if field not in _ABOUT_THE_RECORD:
                yield from _fields(_text(f"{name} {field}".strip()), inner)


def _entry(name: str, entry: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """An entry of a list is named by what it says it is: "SCC", or "LF AVGCOND" for one quarter's."""
    owner = name.rpartition(" ")[0]
    if code := _text(entry.get("characteristic")):
        yield f"{owner} {code}".strip(), _amount(entry.get("value"), entry.get("unit") or _USUAL.get(code))
    elif quarter := _text(entry.get("icarQuarterId")):
        yield from _fields(
            quarter, {field: each for field, each in entry.items() if field != "icarQuarterId"}
        )
    else:
        yield from _fields(name, entry)


def _amount(value: Any, code: Any) -> str:
    return _text(value) and f"{_text(value)} {_UNITS.get(_text(code), _text(code))}".strip()


def _text(value: Any) -> str:
    # JSON can spell half of a character, which UTF-8 cannot.
    return "" if value is None else str(value).encode(errors="replace").decode()
