"""Finds the unit in a header or a cell, and converts between units with Pint."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import product
from typing import Any

# How exports spell units, by Pint's name. The spellings are in lower case.
_SPELLINGS = {
    "degC": "c °c degc celsius celcius centigrade",
    "degF": "f °f degf fahrenheit",
    "kelvin": "kelvin",
    "percent": "% pct percent prozent %rh rh%",
    "liter": "l lt ltr liter liters litre litres litros",
    "milliliter": "ml",
    "microliter": "μl ul",
    "deciliter": "dl",
    "gallon": "gal gals gallon gallons usgal",
    "imperial_gallon": "impgal ukgal",
    "kilogram": "kg kgs kilo kilos kilogram kilograms kilogramm",
    "gram": "g gr gram grams gramm",
    "milligram": "mg",
    "metric_ton": "t",
    "pound": "lb lbs pound pounds",
    "ounce": "oz",
    "second": "s sec secs sek second seconds",
    "minute": "min mins minute minutes minuten",
    "hour": "h hr hrs std hour hours stunden",
    "day": "d day days tag tage dag jour dia",
    "meter": "m",
    "centimeter": "cm",
    "millimeter": "mm",
    "millisiemens": "msiemens mmho",
    "microsiemens": "μs us",
    "millimole": "mmol",
    "ppm": "ppm",
    "1e-9": "ppb",
    "1e3": "k thousand thousands tsd",
    "1e6": "million millions mio",
    "1": "cell cells zellen cellen count counts steps fraction ph",
}
_WORDS = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_SCALES = ("degC", "degF", "kelvin")
_A_DAY = ("day", -1, True)
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?:°|o(?=[cf]$)|\b(?:deg(?:rees?)?|grad)\.?) ?(?=[cf])", ""),
        (r"^°?k$", "kelvin"),
        (r"\b(us|uk|imp)\.? gal\w*", r"\1gal"),
        (r"\bms(?= ?(/ ?c?m|$))", "msiemens"),
        (r"\bs(?= ?/ ?c?m)", "1000 msiemens"),
        (r"\b(dry matter|dm|tm|rh|r\.?f\.?|milk)(?!%)\b", ""),
        (r"\b(a|per|pro|je)\b", "/"),
        (r"/ ?24 ?h\b", "/day"),
        (r"^[x\u00d7*] ?(?=\d)|^in ", ""),
        (r"^(.+?) ?[x\u00d7*] ?(1[,. ]?000|10\^?[36])$", r"\2 \1"),
        (r"^'?000s?\b|\b1[,. ]000\b", "1000"),
        (r"\b10(?:\^|e)?([36])\b", r"1e\1"),
        (r"\.(?!\d)", ""),
    )
]
_TOKEN = re.compile(r"\s*(?:(/)|(1e\d|\d{1,7}(?:\.\d{1,9})?)|([^\W\d]+|%)(?:\^?(-?[123])(?!\d))?)\s*")

_LOGGER = re.compile(r"\s*\((LGR S/N|SEN S/N|LBL)[^()]*\)\s*$")  # a HOBO logger's serial numbers
_BRACKETS = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]\s*$")
_AFTER_A_NAME = re.compile(r"(?<=\w)(?:\s*([°º]\s?[CF]|%)|,\s*([^,]{1,20})| in ([^,]{1,20}))\s*$")
_OFFSET = re.compile(r"(GMT|UTC)\s*([+-][\d:]+)?")


def split_header(header: str) -> tuple[str, str]:
    """A header's name, and the unit or time zone that follows it: "Temp, °C" is ("Temp", "°C")."""
    header = _LOGGER.sub("", header)
    if (match := _BRACKETS.search(header)) and match.start():
        return header[: match.start()], match[1].strip()
    if match := _AFTER_A_NAME.search(header):
        unit = match[match.lastindex or 0].strip()
        if is_unit(unit) or _OFFSET.fullmatch(unit):
            return header[: match.start()], unit
    return header, ""


