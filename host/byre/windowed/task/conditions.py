"""Which of a task's sensors are signs of which condition, and a listing's reason in words."""

import math
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from byre.task.channel import Channel
from byre.task.loading import read_profile
from byre.windowed.task.features import Feature
from byre.windowed.task.schema import Condition, Task
from byre_node.kernels.readings import TOP
from byre_node.windowed.listing.daily import IN_PERCENT, RELATIVE
from byre_node.windowed.listing.lister import NO_SIGN

DEFAULT_PER_HUNDRED = 5
STAGE = "days_in_milk"
_NO_FEATURE = 255
_UNUSUAL = Condition(title="Unlike her usual", signs={})

# What a sensor may measure: the word for it in a reason, and the other names that a channel of it goes by.
MEASURES = {
    "milk_yield": ("yield", "yield my milk"),
    "conductivity": ("conductivity", "cond milk_conductivity"),
    "lactose": ("lactose", "lac"),
    "fat": ("milk fat", "milk_fat"),
    "protein": ("milk protein", "pro milk_protein"),
    "milk_ph": ("milk pH", ""),
    "activity": ("activity", "steps raw_activity_data"),
    "rest": ("rest", "resttime rest_time lying lying_time"),
    "rumination": ("rumination", ""),
    "eating": ("eating", "feed"),
    "temperature": ("temperature", "temp body_temp body_temperature temperatur"),
    "rumen_ph": ("rumen pH", "ph_wert"),
    "weight": ("weight", ""),
    STAGE: ("days in milk", "dim days_in_lactation"),
}
_ENDING = re.compile(r"(_?\d|_(am|pm|kg|lbs?|l|c|f|g|ms|min|pct))+$")


@dataclass(frozen=True)
class Sign:
    channel: str
    measure: str
    word: str
    step: float  # of a reason's size, in the channel's unit; 0 where sizes are in percent
    unit: str

    def describe(self, down: int, size: int = 0) -> str:
        amount = f"{size * self.step:g} {self.unit}" if self.step else f"{5 * size}%"
        return f"{self.word} {'down' if down else 'up'} {amount if size else ''}".rstrip()


