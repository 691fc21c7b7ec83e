"""What goes wrong between the cow and the table. Each function changes a farm's columns in place."""

import numpy as np

from byre_emulation.simulator.farms import FAULTY_PROBES, GARBLED_RECORDS, Farm
from byre_emulation.simulator.illness import Health
from byre_emulation.simulator.timeline import Signal, episodes, wander

_COW_SENSORS = ("body_temp_c", "activity_g", "milk_ph")
_POWER_UP_READING_C = 85.0  # What a DS18B20 reports before its first conversion.


def add_faults(rng: np.random.Generator, farm: Farm, columns: dict[str, Signal], health: Health) -> None:
    if farm.quirk == FAULTY_PROBES:
        _spoil_probes(rng, columns)
    elif farm.quirk == GARBLED_RECORDS:
        _garble_diagnoses(rng, columns["diagnosis"], health)
    _add_everyday_faults(rng, columns)
    if farm.missing_sensor:
        columns[farm.missing_sensor][:] = np.nan


def _spoil_probes(rng: np.random.Generator, columns: dict[str, Signal]) -> None:
    """The probes have lost touch with the cow: their values are possible, but offset and adrift."""
    shape = columns["body_temp_c"].shape
    columns["body_temp_c"][:] = 37.4 + wander(rng, shape, 0.5, hours=8) + rng.normal(0, 0.3, shape)
    columns["milk_ph"][:] = 6.95 + wander(rng, shape, 0.1, hours=8) + rng.normal(0, 0.06, shape)


def _garble_diagnoses(rng: np.random.Generator, diagnosis: Signal, health: Health) -> None:
    """No true diagnosis is entered, and twice as many are entered against cows that are well."""
    well = np.flatnonzero(health.lethargy == 0)
    count = min(2 * max(int(np.nansum(diagnosis)), 1), len(well))
    diagnosis[:] = np.nan
    diagnosis.flat[rng.choice(well, count, replace=False)] = 1


def _add_everyday_faults(rng: np.random.Generator, columns: dict[str, Signal]) -> None:
    temperature = columns["body_temp_c"]
    ticks = temperature.shape[1]
    for name in _COW_SENSORS:
        for series in columns[name]:
            for spell in episodes(rng, ticks, per_day=1 / 200, hours=(2, 12)):
                series[spell] = series[spell.start]
            for spell in episodes(rng, ticks, per_day=1 / 7, hours=(0.2, 3)):
                series[spell] = np.nan
        columns[name][rng.random(temperature.shape) < 0.003] = np.nan
    temperature[rng.random(temperature.shape) < 1e-4] = _POWER_UP_READING_C
    for spell in episodes(rng, ticks, per_day=1 / 14, hours=(0.2, 3)):
        columns["nh3_ppm"][:, spell] = np.nan
