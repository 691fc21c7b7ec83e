"""How evenly the data falls among clients, and the paper's comparison of that across Europe."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from byre.errors import ByreError
from byre.tables import Column, read_header, read_table

_COLUMNS = ("country", "region", "crop", "year", "area_1000ha")


def measure(sizes: Any) -> dict[str, float]:
    """The paper's measure is the standard deviation of the clients' shares, which falls as clients multiply
    however uneven they are. Gini's is 0 for equal sizes and nears 1 as one client takes all."""
    shares = np.sort(np.asarray(sizes, dtype=float)) / np.sum(sizes)
    ranks = 2 * np.arange(1, len(shares) + 1) - len(shares) - 1
    return {"clients": len(shares), "share_deviation": shares.std(), "gini": ranks @ shares / len(shares)}


def is_eurostat(path: Path) -> bool:
    return (
        path.is_file()
        and path.suffix not in (".npz", ".tif", ".tiff", ".zip")
        and set(_COLUMNS) <= set(read_header(path))
    )


def of_eurostat(path: Path) -> dict[str, Any]:
    """For regions and for countries: each crop's measures, as means over its years."""
    columns = [Column(name, "text") for name in _COLUMNS[:-1]] + [Column("area_1000ha", "number")]
    areas = read_table(path, columns).frame.query("area_1000ha > 0")
    # A region that was renamed is listed under each name, for the same years.
    areas = areas.assign(
        region=areas["region"].str.replace(r" \((NUTS|statistical region) \d{4}\)$", "", regex=True)
    )
    areas = areas.drop_duplicates(list(_COLUMNS[:-1]))
    return {
        title: _by_crop(areas.groupby(["crop", "year", *keys])["area_1000ha"].sum(), ["crop", "year"], path)
        for title, keys in (("Meso: regions", ["country", "region"]), ("Macro: countries", ["country"]))
    }


def of_fields(path: Path) -> dict[str, Any]:
    fields = read_table(path, [Column("crop", "text"), Column("n_px", "number")]).frame.query("n_px > 0")
    return {"Micro: fields": _by_crop(fields.set_index("crop")["n_px"], ["crop"], path)}


def _by_crop(sizes: "pd.Series[Any]", keys: list[str], path: Path) -> dict[str, Any]:
    rows = [{"crop": key[0], **measure(own)} for key, own in sizes.groupby(keys) if len(own) > 1]
    if not rows:
        raise ByreError(f"{path} has no crop that two places grow; give a fuller table.")
    return pd.DataFrame(rows).groupby("crop").mean().to_dict("list")
