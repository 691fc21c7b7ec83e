"""What the words in a farm's outcomes mean: which condition each names, and whether it is a case."""

from typing import NamedTuple

from byre.tables.spelling import name_key
from byre.task.base import IN_HEAT, NOTHING_FOUND, UNWELL
from byre.task.rows import YES_NO
from byre.windowed.task.conditions import built_in_conditions
from byre.windowed.task.schema import Task

_CLEAN_CHECKS = ("healthy", "negative", "neg", "clean", "normal", "ok", "none", "nothing found", "gesund")
_COMMON_ILLNESSES = ("mastitis", "lameness", "ketosis", "metritis", "milk fever")
# What herd programs record of a healthy cow's year.
_ROUTINE = (
    *("fresh", "calved", "calving", "preg", "pregnant", "open", "recheck", "dry", "dnb", "sold", "move"),
    *("moved", "vacc", "vaccination", "footrim", "born", "routine", "kalbung", "trocken", "trächtig"),
)


class Event(NamedTuple):
    label: int | None  # 1 for a case and 0 for a clean check; None for what the task does not learn from
    condition: str = ""


def event_words(task: Task) -> dict[str, Event]:
    """By `name_key`. Any illness is a case, unless the target is named after one condition."""
    conditions = built_in_conditions() | (task.conditions or {})
    words = dict.fromkeys(_ROUTINE, Event(None)) | {task.target_name: Event(1)}
    for name, condition in conditions.items():
        is_case = name == task.target_name if task.target_name in conditions else condition.illness
        words |= dict.fromkeys((name, *condition.events), Event(1 if is_case else None, name))
    words |= {word: Event(label) for word, label in YES_NO.items()} | dict.fromkeys(_CLEAN_CHECKS, Event(0))
    return {name_key(word): event for word, event in words.items()}


def finding_labels(task: Task) -> dict[str, int | None]:
    """The words that a farmer chooses among for a listed animal, and the label that each one gives."""
    own = [name for name, condition in (task.conditions or {}).items() if condition.illness]
    events = event_words(task)
    found = (*own, *_COMMON_ILLNESSES, UNWELL, IN_HEAT, NOTHING_FOUND)
    return {word: events.get(name_key(word), Event(None)).label for word in found}
