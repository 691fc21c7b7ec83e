"""What a task file for spectra may say. docs/reference/spectra.md describes each setting."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from byre.task.base import BaseModelSection, BasePrivacy, BaseStrategy, BaseTask, Table, refuse_shared_columns
from byre.task.channel import Channel, Limits
from byre.task.fields import Interval, Section

MAX_POINTS = 2048  # so that no sum leaves 30 bits
Release = Literal["sums", "histogram", "gram", "update"]


class Spectrum(Section):
    first: float
    last: float
    points: int = Field(ge=2, le=4096)
    positions: tuple[float, ...] = ()  # in place of those three, where the points are unevenly spaced
    unit: str = "nm"
    range: Interval  # of a point, after any conversion
    to_absorbance: bool = False
    drop: tuple[Interval, ...] = Field(default=(), max_length=32)
    scale: bool = False
    pca_error: float | None = Field(default=None, gt=0)
    max_pcs: int = Field(default=44, ge=1, le=60)

    @model_validator(mode="before")
    @classmethod
    def _ends_of_positions(cls, settings: Any) -> Any:
        positions = settings.get("positions") if isinstance(settings, dict) else None
        if not positions or not isinstance(positions, list | tuple):
            return settings
        return settings | {"first": positions[0], "last": positions[-1], "points": len(positions)}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        low, high = self.range
        if self.first == self.last:
            raise ValueError("first and last are the same; give the two ends of the grid")
        if len(set(self.positions)) < len(self.positions) or list(self.positions) != sorted(
            self.positions, reverse=self.first > self.last
        ):
            raise ValueError("positions must rise or fall throughout; put them in order, each once")
        if max(-low, high) > (12 if self.to_absorbance else 16 * (high - low)):
            raise ValueError("range lies too far from zero; give one that is nearer")
        return self


class Target(Section):
    title: str = ""
    column: str | None = None
    unit: str = ""
    range: Interval
    limits: Limits = Limits()

    def channel(self) -> Channel:
        """A laboratory's value reaches a node as a record does."""
        return Channel.model_validate(self.model_dump() | {"valid_for": "3650d"})

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        low, high = self.range
        ends = [end for end in (self.limits.min, self.limits.max) if end is not None]
        if self.limits.within_percent or [low, *ends, high] != sorted([low, *ends, high]):
            raise ValueError(f"limits are a min and a max within the range {[low, high]}; correct them")
        return self


Count = Annotated[int, Field(ge=1, le=60)]


class Model(BaseModelSection):
    kind: Literal["pls", "nnpls"]
    components: Count | dict[str, Count] | None = None  # chosen by cross-validation if absent
    max_components: Count = 40
    folds: int = Field(default=5, ge=2, le=10)
    correct: bool = True  # on each node, from its own laboratory samples


class Privacy(BasePrivacy):
    releases: tuple[Release, ...] = ("sums", "histogram", "gram", "update")
    masking: bool = False
    clip: float = Field(default=1, ge=0.05, le=8)  # of one sample's gradient, under noise
    bands: int = Field(default=6, ge=1, le=32)  # what a spectrum is averaged down to, under noise


class History(Section):
    kilobytes: int = Field(default=800, ge=48, le=65536)
    waiting: int = Field(default=32, ge=1, le=500)


class Strategy(BaseStrategy):
    # For "parallel" and "sequential".
    rounds: int = Field(default=10, ge=1, le=1000)
    uplink_bytes: int = Field(default=400, ge=51, le=16384)
    top_k: int | None = Field(default=None, ge=1, le=65535)
    local_steps: int = Field(default=5, ge=1, le=255)
    learning_rate: float = Field(default=0.0005, ge=0.0002, le=0.015)
    blend: float = Field(default=0, ge=0, le=0.99)
    resample: bool = True


class Task(BaseTask):
    table: Table
    spectrum: Spectrum
    targets: dict[str, Target] = Field(min_length=1, max_length=8)
    model: Model
    privacy: Privacy = Privacy()
    history: History = History()
    strategy: Strategy

    @property
    def channels(self) -> dict[str, Channel]:
        """The targets, as the things that have limits and take records."""
        return {name: target.channel() for name, target in self.targets.items()}

    def components(self, target: str) -> int | None:
        given = self.model.components
        return given.get(target) if isinstance(given, dict) else given

    @model_validator(mode="before")
    @classmethod
    def _usual_strategy(cls, settings: Any) -> Any:
        if not isinstance(strategy := settings.get("strategy", {}), dict):
            return settings
        name = "exact" if settings["model"]["kind"] == "pls" else "parallel"
        return settings | {"strategy": {"name": name} | strategy}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if taken := {"row", "node", "time", "unusual", "distance"} & set(self.targets):
            raise ValueError(f"the target's name {taken.pop()!r} is taken; choose another")
        given = self.model.components
        if isinstance(given, dict) and (unknown := set(given) - set(self.targets)):
            raise ValueError(f"model.components names {unknown.pop()!r}, which is no target; remove it")
        columns = [self.table.node, self.table.subject, self.table.time]
        columns += [target.column or name for name, target in self.targets.items()]
        refuse_shared_columns(filter(None, columns))
        return self
