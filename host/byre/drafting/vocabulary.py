"""What exports call things, in several languages. Patterns match `words(header)`."""

import re
import unicodedata

from byre.tables.units import short_name, split_header

_UNIT_ENDINGS = {"c": "C", "f": "F", "g": "g", "kg": "kg", "lb": "lb", "l": "L", "ppm": "ppm", "pct": "%"}


def words(header: str) -> str:
    """In lower case, with no accents and one space between words: "cowID" is "cow id"."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", header)
    plain = "".join(
        c for c in unicodedata.normalize("NFKD", spaced.casefold()) if not unicodedata.combining(c)
    )
    return " ".join(re.findall(r"[^\W_]+", plain))


def title_and_unit(header: str, stated: str = "") -> tuple[str, str]:
    """`stated` is the unit that the file or a setting gives for the column."""
    title, unit = split_header(header)
    name, _, ending = words(title).rpartition(" ")
    return title, short_name(stated or unit) or (_UNIT_ENDINGS.get(ending, "") if name else "")


def is_bookkeeping(header: str) -> bool:
    """Whether a column is about the export or the logger, and not about the animal."""
    return bool(_BOOKKEEPING.search(words(header).partition(" lgr s n")[0])) and not measure_of_header(header)


def measure_of_header(header: str) -> tuple[str, int] | None:
    """Which channel of the example `dairy-herd` it names, and a rank, which is lower for a plainer name."""
    name = words(split_header(header)[0])
    bare = " ".join(_PART_OR_UNIT.sub(" ", name).split())
    for measure, patterns in _MEASURES.items():
        for rank, pattern in enumerate(patterns):
            if re.fullmatch(pattern, bare):
                return measure, 2 * rank + bool(_PART.search(name))
    return None


def _names(*kinds: str) -> list[re.Pattern[str]]:
    before, after = "(n|no|nr|id|num|numero) (d |de |du |da )?", "id|no|nr|num|number|nummer|name|naam|code"
    return [re.compile(rf"({before})?({kind}) ?({after})?") for kind in kinds]


# In order of preference.
NODE = _names(
    "farm|betrieb|hof|bedrijf|ferme|elevage|exploitation|granja|finca|azienda|fazenda|gard",
    "herd|herde|troupeau|rebano|besaetning|node|site|client",
)
PLACE = _names("state|country|province|district|region")  # stands in for a farm, if it is always filled in
SUBJECT = _names(
    "cow|kuh|koe|vache|vaca|ko|animal|tier|dier|dyr|animale|subject|heifer|calf|rind|bovin|vacca|krowa|lehma",
    "ear ?tag|tag|ohrmarken?|oormerk|boucle|crotal|eid|rfid|bolus|collar|transponder|responder|halsband",
    "(life|lebens|levens|stall|werk|official|management)(?=.)|freeze ?brand",
    "episode|device|sensor|id",
)
DATE = re.compile(r"date|datum|termin|fecha")
OWN_TIME = re.compile(rf"{DATE.pattern}|time|date ?time|time ?stamp|zeit|uhrzeit|tijd|heure|hora|hour")
TIME = re.compile(rf"\b({OWN_TIME.pattern}|logged|epoch|year)\b")
OTHER_DATE = re.compile(r"birth|born|calv|fresh|breed|bred|insem|dry|\bdue\b|geburt|kalb|besam|\b[bfd]dat\b")
DURATION = re.compile(r"duration|dauer|duur|duree|lying|standing|rest|eating|rumin|interval|(box|milk) time")
MILKING = re.compile(r"(milking|session|shift|gemelk|melk(ung|zeit|beurt)|traite) ?(no|nr|number|nummer)?")
WAVELENGTH = re.compile(r"wave ?(length|number)|wellen(lange|zahl)|golflengte|d onde|^(nm|wl|cm 1|lambda)\b")
LABEL = re.compile(
    r"\b(label|target|class|outcome|diagnos\w*|ill|sick|krank|ziek|malade|risk|mastitis|lame\w*|ketosis|"
    r"behaviou?r|health|case|heat|oestrus|estrus)\b"
)
NO_ANIMAL = re.compile(
    rf"{LABEL.pattern}|{TIME.pattern}|{MILKING.pattern}|\b(pen|group|status|day|week|month|quarter)\b"
)
CLASS_NUMBER = re.compile(r"\b(label|target|class)\b")  # under any other name, numbers are a count or a score
_BOOKKEEPING = re.compile(
    r"\b(id|no|nr|number|nummer|row|serial|session|sample|set|episode|rssi|adc|batt(ery)?|flags?|url|notes?|"
    r"comments?|lat|lon|epsg|pen|group|gruppe|parity|[xyz]position|la[ck]t(no|ations?(nummer)?)?(?! ?\d))$|"
    r"^(id|no|nr|serial|session|sample|rssi|batt\w*)\b|^(day|year|month|week|hour|index|record)$"
)

# What tells one milking's or quarter's column from another's, and a unit that ends a name.
_PART = re.compile(
    r"(?<![\d.])[1-4]\b|\b(am|pm|morning|evening|morgens?|abends?"
    r"|ochtend|avond|matin|soir|[lr][fr]|[vh][lr])\b"
)
_PART_OR_UNIT = re.compile(rf"{_PART.pattern}|(?<=.)\b(kg|lbs?|l|g|c|f|pct|percent|min|ms|ms cm)$")
# By the example's channel, with the plainest names first.
_MEASURES = {
    "milk_yield": [
        r"((daily|day|total) )?(milk ?(yield|production|weight)?|yield)|my|(tages)?milch(menge|leistung)?"
        r"|melkgift|melk|(produc\w+ )?(de )?(lait|leche)|"
        r"milking milk weight|milk (weight|yield avg) ?24 ?h(ours)?",
        r"quarter milking weight",
    ],
    "conductivity": [
        r"((milk|electrical|avg) ?)?(cond|conductivi\w+)|ec|leitfahigkeit|leitwert|geleidbaarheid"
    ],
    "lactose": [r"(milk )?(lac|la[ck]tos[ea])"],
    "fat": [r"(milk |butter)?(fat|fett|vet|grasa)"],
    "protein": [r"(milk )?(protein[ea]?|eiweiss|eiwit)|pro"],
    "activity": [
        r"(raw )?(a[ck]tivi(ty|tat|teit|te|dad)|attivita)( data| index| level)?"
        r"|aktivitat rohdaten|motion index",
        r"steps|schritte|stappen|(daily|total) activity",
        r"activity change|aktivitat(s?anderung| andern)",
    ],
    "rest": [r"(rest(ing)?|lying) ?(time|minutes)?|liege(zeit|dauer)|ligtijd"],
    "rumination": [r"((daily|total) )?(ruminat\w+( time| minutes)?|wiederkau\w*|herkauw\w*|rumia)"],
    "eating": [r"(eating|feeding)( time| minutes)?|fress(en|zeit|dauer)|vreettijd"],
    "temperature": [r"((body|rumen|bolus|core) )?temp(eratur[ea]?|eratuur)?|korpertemperatur"],
    "rumen_ph": [r"((rumen|pansen|calibrated) )?ph( ?wert)?"],
    "weight": [r"((body|live) ?)?weight|(korper|lebend)?gewicht|poids|peso"],
    "days_in_milk": [r"dim|days in (milk|lactation)|lactation days?|laktationstage?|melktage|lactatiedagen"],
}

BODY_TEMPERATURE = re.compile(r"temp|^(celsius|fahrenheit)$")
AIR = re.compile(r"\b(air|ambient|barn|stall|outside|luft\w*|aussen\w*|milk|milch\w*|water)\b")
PH = re.compile(r"\bph(wert)?\b")
MILK = re.compile(
    r"\b(milk|milch|melk|(produc\w+ )?(de )?(lait|leche)|"
    r"latte|maelk)"
)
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
