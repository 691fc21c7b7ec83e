"""A channel for a column of numbers: from the dairy profile if it is known there, or else from its values."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byre.drafting import vocabulary
from byre.drafting.columns import Columns
from byre.drafting.text import round_up
from byre.drafting.vocabulary import words
from byre.tables.units import is_same
from byre.task.fields import LARGEST
from byre.task.loading import read_profile

_FAILING_SHARE = 0.1  # with this share of plausible readings, a known sensor is taken to be failing
_CODES = (-9999, -999, -127, -99, 999, 9999, 65535)  # what loggers write for "no reading"
# A bolus lies in the rumen, which is warmer than the body and cools at each drink.
_RUMEN_FEVER_C = 40.5
RUMEN_PH: dict[str, Any] = {"title": "Rumen pH", "range": [4.5, 8.0], "limits": {"min": 5.8}}


@dataclass
class Drafted:
    column: str
    values: NDArray[np.float64]
    title: str
    unit: str
    range: list[float]
    origin: str
    limits: dict[str, float] = field(default_factory=dict)
    is_known: bool = False

    @property
    def plausible(self) -> NDArray[np.float64]:
        return self.values[(self.values >= self.range[0]) & (self.values <= self.range[1])]

    @property
    def breach_share(self) -> float:
        low, high = self.limits.get("min", -np.inf), self.limits.get("max", np.inf)
        plausible = self.plausible
        return float(np.mean((plausible < low) | (plausible > high)))


def draft_channels(found: Columns, columns: list[str]) -> list[Drafted]:
    """Known channels come first."""
    profile = read_profile("dairy")["channels"]
    is_bolus = any(
        vocabulary.PH.search(name) and not vocabulary.MILK.search(name) for name in map(words, columns)
    )
    drafts = []
    for column in columns:
        values, (title, unit) = found.rows.filled(column)[1], found.title_and_unit(column)
        for known, least_share, origin in _readings_of(words(title), unit, profile, is_bolus):
            limits = {end: known["limits"][end] for end in ("min", "max") if end in known.get("limits", {})}
            draft = Drafted(
                column, values, title, unit or known.get("unit", ""), known["range"], origin, limits, True
            )
            if len(draft.plausible) >= least_share * len(values):
                break
        else:
            origin = (
                "The range is your readings' with a wide margin. A value outside it counts as a sensor fault."
            )
            draft = Drafted(column, values, title, unit, generous_range(values), origin)
        drafts.append(draft)
    return sorted(drafts, key=lambda draft: not draft.is_known)


def _readings_of(
    name: str, unit: str, profile: dict[str, Any], is_bolus: bool
) -> list[tuple[Any, float, str]]:
    """What a header may mean, each with the share of readings that must fit it."""
    if vocabulary.BODY_TEMPERATURE.search(name) and not vocabulary.AIR.search(name):
        body, origin = profile["body_temp_c"], "body temperature, with the dairy profile's range"
        if is_bolus:
            body = body | {"limits": {"max": _RUMEN_FEVER_C}}
            origin = "a bolus's temperature, with the dairy profile's range and a limit for the warmer rumen"
            origin += ". Dips below it, as when she drinks, count as sensor faults"
        fahrenheit = {
            "unit": "F",
            "range": [round(end * 1.8 + 32, 1) for end in body["range"]],
            "limits": {
                end: round(body["limits"][end] * 1.8 + 32, 1)
                for end in {"max": 0, "min": 0}
                if end in body["limits"]
            },
        }
        scales = [scale for scale in (body, fahrenheit) if unit in ("", scale["unit"])]
        return [(scale, _FAILING_SHARE, f"GUESS: {origin}.") for scale in scales]
    if vocabulary.PH.search(name):
        if vocabulary.MILK.search(name):
            return [(profile["milk_ph"], _FAILING_SHARE, "GUESS: milk pH, as in the dairy profile.")]
        return [(RUMEN_PH, _FAILING_SHARE, "GUESS: rumen pH, where a low value suggests acidosis.")]
    found = []
    for channel, pattern in vocabulary.PROFILE.items():
        if pattern.search(name):
            known = profile[channel]
            # These come in many units, so the profile's limits hold only where the header has the same.
            same_unit = is_same(unit, known.get("unit", ""))
            origin = f"GUESS: {known['title'].lower()}, with the dairy profile's range."
            found.append((known if same_unit else {"range": known["range"]}, 0.995, origin))
    return found


def generous_range(values: NDArray[np.float64], with_outliers: bool = False) -> list[float]:
    """Wide of the readings, but not of a failing sensor's codes and spikes, and in round numbers."""
    kept = values = values.clip(-LARGEST / 10, LARGEST / 10)
    if not with_outliers:
        sound = values[~np.isin(values, _CODES)]
        sound = sound if len(sound) else values
        low, high = np.quantile(sound, [0.1, 0.9])
        reach = 20 * (high - low) or np.inf
        kept = sound[(sound >= low - reach) & (sound <= high + reach)]
    low, high = float(kept.min()), float(kept.max())
    margin = max((high - low) / 2, abs(high) / 100, 1e-9)
    step = round_up(margin)
    bottom = math.floor((low - margin) / step) * step
    return [max(bottom, 0.0) if low >= 0 else bottom, math.ceil((high + margin) / step) * step]


def high_mark(values: NDArray[np.float64]) -> float:
    """A round number that about a tenth of the values pass."""
    low, high = np.quantile(values, [0.1, 0.9])
    step = round_up(max((high - low) / 8, np.ptp(values) / 1000, 1e-9))
    return min(round(high / step), math.ceil(values.max() / step) - 1) * step