def is_unit(text: str) -> bool:
    """Whether it is one of the units that exports use. This is quick, since it does not load Pint."""
    terms = _terms(text)
    return bool(terms) and all(is_known for _, _, is_known in terms) and not text.strip().isdecimal()


def is_same(one: str, other: str) -> bool:
    """Whether they are spellings of one unit, with or without "a day"."""
    if one.casefold().split() == other.casefold().split():
        return True
    first, second = _terms(one), _terms(other)
    return bool(first and second) and (first in (second, (*second, _A_DAY)) or second == (*first, _A_DAY))


def short_name(unit: str) -> str:
    """The way that tasks write a scale of temperature. Any other unit stays as it is."""
    return next((scale for scale in "CF" if is_same(unit, scale)), unit)


@lru_cache(maxsize=256)
def conversion(given: str, wanted: str, kg_per_litre: float | None = None) -> tuple[float, float] | None:
    """The factor and then the offset that turn `given` into `wanted`, or None if nothing does."""
    if is_same(given, wanted):
        return 1.0, 0.0
    if not _terms(given) or not _terms(wanted):
        return None
    import pint

    registry = _registry()
    names = [terms[0][0] for terms in (_terms(given), _terms(wanted)) if len(terms) == 1]
    if len(names) == 2 and set(names) <= set(_SCALES):
        zero, hundred = (registry.Quantity(value, names[0]).m_as(names[1]) for value in (0.0, 100.0))
        return (hundred - zero) / 100, zero
    density = registry.Quantity(kg_per_litre or 1.0, "kg/L")
    try:
        for power, source, target in product(
            (0, 1, -1) if kg_per_litre else (0,), _meanings(given), _meanings(wanted)
        ):
            if (ratio := source * density**power / target).dimensionless:
                return float(ratio.m_as("")), 0.0
    except (pint.PintError, ArithmeticError, ValueError):
        pass
    return None


def _meanings(unit: str) -> Iterator[Any]:
    """The likeliest first. A header often leaves out "a day", and "g" is also the pull of gravity."""
    registry, terms = _registry(), _terms(unit)
    quantity = registry.Quantity(1.0)
    for name, power, _ in terms:
        quantity = quantity * (float(name) if name[0].isdigit() else registry.Quantity(1.0, name)) ** power
    yield quantity
    if terms[-1] == _A_DAY:
        yield quantity * registry.day
    if all(name[0].isdigit() for name, _, _ in terms):  # a count of cells, which is of a millilitre
        yield quantity / registry.milliliter
    if len(terms) == 1 and terms[0][0] in ("gram", "milligram"):
        yield quantity / registry.gram * registry.standard_gravity


@lru_cache(maxsize=4096)
def _terms(unit: str) -> tuple[tuple[str, int, bool], ...]:
    """Each factor's name, its power and whether it is a known spelling; or nothing, if it is no unit.

    Pint gets only single names from here. It would work out any sum that a header held.
    """
    if len(unit) > 40:
        return ()
    text = unicodedata.normalize("NFKC", unit.replace("º", "°")).casefold().strip()
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text).strip()
    terms: list[tuple[str, int, bool]] = []
    sign, at = 1, 0
    while at < len(text):
        if not (match := _TOKEN.match(text, at)):
            return ()
        at = match.end()
        if match[1]:
            sign = -1
        elif match[2]:
            if terms and not text[: match.start()].endswith("/") and not terms[-1][0][0].isdigit():
                return ()  # as in "h 30 min"
            terms.append((match[2], sign, True))
        else:
            terms.append((_WORDS.get(match[3], match[3]), sign * int(match[4] or 1), match[3] in _WORDS))
    return tuple(terms)


@cache
def _registry() -> Any:
    import pint  # only when a unit must be converted: it is slow to load

    return pint.UnitRegistry()
