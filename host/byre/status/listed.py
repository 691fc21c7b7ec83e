"""A farm's list for today: the animals that its nodes have listed, each with her reason."""

from dataclasses import dataclass

from byre.coordinator.hub import View
from byre.status import herd
from byre.store import animal_rows
from byre.task.fields import HOUR_MS

_LASTS_MS = 36 * HOUR_MS  # an older listing is open only because nothing more has been read of her


@dataclass(frozen=True)
class Listed:
    animal: str
    condition: str  # its name in the task, or "" where no condition fits
    title: str  # "Possible mastitis"
    reason: str  # "yield down 25%, conductivity up"
    alert: herd.Alert


@dataclass(frozen=True)
class DayList:
    read_ms: int | None  # the time of the farm's newest reading that the site knows of
    animals: list[Listed]  # the highest score first
    herd: list[str]  # what the whole herd has done, such as "The whole herd: yield down 10%"


def today(view: View, farm: str, current: list[herd.Alert] | None = None) -> DayList:
    """Today is the day up to the farm's newest reading, so check `read_ms` to see whether it is old."""
    rows = {row["subject"]: row for row in animal_rows.of_farm(view.db, farm)}
    current = herd.current_alerts(view, farm) if current is None else current
    alerts = [alert for alert in current if alert.until_ms is None]
    risks = [alert for alert in alerts if alert.kind == "risk" and alert.animal]
    times = [*(row["time_ms"] for row in rows.values()), *(alert.time_ms for alert in risks)]
    read_ms = max((time_ms for time_ms in times if time_ms <= view.now_ms + HOUR_MS), default=0)
    listed = []
    for alert in risks:
        explained = view.compiled.explain(alert.about)
        if not explained or alert.time_ms > read_ms - _LASTS_MS:
            listed.append(Listed(alert.animal, *(explained or ("", "At risk", alert.text)), alert))
    scores = {name: row["score"] or 0 for name, row in rows.items()}
    listed.sort(key=lambda each: (-scores.get(each.animal, 0), each.animal))
    return DayList(read_ms or None, listed, [alert.text for alert in alerts if alert.kind == "herd change"])
