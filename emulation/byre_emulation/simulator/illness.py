"""Cases of illness: when they strike, and how far each sign has moved at each tick."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from byre_emulation.simulator.timeline import DAY, HOUR, Signal


class Signs(NamedTuple):
    """How strongly a case shows in each way at its height. Fever is in degrees; for the rest 1 is typical."""

    fever_c: float
    lethargy: float
    udder: float
    off_feed: float


@dataclass(frozen=True)
class Kind:
    cases_per_100_cow_years: float
    signs: Signs
    recovery_days: tuple[float, float]
    drugs: tuple[str, ...]
    treated_share: float


# docs/reference/simulator.md gives the source of each rate.
KINDS = {
    "mastitis": Kind(40, Signs(0.7, 0.6, 1.0, 0.7), (2, 5), ("cephapirin", "penicillin"), 0.85),
    "metritis": Kind(21, Signs(1.0, 0.9, 0.1, 1.0), (2, 5), ("ceftiofur", "penicillin"), 0.85),
    "lameness": Kind(31, Signs(0.15, 1.3, 0.0, 0.5), (4, 9), ("oxytetracycline",), 0.3),
}


@dataclass(frozen=True)
class Case:
    """Times are ticks, and may lie past the end of the run. The signs are at their height from `peak`."""

    cow: int
    kind: str
    onset: int
    peak: int
    diagnosed: int
    recovered: int
    signs: Signs
    drug: str | None


@dataclass(frozen=True)
class Health:
    """The fields of `Signs`, for each cow and tick."""

    fever_c: Signal
    lethargy: Signal
    udder: Signal
    off_feed: Signal


def draw_cases(rng: np.random.Generator, cows: int, ticks: int, case_rate: float, alpha: float) -> list[Case]:
    """One farm's cases. Its mix of kinds is Dirichlet, with a mean concentration of `alpha` for each kind."""
    rates = np.array([kind.cases_per_100_cow_years for kind in KINDS.values()])
    mix = rng.dirichlet(alpha * len(rates) * rates / rates.sum())
    per_tick = case_rate * rng.gamma(6, 1 / 6) * rates.sum() / (100 * 365 * DAY)
    if per_tick == 0:
        return []
    cases = []
    for cow in range(cows):
        well_from = 0
        while (onset := well_from + int(rng.exponential(1 / per_tick))) < ticks:
            cases.append(draw_case(rng, cow, str(rng.choice(list(KINDS), p=mix)), onset))
            well_from = cases[-1].recovered
    return cases


def draw_case(rng: np.random.Generator, cow: int, kind_name: str, onset: int) -> Case:
    kind = KINDS[kind_name]
    diagnosed = onset + int(rng.uniform(12, 48) * HOUR)
    recovered = diagnosed + int(rng.uniform(*kind.recovery_days) * DAY)
    # Cases differ in severity and in which signs they show: many cows with metritis have no fever.
    signs = np.array(kind.signs) * rng.lognormal(-0.03, 0.25) * rng.gamma(5, 1 / 5, len(kind.signs))
    drug = str(rng.choice(kind.drugs)) if rng.random() < kind.treated_share else None
    signs = np.minimum(signs, 2.2)
    # A herdsman notices some hours after the signs have reached their height.
    peak = onset + int(rng.uniform(0.4, 0.9) * (diagnosed - onset))
    return Case(cow, kind_name, onset, peak, diagnosed, recovered, Signs(*signs.tolist()), drug)


def health(cases: list[Case], cows: int, ticks: int) -> Health:
    signs = np.zeros((len(Signs._fields), cows, ticks))
    for case in cases:
        span = np.arange(case.onset, min(case.recovered, ticks))
        rise = np.minimum((span - case.onset + 1) / (case.peak - case.onset + 1), 1)
        fall = np.minimum((case.recovered - span) / (case.recovered - case.diagnosed), 1)
        # Treatment brings most of the relief early.
        course = np.outer(case.signs, rise * fall**2)
        signs[:, case.cow, span] = np.maximum(signs[:, case.cow, span], course)
    return Health(*signs)