@dataclass(frozen=True)
class Conditions:
    """Only those that have a sign among the task's sensors. Of equally likely ones, the last is named."""

    named: dict[str, Condition]
    signs: list[Sign]

    @classmethod
    def of(cls, task: Task) -> "Conditions":
        sensors = [_sign(task, name, each) for name, each in task.channels.items() if _has_usual(task, each)]
        conditions = known_conditions(task)
        named = {
            name: condition
            for name, condition in conditions.items()
            if any(_weight(condition, sign) for sign in sensors)
        }
        if sensors and not named and task.conditions is None:  # nothing says which way is ill, so both count
            return cls({"unusual": _UNUSUAL}, sensors[:NO_SIGN])
        signs = [sign for sign in sensors if any(_weight(each, sign) for each in named.values())]
        if len(signs) > NO_SIGN:
            raise ValueError(
                f"conditions: {len(signs)} channels are signs, and {NO_SIGN} may be; remove some"
            )
        return cls(named, signs)

    def form(
        self, task: Task, channels: list[str], starts: dict[str, int], features: list[Feature]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The settings and tables of `byre_node.windowed.listing`."""
        per_hundred = task.alerts.per_hundred or DEFAULT_PER_HUNDRED * bool(self.signs)
        if not per_hundred:
            return {}, {}
        names, measures = [feature.name for feature in features], [sign.measure for sign in self.signs]
        rows: list[int] = []
        for sign in self.signs:
            feature = f"{sign.channel}.{'change' if task.window.spans_days else 'deviation'}"
            low, high = task.channels[sign.channel].range
            rows += [starts[sign.channel], names.index(feature) if feature in names else _NO_FEATURE]
            # A heat adds about as many steps to an idle cow's day as to a busy one's.
            percent = IN_PERCENT if sign.measure == "activity" else RELATIVE
            rows += [measures.index(sign.measure), round(sign.step / (high - low) * TOP) or percent]
            rows += [channels.index(sign.channel)]
        stage = next((name for name, each in task.channels.items() if measure_of(name, each) == STAGE), None)
        has_illness = any(condition.illness for condition in self.named.values())
        terms: list[int] = []
        bounds: list[int] = []
        for number, condition in enumerate(self.named.values()):
            for i, sign in enumerate(self.signs):
                # Two milkings' columns share their measure's weight.
                weight = _weight(condition, sign) / measures.count(sign.measure)
                for way in (1, -1) if condition is _UNUSUAL else (weight,) * bool(weight):
                    terms += [number, 2 * i + (way < 0), max(1, round(16 * abs(way)))]
            bounds += [condition.illness or not has_illness, *_stage_levels(task, stage, condition)]
        settings = {
            "lister": "daily" if task.window.spans_days else "lister",
            "listed": round(100 * per_hundred),
            "averages": int(task.window.average),
            "stage_at": starts.get(stage or "", 0),
        }
        return settings, {"signs": ("H", rows), "terms": ("B", terms), "conditions": ("H", bounds)}

    def reason(self, code: int) -> str:
        """From a node's 24 bits: "mastitis: yield down 25%, conductivity up"."""
        parts = [(code >> 16 & 31, code >> 15 & 1, code >> 8 & 127), (code & 31, code >> 5 & 1, 0)]
        words = [self.signs[sign].describe(*rest) for sign, *rest in parts if sign < len(self.signs)]
        name = next(iter(list(self.named)[code >> 21 :]), "")
        return f"{name}: {', '.join(words)}" if words else ": several small changes"

    def explain(self, about: str) -> tuple[str, str, str] | None:
        """The name and title of the condition in a `reason`, and its words. None for any other text."""
        name, colon, words = about.partition(": ")
        title = self.named[name].title if name in self.named else ""
        return (name, title or name.capitalize() or _UNUSUAL.title, words) if colon else None

    def herd_change(self, channel: str, code: int) -> str:
        sign = next((sign for sign in self.signs if sign.channel == channel), None)
        return sign.describe(code >> 7 & 1, code & 127) if sign else channel


@cache
def built_in_conditions() -> dict[str, Condition]:
    listed = read_profile("conditions")["conditions"]
    return {name: Condition.model_validate(settings) for name, settings in listed.items()}


def known_conditions(task: Task) -> dict[str, Condition]:
    """The task's own, or the built-in ones. A target that is named after one of these is about it alone."""
    if task.conditions is not None:
        return task.conditions
    conditions = built_in_conditions()
    return {task.target_name: conditions[task.target_name]} if task.target_name in conditions else conditions


def measure_of(name: str, channel: Channel) -> str:
    plain = _ENDING.sub("", name.casefold())
    known = (key for key, (_, others) in MEASURES.items() if plain in (key, *others.split()))
    return channel.measures or next(known, name)


def _has_usual(task: Task, channel: Channel) -> bool:
    if task.classes > 2 or channel.is_record or channel.scope == "barn":
        return False
    return task.window.spans_days or "deviation" in channel.features


def _weight(condition: Condition, sign: Sign) -> float:
    return condition.signs.get(sign.channel, condition.signs.get(sign.measure, 0))


def _sign(task: Task, name: str, channel: Channel) -> Sign:
    measure, (low, high) = measure_of(name, channel), channel.range
    title = channel.title or name.replace("_", " ")
    word = MEASURES[measure][0] if measure in MEASURES else title.lower() if title[1:].islower() else title
    is_relative = (
        task.window.spans_days and low == 0 and measure not in ("temperature", "rumen_ph", "milk_ph")
    )
    unit = f"°{channel.unit}" if channel.unit in ("C", "F") else channel.unit
    return Sign(name, measure, word, 0 if is_relative else _round_number((high - low) / 50), unit)


def _round_number(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least * 0.999)


def _stage_levels(task: Task, stage: str | None, condition: Condition) -> list[int]:
    if not (stage and condition.days_in_milk):
        return [0, TOP]
    channel = task.channels[stage]
    return channel.quantise(
        [min(max(day, channel.range[0]), channel.range[1]) for day in condition.days_in_milk]
    ).tolist()
