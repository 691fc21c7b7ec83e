"""What the tasks of every family have. `byre.families` says how a family builds on it."""

import base64
import json
import zlib
from array import array
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from byre.task import privacy
from byre.task.fields import DAY_MS, Milliseconds, Section
from byre_node import frames
from byre_node.privacy.ledger import Ledger
from byre_node.storage import Storage


class Table(Section):
    node: str | None = None
    subject: str | None = None
    time: str | None = None
    day_first: bool | None = None
    decimal: Literal[".", ","] | None = None
    timezone: str | None = None
    sheet: str | None = None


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
class BaseCompiled:
    """A task, with what follows from it."""

    family: ClassVar[str]  # its module in `byre_emulation.fleet.family`
    strategies: ClassVar[str]  # the package that holds them
    program: ClassVar[str] = ""  # the firmware's package for its nodes, unless they run the windowed one
    frame_bytes: ClassVar[int] = frames.MAX_BYTES  # the largest frame that its nodes take

    task: BaseTask
    form: dict[str, Any]  # the node's task.json. It has `id`, and `layout` for the ledger.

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
