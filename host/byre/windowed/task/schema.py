"""What a task file of the windowed family may say. docs/reference/tasks.md describes each setting."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from byre.task.base import BaseModelSection, BasePrivacy, BaseStrategy, BaseTask, Table, refuse_shared_columns
from byre.task.channel import Channel
from byre.task.fields import DAY_MS, Interval, Milliseconds, Section
from byre_node.windowed.training.releases import MAX_STEPS

Release = Literal["census", "histogram", "summary", "evaluation", "gradient"]


class Herd(Section):
    max_animals: int = Field(default=1, ge=1, le=1000)


class Window(Section):
    period: Milliseconds = Field(default=1000, gt=0)
    size: int = Field(default=1, ge=1, le=256)
    min_readings: int | None = Field(default=None, ge=1)
    max_gap: Milliseconds | None = None
    train_on: Literal["last", "every"] = "last"
    average: bool = False
    baseline_readings: int = Field(default=288, ge=24, le=500)

    @property
    def max_step(self) -> int:
        """The most slots from one reading to the next that is not a gap."""
        return max(1, self.size // 2 if self.max_gap is None else self.max_gap // self.period)

    @property
    def spans_days(self) -> bool:
        """Whether a window is long enough to show an animal's usual."""
        return self.size >= 3 and self.size * self.period >= 3 * DAY_MS

    @property
    def least_readings(self) -> int:
        return self.min_readings or (self.size + 1) // 2

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.least_readings > self.size:
            raise ValueError("min_readings is more than size; lower it")
        if self.average and not self.spans_days:
            raise ValueError("average is for a window of three days or more; lengthen it")
        if self.max_step > 60000:
            raise ValueError("max_gap is over 60,000 periods; shorten it")
        if self.train_on == "every" and self.size > 60:
            raise ValueError('train_on = "every" takes a size of at most 60')
        return self


class Burst(Section):
    column: str = "accel"
    rate_hz: int = Field(default=25, ge=1, le=64)
    samples: Literal[16, 32, 64, 128] = 64


class Target(Section):
    classes: tuple[str, ...] | None = Field(default=None, min_length=2, max_length=16)  # absent for yes/no
    source: Literal["column", "outcomes", "breach"] = "column"
    before: Milliseconds = 2 * DAY_MS
    after: Milliseconds = 0
    recovery: Milliseconds = 7 * DAY_MS
    silence: Milliseconds = 30 * DAY_MS
    not_recorded_by: tuple[str, ...] = ()  # farms that keep no record of it
    late: Milliseconds = 7 * DAY_MS
    horizon: Milliseconds | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.classes and len({name.casefold() for name in self.classes}) < len(self.classes):
            raise ValueError("a class is listed twice; remove one")
        if self.classes and self.source != "column":
            raise ValueError(f'source = "{self.source}" gives yes or no; remove `classes`')
        if (self.source == "breach") != bool(self.horizon):
            raise ValueError('source = "breach" and `horizon` go together; give both or neither')
        return self


class Condition(Section):
    title: str = ""
    signs: dict[str, Annotated[float, Field(ge=-1, le=1)]]  # by measure or channel; negative for a fall
    days_in_milk: Interval | None = None
    illness: bool = True
    events: tuple[str, ...] = ()


class Model(BaseModelSection):
    kind: Literal["trees", "attention"] = "trees"
    trees: int = Field(default=64, ge=4, le=1024, multiple_of=4)
    depth: int = Field(default=3, ge=1, le=4)
    trees_by: Literal["features", "modality"] = "features"
    hidden: int = Field(default=32, ge=1, le=64)
    centre: Literal["fleet", "farm"] = "fleet"
    seed: int = Field(default=0, ge=0)


class Privacy(BasePrivacy):
    clip: float = Field(default=0.5, ge=0.05, le=2)
    releases: tuple[Release, ...] = ("census", "histogram", "summary", "evaluation", "gradient")


class History(Section):
    days: int = Field(default=28, ge=1, le=3660)
    kilobytes: int = Field(default=765, ge=48, le=16384)


class Strategy(BaseStrategy):
    fraction: float = Field(default=1, gt=0, le=1)
    local_steps: int = Field(default=1, ge=1, le=MAX_STEPS)
    proximal: float = Field(default=0.01, ge=0, le=0.25)
    top_k: int | None = Field(default=None, ge=1, le=65535)
    min_examples: int = Field(default=10, ge=0)
    # For "clustered".
    graph: Literal["summaries", "updates"] = "summaries"
    gat: bool = True
    set_aside: bool = True


class Alerts(Section):
    per_hundred: float | None = Field(default=None, ge=0.1, le=50)
    # For a task with no list.
    threshold: float = Field(default=0.5, gt=0, lt=1)
    specificity: float | None = Field(default=None, ge=0.5, lt=1)
    sustain: int = Field(default=3, ge=1, le=10000)
    calm: int = Field(default=72, ge=1, le=60000)


class Task(BaseTask):
    table: Table
    herd: Herd = Herd()
    window: Window = Window()
    burst: Burst | None = None
    channels: dict[str, Channel] = Field(min_length=1, max_length=128)
    targets: dict[str, Target] = Field(min_length=1, max_length=1)
    conditions: dict[str, Condition] | None = Field(default=None, max_length=8)
    model: Model = Model()
    privacy: Privacy = Privacy()
    history: History = History()
    strategy: Strategy = Strategy()
    alerts: Alerts = Alerts()

    @property
    def target_name(self) -> str:
        return next(iter(self.targets))

    @property
    def target(self) -> Target:
        return self.targets[self.target_name]

    @property
    def classes(self) -> int:
        return len(self.target.classes or ("no", "yes"))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        columns = [self.table.node, self.table.subject, self.table.time, self.target_name]
        columns += [channel.column or name for name, channel in self.channels.items()]
        refuse_shared_columns(column for column in columns if column is not None)
        if self.target_name in ("row", "node", "time", *self.channels):
            raise ValueError(f"the target's name {self.target_name!r} is taken; choose another")
        if self.table.time and "period" not in self.window.model_fields_set:
            raise ValueError('window.period is missing; give the time between readings, such as "5min"')
        if self.model.kind == "attention" and self.classes > 2:
            raise ValueError('model.kind = "attention" is for two classes; use "trees"')
        if self.alerts.per_hundred and self.classes > 2:
            raise ValueError("alerts.per_hundred is for a target of yes or no; remove it")
        if self.window.average and any(channel.has_baseline for channel in self.channels.values()):
            raise ValueError('window.average leaves no room for a baseline; use "change" for "deviation"')
        if any(":" in name for name in self.conditions or ()):
            raise ValueError("a condition's name has a colon; remove it")
        if not self.burst and any(channel.from_burst for channel in self.channels.values()):
            raise ValueError("a channel has `from_burst`, but there is no [burst] section; add one")
        return self
