"""Puts farms, barns, cows, illness, records and faults together into tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.errors import ByreError
from byre.tables import write_csv
from byre_emulation.simulator.barn import draw_barn
from byre_emulation.simulator.bursts import draw_bursts
from byre_emulation.simulator.cows import draw_herd
from byre_emulation.simulator.farms import Farm, draw_farms
from byre_emulation.simulator.faults import add_faults
from byre_emulation.simulator.illness import Case, draw_cases, health
from byre_emulation.simulator.records import Records, diagnoses, treatments
from byre_emulation.simulator.scripts import Moment, Script, scripted_cases, to_utc
from byre_emulation.simulator.timeline import DAY, HOUR, TICK, Signal

START = "2026-03-02"
ALPHA = 0.5
MAX_ROWS = 20_000_000
MAX_ROWS_WITH_BURSTS = 4_000_000

_SENSOR_DECIMALS = {"body_temp_c": 2, "activity_g": 2, "milk_ph": 2, "nh3_ppm": 1}
_CASE_TIMES = ("onset", "diagnosed", "recovered")


@dataclass(frozen=True)
class Simulation:
    """`readings` is what the farms record, by farm, time and cow. `cases` and `farms` are the truth."""

    readings: pd.DataFrame
    cases: pd.DataFrame
    farms: pd.DataFrame

    def to_csv(self, path: str | Path) -> None:
        """Writes the readings. A burst becomes 192 integers: 64 for x, then y, then z."""
        codes, times = pd.factorize(self.readings["time"].to_numpy())
        table = self.readings.assign(time=np.datetime_as_string(times, "s", "UTC").astype(object)[codes])
        if "accel" in table:
            table["accel"] = table["accel"].map(_burst_text, na_action="ignore")
        write_csv(table, path)


def _burst_text(burst: NDArray[np.int16]) -> str:
    return " ".join(map(str, burst.ravel().tolist()))


def simulate(
    farms: int = 20,
    cows: int = 12,
    days: int = 21,
    seed: int = 0,
    start: Moment = START,
    bursts: bool = False,
    *,
    case_rate: float = 1.0,
    alpha: float = ALPHA,
    faults: bool = True,
    scripts: Sequence[Script] = (),
) -> Simulation:
    """Simulates `farms` herds of `cows` each. The same arguments give the same tables.

    `case_rate` multiplies the realistic rate of illness. `alpha` is the Dirichlet concentration of a farm's
    mix of illnesses: the lower, the more farms differ. `faults=False` gives perfect sensors and records.
    """
    plan = Plan(farms, cows, days, seed, case_rate, start, bursts, alpha, faults, scripts)
    columns: dict[str, NDArray[Any]] = {}
    for at in range(farms):
        for name, values in plan.columns(at).items():
            if name not in columns:
                columns[name] = np.empty((farms, *values.shape), values.dtype)
            columns[name][at] = values
    readings = _readings(plan.fleet, plan.times, columns).astype({"farm": str, "cow": str})
    return Simulation(readings, plan.case_table(), _farm_table(plan.fleet))


class Plan:
    """The farms and cases of a simulation. Each farm's readings can then be drawn, once, and in any order."""

    def __init__(
        self,
        farms: int,
        cows: int,
        days: int,
        seed: int,
        case_rate: float,
        start: Moment = START,
        bursts: bool = False,
        alpha: float = ALPHA,
        faults: bool = True,
        scripts: Sequence[Script] = (),
    ) -> None:
        _check(farms, cows, days, seed, bursts, case_rate, alpha)
        first = to_utc(start)
        first -= (first - np.datetime64(0, "ms")) % TICK
        self.times = times = first + np.arange(days * DAY) * TICK
        self._hour = (times - times.astype("datetime64[D]")) // TICK / HOUR
        self._faults, self._bursts = faults, bursts
        # Each farm and purpose has its own stream, so that bursts, scripts or faults change nothing else.
        fleet_rng, script_rng, *self._rngs = np.random.default_rng(seed).spawn(2 + farms)
        self.fleet = draw_farms(fleet_rng, farms, cows, faults)
        self._cases = scripted_cases(script_rng, scripts, self.fleet, first, len(times))
        for farm, rng in zip(self.fleet, self._rngs, strict=True):
            self._cases[farm.name] += draw_cases(rng.spawn(1)[0], cows, len(times), case_rate, alpha)

    def columns(self, at: int) -> dict[str, NDArray[Any]]:
        """Of the farm at this place in `fleet`, each of shape (ticks, cows)."""
        farm = self.fleet[at]
        drawn = _farm_columns(
            self._rngs[at], farm, self._hour, self._cases[farm.name], self._faults, self._bursts
        )
        return {name: values.T for name, values in drawn.items()}

    def readings(self, at: int) -> pd.DataFrame:
        return _readings([self.fleet[at]], self.times, self.columns(at))

    def case_table(self) -> pd.DataFrame:
        return _case_table(self.fleet, self._cases, self.times[0])


