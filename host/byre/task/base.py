"""What the tasks of every family have. `byre.task.kinds` says how a family builds on it."""

import base64
import json
import zlib
from array import array
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field

from byre.task import privacy
from byre.task.channel import Channel
from byre.task.fields import DAY_MS, Milliseconds, Section
from byre.task.layout import Layout
from byre_node import frames
from byre_node.privacy.ledger import Ledger
from byre_node.storage import Storage
from byre_node.tags import NAME_BYTES

# What someone may find on looking at an animal. A task may name illnesses besides.
UNWELL, IN_HEAT, NOTHING_FOUND = "unwell", "heat", "nothing found"


class Table(Layout):
    node: str | None = None
    subject: str | None = None
    time: str | None = None


def refuse_shared_columns(columns: Iterable[str]) -> None:
    named = [column.casefold() for column in columns]
    if twice := next((column for column in named if named.count(column) > 1), None):
        raise ValueError(f"the column {twice!r} has two uses; give it one")


class BaseModelSection(Section):
    kind: str


def _off(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError('give a number, or "off"')
    return None if value == "off" else value


Epsilon = Annotated[Annotated[float, Field(ge=0.25, le=100)] | None, BeforeValidator(_off)]


class BasePrivacy(Section):
    epsilon: Epsilon = 8
    delta: float = Field(default=1e-5, ge=1e-12, le=1e-2)
    releases: tuple[str, ...] = ()
    share: Literal["scores", "alerts"] = "scores"


class BaseStrategy(Section):
    name: str = "fedavg"
    rounds: int = Field(default=30, ge=1, le=1000)
    uplink_bytes: int = Field(default=222, ge=51, le=16384)
    downlink_bytes: int = Field(default=400, ge=51, le=65536)
    quorum: float = Field(default=0.5, gt=0, le=1)
    deadline: Milliseconds = Field(default=600_000, gt=0)


class BaseTask(Section):
    """A family narrows these sections, and adds its own."""

    name: str
    description: str = ""
    model: BaseModelSection
    privacy: BasePrivacy = BasePrivacy()
    strategy: BaseStrategy = BaseStrategy()


@dataclass(frozen=True)
class Compiled:
    """A task, with what follows from it. Each family subclasses this, and shared code asks only this."""

    family: ClassVar[str]  # the name of its package, in `byre` and in `byre_emulation`
    strategies: ClassVar[str]  # the package that holds its strategies
    runs_on_board: ClassVar[bool] = True
    gateway: ClassVar[str] = ""  # "module:function" that runs its node on a PC, if it can run on one
    takes_sensors: ClassVar[bool] = False  # whether a wiring file may have [[sensor]] sections
    sends_summaries: ClassVar[bool] = False  # whether its nodes may sum up their scores by quarter-hour
    scores_files: ClassVar[bool] = False  # whether a score is of a file, once, and not of an animal
    name_bytes: ClassVar[int] = NAME_BYTES  # the longest name that comes with a score
    program: ClassVar[str] = ""  # the firmware's package for its nodes, unless they run the windowed one
    line_buffer_bytes: ClassVar[int] = 4096  # of a board's UART: four seconds at 9600 baud
    frame_bytes: ClassVar[int] = frames.MAX_BYTES  # the largest frame that its nodes take

    task: BaseTask
    form: dict[str, Any]  # the node's task.json. It has `id`, and `layout` for the ledger.
    channels: dict[str, Channel]  # in the order in which frames number them

    def json(self, **changes: int) -> bytes:
        return json.dumps(self.form | changes, separators=(",", ":")).encode()

    @property
    def id(self) -> int:
        return self.form["id"]

    @property
    def parameters(self) -> int:
        """Of a model that travels as sparse deltas. 0 where models travel whole."""
        return self.form.get("parameters", 0)

    @property
    def budget(self) -> int | None:
        return budget_of(self.task)

    @property
    def protection(self) -> str:
        """What guards the sums that training sends: "noise", "masking" or "none"."""
        return "noise" if self.budget else "none"

    @property
    def limits_checksum(self) -> int:
        """As a node with this task's limits reports it."""
        return self.form.get("limits_checksum", 0)

    @property
    def longest_gap_ms(self) -> int:
        """How long a sound node may go without new data."""
        return 31 * DAY_MS

    @property
    def table(self) -> Table:
        """How the farm's tables name their key columns and write their values."""
        return Table()

    @property
    def named_channels(self) -> dict[str, Channel]:
        """The channels that the task file describes, without any that only carries a label."""
        return self.channels

    @property
    def target_name(self) -> str:
        """The channel that carries a class label, if one does."""
        return ""

    @property
    def class_names(self) -> tuple[str, ...]:
        """The words for that label's values, if the task gives any."""
        return ()

    @property
    def outcome_name(self) -> str:
        """The target, if people record its cases as they find them."""
        return ""

    @property
    def findings(self) -> dict[str, int | None]:
        """What may be found of a listed animal, each with the outcome that it is: 1, 0, or None for none."""
        return dict.fromkeys((UNWELL, IN_HEAT, NOTHING_FOUND))

    @property
    def has_risk(self) -> bool:
        """Whether a score is the probability of something to act on."""
        return False

    @property
    def warning_ms(self) -> int:
        """How long before a recorded case an alert counts as a warning of it."""
        return 0

    @property
    def burst_rate_hz(self) -> int:
        """How fast an accelerometer is sampled, or 0 if the task takes no bursts."""
        return 0

    @property
    def detail_bytes(self) -> int:
        """The length of the detail that follows each score in a frame. 0 if its nodes send no scores."""
        return 0

    def describe_score(self, best: int, score: float, detail: bytes = b"") -> str:
        """In plain words. `best` is the likeliest class."""
        return f"{score:.0%}"

    def causes(self, detail: bytes) -> list[str]:
        """The one or two things that raised a score most."""
        return []

    def parts(self, detail: bytes) -> dict[str, float]:
        """What each group of sensors added to a score's log odds."""
        return {}

    def cause_name(self, index: int) -> str:
        """The stored name of the cause that a risk alert gives by number."""
        return ""

    def describe_cause(self, name: str) -> str:
        return ""

    @property
    def scores_untrained(self) -> bool:
        """Whether a node scores before it has a model."""
        return False

    def with_form(self, stored: dict[str, Any]) -> Self:
        """As a run compiled it, since its models fit that whatever a later compiler would make."""
        return replace(self, form=stored)

    def reason(self, code: int) -> str:
        """What is stored as the `about` of a listed animal's alert, from its channel << 16 | its value."""
        return ""

    def explain(self, about: str) -> tuple[str, str, str] | None:
        """The name and title of the condition in such a reason, and its words. None for any other text."""
        return None

    def describe_listing(self, kind: str, about: str, value: float | None) -> str:
        """The text of a listed animal's alert, or of the herd's. Empty for any other alert."""
        return ""

    @property
    def history_kilobytes(self) -> int:
        """The flash that the task file allows for a board's history."""
        return 0

    def data_files(self) -> list[int]:
        """The size of each file that its program keeps on a board's flash, at the worst."""
        return []

    def heap_bytes(self, station: Mapping[str, Any] | None) -> int:
        """An estimate of its program's heap, on a node with this wiring or with none."""
        return 0

    def economies(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """What a node with these settings can have `omitted` or `interpreted`; see `compile_app`."""
        return {}

    @property
    def most_animals(self) -> int:
        """That one node follows. 0 if there is no limit."""
        return 0

    def reading_groups(self, animals: int) -> dict[str, list[float]]:
        """Things that take many readings to show, in a herd of this size.

        For each, how many of its training units each campaign takes. `privacy.GROUPS` has their titles.
        """
        return {}

    def group_epsilons(self, animals: int) -> dict[str, float]:
        """The epsilon that follows for each of those. Empty without noise."""
        budget, delta = self.budget, self.task.privacy.delta
        groups = self.reading_groups(animals) if budget else {}
        return {name: privacy.group_epsilon(budget or 0, units, delta) for name, units in groups.items()}

    def permissions(self) -> dict[str, Any]:
        """What is set at flashing, and no message loosens."""
        settings = self.task.privacy
        releases = " ".join(settings.releases)
        return {"budget": self.budget, "releases": releases, "shares_scores": settings.share == "scores"}

    def most_spent(self, data: Path) -> int:
        """On any one reading, by the ledger in a node's data folder."""
        layout: Any = SimpleNamespace(layout=self.form["layout"])
        return Ledger(Storage(str(data)), layout, None).most_spent()


def budget_of(task: BaseTask) -> int | None:
    return None if task.privacy.epsilon is None else privacy.budget(task.privacy.epsilon, task.privacy.delta)


def pack_tables(tables: Mapping[str, tuple[str, Any]]) -> dict[str, str]:
    """For a form's `tables`, from each one's type code and values."""
    return {
        name: code + base64.b64encode(array(code, values)).decode() for name, (code, values) in tables.items()
    }


def checksum(*parts: object) -> int:
    """For a form's `id` and `layout`."""
    return zlib.crc32(json.dumps(parts).encode()) & 0x3FFFFFFF
