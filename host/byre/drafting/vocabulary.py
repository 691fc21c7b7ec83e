"""What exports call things, in several languages. Patterns match `words(header)`."""

import re
import unicodedata

_UNIT = re.compile(r"[(\[]([^()\[\]]+)[)\]]\s*$|\s*(°\s?[CF]|%)\s*$")
_UNIT_ENDINGS = {"c": "C", "f": "F", "g": "g", "kg": "kg", "lb": "lb", "l": "L", "ppm": "ppm", "pct": "%"}


def words(header: str) -> str:
    """In lower case, with no accents and one space between words: "cowID" is "cow id"."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", header)
    plain = "".join(
        c for c in unicodedata.normalize("NFKD", spaced.casefold()) if not unicodedata.combining(c)
    )
    return " ".join(re.findall(r"[^\W_]+", plain))


def title_and_unit(header: str) -> tuple[str, str]:
    if not (match := _UNIT.search(header)):
        title, _, ending = words(header).rpartition(" ")
        return header, _UNIT_ENDINGS.get(ending, "") if title else ""
    unit = (match[1] or match[2]).strip()
    if scale := re.fullmatch(
        r"(?:°|º|deg\w*)? ?(?:(c)(?:el[cs]ius)?|(f)(?:ahrenheit)?)", unit, re.IGNORECASE
    ):
        unit = (scale[1] or scale[2]).upper()
    return header[: match.start()].strip() or header, unit


def _names(*kinds: str) -> list[re.Pattern[str]]:
    return [re.compile(rf"({kind}) ?(id|no|nr|num|number|nummer|name|code)?") for kind in kinds]


# In order of preference.
NODE = _names(
    "farm|betrieb|hof|bedrijf|ferme|elevage|exploitation|granja|finca|azienda|fazenda|gard",
    "herd|herde|troupeau|rebano|besaetning|node|site|client",
)
PLACE = _names("state|country|province|district|region")  # stands in for a farm, if it is always filled in
SUBJECT = _names(
    "cow|kuh|koe|vache|vaca|ko|animal|tier|dier|dyr|animale|subject",
    "ear ?tag|tag|ohrmarken?|oormerk|boucle|crotal|eid|rfid|bolus|collar|transponder",
    "episode|device|sensor|id",
)
TIME = re.compile(r"\b(time|timestamp|date|datetime|datum|zeit|tijd|heure|fecha|hora|logged|epoch|year)\b")
LABEL = re.compile(
    r"\b(label|target|class|outcome|diagnos\w*|ill|sick|krank|ziek|malade|risk|mastitis|lame\w*|ketosis|"
    r"behaviou?r|status|case|heat|oestrus|estrus)\b"
)
# Columns about the export or the logger, and not about the animal.
BOOKKEEPING = re.compile(
    r"\b(id|no|nr|number|nummer|index|row|serial|session|sample|set|episode|rssi|adc|raw|battery|flags?|url|"
    r"notes?|comments?|lat|lon|epsg)\b|^(day|year|month|week|hour)$"
)

BODY_TEMPERATURE = re.compile(r"temp")
AIR = re.compile(r"\b(air|ambient|barn|stall|outside|luft\w*|aussen\w*|milk|milch\w*|water)\b")
PH = re.compile(r"\bph(wert)?\b")
MILK = re.compile(r"\b(milk|milch|melk|lait|leche|latte|maelk)")
# By the dairy profile's channel.
PROFILE = {
    "activity_g": re.compile(r"^(a[ck]tivi\w*|attivita) g$"),
    "nh3_ppm": re.compile(r"\b(nh3|ammonia[ck]?|amoniaco)\b"),
    "rumination_min": re.compile(r"\b(rumin\w*|wiederkau\w*|herkauw\w*|rumia)\b"),
    "conductivity_ms": re.compile(r"conductivi|leitfahigkeit|leitwert|geleidbaarheid"),
    "somatic_cells": re.compile(r"\b(scc|somatic|zellzahl|celgetal)\b"),
    "water_l": re.compile(r"\b(water (l|intake)|wasseraufnahme)\b"),
    "body_condition": re.compile(r"\b(bcs|body condition)\b"),
    "milk_yield_l": re.compile(r"\b(yield|milchmenge|milchleistung|melkgift)\b"),
    "feed_kg": re.compile(r"\b(feed|dmi|futteraufnahme)\b"),
    "humidity_pct": re.compile(r"humid|feuchte|feuchtigkeit|humedad|vochtigheid"),
}
COMPOSITION = re.compile(
    r"(fat|fett|vet|grasa|protein[ea]?|eiweiss|eiwit|la[ck]tos[ea])( (content|gehalt|pct|percent))?"
)
