"""What one campaign hands to the next."""

import numpy as np
from pydantic import BaseModel

from byre.windowed.learning.scaling import Scaling


class Memory(BaseModel):
    # Units counted by campaigns that found too few to train on.
    counts: list[float] = []
    count_error: float = 0
    first_count: float = 0  # the first of those campaigns' count, and the day of its newest reading
    first_day: int = 0
    trained_on: list[float] = []  # units by class, over the campaigns that trained

    centre: list[float] = []  # the fleet's scaling, under which farms are compared
    scale: list[float] = []
    trained_scale: list[float] = []  # the scale that the models use
    offsets: dict[str, list[float]] = {}  # each farm's healthy level, in the fleet's scales
    offset_units: dict[str, float] = {}
    models: dict[int, list[float]] = {}  # before calibration
    units: float = 0  # that went into them, fading with each campaign
    next_cluster: int = 0
    ready: bool = False
    corrects: bool = False  # whether the models add to the first-week score, or stand alone

    @property
    def scaling(self) -> Scaling | None:
        return Scaling(np.array(self.centre), np.array(self.scale)) if self.centre else None
