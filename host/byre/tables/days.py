"""Tell a date that has no time of day from a true midnight."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.tables.times import is_date_alone

_DAY_NUMBER = re.compile(r"\d{5}([.,]0*)?")  # a spreadsheet's


def days_alone(written: "pd.Series[Any]") -> NDArray[np.bool_]:
    """From a time column's cells as written. A bare 00:00 counts, since spreadsheets add that to a date."""
    codes, texts = pd.factorize(written.fillna("").astype(str))
    return np.array([is_date_alone(text) or bool(_DAY_NUMBER.fullmatch(text)) for text in texts], bool)[codes]
