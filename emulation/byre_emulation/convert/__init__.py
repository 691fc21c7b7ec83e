"""Bring your own model: turn a fitted scikit-learn model into one that nodes run.

See docs/reference/own-model.md.
"""

from byre_emulation.convert.conversion import Conversion
from byre_emulation.convert.pls import from_pls
from byre_emulation.convert.trees import distil

__all__ = ["Conversion", "distil", "from_pls"]
