"""The JSON API, the health check and Prometheus's metrics. docs/reference/api.md describes them."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, TypeVar

from flask import Blueprint, Response, request
from flask.typing import ResponseReturnValue
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from byre.coordinator.records import Record
from byre.dashboard import actions, entry, pages
from byre.dashboard.access import MAX_ID, account, hub, view
from byre.dashboard.paging import identifier
from byre.errors import ByreError
from byre.integrations import metrics
from byre.status import fleet, herd, learning
from byre.store import scores
from byre.task import words

routes = Blueprint("api", __name__)

_ROOT = "/api/v1"
_FARM = f"{_ROOT}/farms/<name:farm>"
_ROWS = 500  # of alerts or records
_PAGE_ROWS = 5000  # of any other list
Json = dict[str, Any]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _Answer(_Body):
    note: str = ""
    close: bool = False


class _Record(_Body):
    animal: str = ""
    channel: str
    value: float | str | None
    time: str = ""
    note: str = ""
    corrects: int | None = Field(default=None, gt=0, lt=MAX_ID)


class _Steer(_Body):
    action: str
    model: int | None = None


Body = TypeVar("Body", bound=_Body)
Row = TypeVar("Row")


def _read(kind: type[Body]) -> Body:
    try:
        return kind.model_validate_json(request.get_data() or "{}")
    except ValidationError as failure:
        first = failure.errors()[0]
        raise ByreError(f"{first['loc'][0] if first['loc'] else 'The body'}: {first['msg']}.") from None


def _paged(answer: Json, *lists: Sequence[Any]) -> Json:
    """Call it with the whole of each list that `_part` has cut."""
    offset = _offset() + _PAGE_ROWS
    return answer | {"next_offset": offset if any(len(each) > offset for each in lists) else None}


def _part(rows: Sequence[Row]) -> Sequence[Row]:
    return rows[_offset() : _offset() + _PAGE_ROWS]


def _offset() -> int:
    return request.args.get("offset", 0, type=identifier)


def _history(owner: int | str | None) -> Json:
    now_ms, days = view().now_ms, pages.span_days()
    peaks = scores.history(view().db, owner, now_ms, days) if owner is not None else []
    return {
        "start_ms": (now_ms // scores.SLOT_MS + 1 - len(peaks)) * scores.SLOT_MS,
        "step_ms": scores.SLOT_MS,
        "peaks": [peak and round(peak, 3) for peak in peaks],
    }


@routes.get("/health")
def health() -> ResponseReturnValue:
    parts = hub().health()
    return {"ok": all(parts.values()), **parts}, 200 if all(parts.values()) else 503


@routes.get("/metrics")
def prometheus() -> Response:
    return Response(metrics.render(hub(), view(), account().farm), content_type=metrics.CONTENT_TYPE)


@routes.get(f"{_ROOT}/farms")
def farms() -> Json:
    ranked = fleet.ranked(view(), account().farm)
    explained = (fleet.explain(view(), farm) for farm in _part(ranked))
    return _paged({"farms": [vars(farm) | {"nodes": [*map(vars, farm.nodes)]} for farm in explained]}, ranked)


@routes.get(_FARM)
def farm(farm: str) -> Json:
    summary, alerts = fleet.one(view(), farm), herd.current_alerts(view(), farm)
    animals = herd.animals(view(), summary, alerts)
    answer = asdict(summary) | {
        "animals": [asdict(animal) for animal in _part(animals)],
        "warnings": words.lookalikes(animal.name for animal in animals)[:_ROWS],
        "current_alerts": _part(alerts),
        "undelivered": herd.undelivered(view(), farm),
        "history": _history(farm),
    }
    return _paged(answer, animals, alerts)


@routes.get(f"{_FARM}/animals/<name:animal>")
def animal(farm: str, animal: str) -> Json:
    found = pages.find_animal(fleet.one(view(), farm), animal)
    return asdict(found) | {"history": _history(found.id)}


@routes.get(f"{_FARM}/alerts")
def alerts(farm: str) -> Json:
    before = request.args.get("before", type=identifier)
    return {"alerts": herd.past_alerts(view(), farm, request.args.get("animal"), _ROWS, before)}


@routes.post(f"{_FARM}/alerts/<int:alert>")
def answer_alert(farm: str, alert: int) -> Json:
    body = _read(_Answer)
    actions.answer_alert(farm, alert, body.close, body.note)
    return {"id": alert}


@routes.get(f"{_FARM}/records")
def records(farm: str) -> Json:
    return {"records": herd.records(view(), farm, request.args.get("animal"), _ROWS, _offset())}


@routes.post(f"{_FARM}/records")
def record(farm: str) -> ResponseReturnValue:
    body, site = _read(_Record), hub()
    value, note = None, body.note
    entry.check_kind(site.compiled, body.channel)
    if body.value is not None:
        value, note = entry.parse_value(site.compiled, body.channel, body.value, note)
    time_ms, day_only = entry.parse_time(body.time, view().zone, site.now_ms())
    tag, author = body.animal.strip(), account().name
    given = Record(farm, tag, time_ms, body.channel, value, author, note, body.corrects, day_only)
    entered = actions.enter_records(farm, [given], may_be_retry=bool(body.time))
    answer: Json = {"id": entered.ids[0]} | ({"warnings": entered.warnings} if entered.warnings else {})
    return answer, 201 if answer["id"] else 200


@routes.get(f"{_FARM}/audit")
def audit(farm: str) -> Json:
    report = pages.compliance(farm)
    answer = vars(report) | {"checkpoint": report.checkpoint and report.checkpoint.model_dump()}
    answer["sections"] = {name: _part(lines) for name, lines in report.sections.items()}
    return _paged(answer, *report.sections.values())


@routes.get(f"{_ROOT}/learning")
def training() -> Json:
    facts, members = learning.overview(view(), account().farm, request.args.get("campaign", type=identifier))
    steps = facts.pop("steps")
    nodes = [learning.participation(view(), member, steps) for member in _part(members)]
    return _paged(facts | {"nodes": nodes}, members)


@routes.post(f"{_ROOT}/learning")
def steer() -> Json:
    body = _read(_Steer)
    return {"done": actions.steer_training(body.action, body.model)}
