"""Synthetic exports with the headers, units and habits of three makers. One cow changes on the last day."""

import numpy as np
import pandas as pd

ILL_COW = "7"
_DAYS = 16


def _rows(cows, every):
    """Ending yesterday. `ill` is 1 for her on the last day, and `noise` is about 1."""
    end = pd.Timestamp.now().normalize() - pd.Timedelta(days=1)
    times = pd.date_range(end - pd.Timedelta(days=_DAYS), end, freq=every, inclusive="left")
    rows = pd.MultiIndex.from_product([cows, times], names=["cow", "time"]).to_frame(index=False)
    rows["ill"] = (rows["cow"] == int(ILL_COW)) & (rows["time"] >= end - pd.Timedelta(days=1))
    return rows.assign(noise=np.random.default_rng(1).normal(1, 0.01, len(rows)))


def write_makers(folder):
    """By a farm's name, its export or its folder of them."""
    (folder / "collars").mkdir(parents=True)
    rows = _rows(range(1, 21), "1D").sort_values("time")
    pounds, conductivity = 32 * rows.noise * (1 - 0.4 * rows.ill), 9 * rows.noise * (1 + 0.3 * rows.ill)
    columns = {"Date": rows.time.dt.strftime("%d/%m/%Y"), "Cow ": rows.cow, "MY1": pounds, "MY2": pounds}
    columns |= {"COND1": conductivity, "COND2": conductivity}
    pd.DataFrame(columns).round(1).to_csv(folder / "afi.csv", index=False)

    rows = _rows(range(1, 11), "4h")
    change = (100 * rows.noise - 100 + 80 * rows.ill).round()
    columns = {"Cow Number": rows.cow, "Date": rows.time.dt.date, "Time": rows.time.dt.strftime("%I:%M %p")}
    english = pd.DataFrame(columns | {"Raw Activity Data": 40 + 0.4 * change, "Activity Change": change})
    for week, part in english.groupby(rows.time.dt.isocalendar().week.to_numpy()):
        part.to_excel(folder / "collars" / f"week {week}.xlsx", index=False)
    columns = {"Kuhnummer": rows.cow, "Termin": rows.time.dt.date, "Zeit": rows.time.dt.strftime("%H:%M")}
    pd.DataFrame(columns | {"Aktivität ändern": change}).to_excel(folder / "german.xlsx", index=False)

    rows = _rows([int(ILL_COW)], "1h")
    columns = {"Datum": rows.time.dt.strftime("%d.%m.%Y"), "Zeit": rows.time.dt.strftime("%H:%M")}
    columns |= {"Temperatur [°C]": 38 + rows.noise + 1.5 * rows.ill, "pH Wert": 5.4 + rows.noise - rows.ill}
    text = pd.DataFrame(columns).round(2).to_csv(sep=";", decimal=",", index=False)
    (folder / "bolus.csv").write_text(f"Tiername:;;{ILL_COW}\nBolusnummer:;;B1\n\n{text}", encoding="latin-1")
    names = {"afi": "afi.csv", "collars": "collars", "german": "german.xlsx", "bolus": "bolus.csv"}
    return {farm: folder / name for farm, name in names.items()}