def _check(farms: int, cows: int, days: int, seed: int, bursts: bool, case_rate: float, alpha: float) -> None:
    for name, count in (("farms", farms), ("cows", cows), ("days", days)):
        if count < 1:
            raise ByreError(f"cannot simulate {count} {name}; ask for 1 or more")
    if seed < 0:
        raise ByreError(f"the seed is {seed}; give 0 or more")
    if not 0 <= case_rate < np.inf:
        raise ByreError(f"case_rate is {case_rate}; give 0 or more, where 1 is the realistic rate")
    if not 0 < alpha < np.inf:
        raise ByreError(f"alpha is {alpha}; give a number above 0")
    rows, limit = farms * cows * days * DAY, MAX_ROWS_WITH_BURSTS if bursts else MAX_ROWS
    if rows > limit:
        raise ByreError(
            f"{rows:,} readings are over the limit of {limit:,}; simulate fewer farms, cows or days"
        )


def _farm_columns(
    rng: np.random.Generator, farm: Farm, hour: Signal, cases: list[Case], faults: bool, bursts: bool
) -> dict[str, NDArray[Any]]:
    """One farm's columns, each of shape (cows, ticks)."""
    fault_rng, burst_rng = rng.spawn(2)
    shape = len(farm.tags), len(hour)
    signs = health(cases, *shape)
    barn = draw_barn(rng, farm, hour)
    herd = draw_herd(rng, farm, hour, barn, signs)
    records = Records(rng, farm, hour, barn, signs)
    columns: dict[str, NDArray[Any]] = {
        "body_temp_c": herd.body_temp_c.copy(),
        "activity_g": herd.activity_g.copy(),
        "milk_ph": herd.milk_ph.copy(),
        "nh3_ppm": np.tile(barn.nh3_ppm, (shape[0], 1)),
        **records.daily_totals(herd),
        **records.milkings(),
        **records.weekly_checks(),
        **records.humidity(),
        "diagnosis": diagnoses(cases, *shape),
        "treatment": treatments(cases, *shape),
    }
    if faults:
        add_faults(fault_rng, farm, columns, signs)
    for name, decimals in _SENSOR_DECIMALS.items():
        columns[name] = columns[name].round(decimals)
    if bursts:
        columns["accel"] = draw_bursts(burst_rng, herd, signs, ~np.isnan(columns["activity_g"]))
    return columns


def _readings(
    fleet: list[Farm], times: NDArray[np.datetime64], columns: dict[str, NDArray[Any]]
) -> pd.DataFrame:
    cows, tags = len(fleet[0].tags), pd.Categorical([tag for farm in fleet for tag in farm.tags])
    keys = {
        "farm": pd.Categorical([farm.name for farm in fleet]).repeat(len(times) * cows),
        "cow": tags[np.repeat(np.arange(len(tags)).reshape(-1, cows), len(times), axis=0).ravel()],
        "time": np.tile(np.repeat(times, cows), len(fleet)),
    }
    return pd.DataFrame(keys | {name: values.ravel() for name, values in columns.items()}, copy=False)


def _case_table(fleet: list[Farm], cases: dict[str, list[Case]], first: np.datetime64) -> pd.DataFrame:
    rows = [
        (farm.name, farm.tags[case.cow], case.kind, case.onset, case.diagnosed, case.recovered)
        for farm in fleet
        for case in sorted(cases[farm.name], key=lambda case: case.onset)
    ]
    table = pd.DataFrame(rows, columns=["farm", "cow", "kind", *_CASE_TIMES])
    return table.assign(**{name: first + table[name].to_numpy(np.int64) * TICK for name in _CASE_TIMES})


def _farm_table(fleet: list[Farm]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "farm": farm.name,
            "group": farm.group,
            "breed": farm.profile.breed,
            "climate": farm.profile.climate,
            "housing": farm.profile.housing,
            "quirk": farm.quirk,
            "missing_sensor": farm.missing_sensor,
        }
        for farm in fleet
    )
