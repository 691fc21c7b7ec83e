"""A farm's morning list. Its page, its messages and a gateway's printed sheet all show this one model."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import tzinfo
from zoneinfo import ZoneInfo

from byre.coordinator import presence
from byre.coordinator.hub import View
from byre.status import fleet, herd, listed
from byre.store import notice_rows
from byre.task import words
from byre.task.fields import DAY_MS

_NAMED = 10  # of the animals that share one fault
_OVERDUE_MS = 3 * DAY_MS  # yesterday's row may be dated at its midnight, and exported after the list


@dataclass(frozen=True)
class Cow:
    animal: str
    condition: str  # its name in the task, or "" where no condition fits
    reasons: list[str]  # "Possible mastitis: yield down 25%", one for each alert
    alerts: list[herd.Alert]

    @property
    def reason(self) -> str:
        return "; ".join(self.reasons)


@dataclass(frozen=True)
class MorningList:
    farm: str
    zone: tzinfo
    made_ms: int
    read_ms: int | None  # the time of the newest reading that it rests on, if that is known
    cows: list[Cow]  # past a limit now, then listed by score, then past a limit overnight
    herd: list[str]  # alerts about the whole herd or the barn
    withheld: dict[str, int]  # until when, the soonest to end first
    faults: list[str]  # each node, sensor or file that is not working
    is_partial: bool = False  # more cows may be listed in a moment

    @property
    def day(self) -> str:
        return self.when(self.made_ms).rpartition(" ")[0]

    def when(self, time_ms: int) -> str:
        return words.when(time_ms, self.zone, self.made_ms)

    @property
    def if_empty(self) -> str:
        """What to say in place of an empty list."""
        return fleet.LOADING if self.is_partial else "No cows are listed today."

    @property
    def headline(self) -> str:
        """Like "3 cows to look at, 1 to withhold". It names no animal."""
        if cows := len(self.cows):
            first = f"{cows:,} cow{'s' * (cows > 1)} to look at" + ", more may follow" * self.is_partial
        else:
            first = "List not ready" if self.is_partial else "No cows listed"
        others = {"to withhold": self.withheld, "for the whole herd": self.herd, "not working": self.faults}
        return ", ".join([first, *(f"{len(found):,} {what}" for what, found in others.items() if found)])


def in_own_zone(view: View, farm: str) -> View:
    """The same view, with times worded in the farm's zone."""
    zone = notice_rows.timing(view.db, farm).zone
    return replace(view, zone=ZoneInfo(zone)) if zone else view


def of_farm(view: View, farm: str, alerts: list[herd.Alert] | None = None) -> MorningList:
    """`alerts` are the farm's current ones, if the caller has read them already."""
    view = in_own_zone(view, farm)
    alerts = herd.current_alerts(view, farm) if alerts is None else alerts
    day, state = listed.today(view, farm, alerts), fleet.one(view, farm)
    limits = [alert for alert in alerts if alert.kind == "limit" and alert.urgent]
    faults = [*_node_faults(state), *_sensor_faults(view, alerts)]
    if not state.is_loading:
        faults += _gaps(view, state, day.read_ms)
    barn = [f"Barn: {_told(view, alert)}" for alert in limits if not alert.animal]
    cows, withheld = _cows(view, day, limits), herd.withheld(view, farm)
    return MorningList(
        farm, view.zone, view.now_ms, day.read_ms, cows, day.herd + barn, withheld, faults, state.is_loading
    )


def _gaps(view: View, state: fleet.Farm, read_ms: int | None) -> list[str]:
    """What has not been read or scored lately."""
    if read_ms and view.now_ms - read_ms > _overdue_ms(view):
        since = f"Nothing has been read since {words.when(read_ms, view.zone, view.now_ms)}."
        return [] if state.silent else [since]
    if missing := [each.name for each in herd.animals(view, state, []) if each.missing]:
        return [f"No current readings, so check their tags: {_some(missing)}"]
    if state.lacks_scores and not state.silent:
        return [fleet.NO_SCORES]
    return []


def _overdue_ms(view: View) -> int:
    """A model may bridge weeks without readings, but a list of cows to look at goes out of date sooner."""
    stale_ms = presence.stale_ms(view.compiled)
    return min(stale_ms, _OVERDUE_MS) if view.compiled.has_risk else stale_ms


def _cows(view: View, day: listed.DayList, limits: list[herd.Alert]) -> list[Cow]:
    conditions = {each.animal: each.condition for each in day.animals}
    found = defaultdict[str, dict[tuple[str, str], herd.Alert]](dict)  # her latest of each matter
    for alert in (
        *(alert for alert in limits if alert.until_ms is None),
        *(each.alert for each in day.animals),
        *(alert for alert in limits if alert.until_ms is not None),
    ):
        if alert.animal:
            found[alert.animal].setdefault((alert.kind, alert.about), alert)
    return [
        Cow(name, conditions.get(name, ""), [_told(view, each) for each in hers.values()], [*hers.values()])
        for name, hers in found.items()
    ]


def _told(view: View, alert: herd.Alert) -> str:
    over = f", over since {words.when(alert.until_ms, view.zone, view.now_ms)}" if alert.until_ms else ""
    return alert.text + over


def _node_faults(state: fleet.Farm) -> Iterable[str]:
    faults = [f"{node.trouble}. {node.advice}" for node in state.nodes if node.trouble]
    faults += [f"Node {node.name}: {fault}" for node in state.nodes for fault in node.faults]
    return dict.fromkeys([*faults, *state.file_problems] if state.nodes else ["No node is in service."])


def _sensor_faults(view: View, alerts: list[herd.Alert]) -> list[str]:
    """A line for each fault, however many animals have it. Faults of the same animals share a line."""
    animals = defaultdict[str, list[str]](list)
    for faults in herd.sensor_health(view, alerts).values():
        for alert in faults:
            animals[alert.text] += filter(None, [alert.animal])
    texts = defaultdict[tuple[str, ...], list[str]](list)
    for text, names in animals.items():
        texts[tuple(sorted(names))].append(text)
    barn = texts.pop((), [])
    return barn + [f"{'; '.join(found)}: {_some(names)}" for names, found in texts.items()]


def _some(names: Collection[str]) -> str:
    more = len(names) - _NAMED
    return ", ".join(sorted(names)[:_NAMED]) + f" and {more:,} more" * (more > 0)
