"""The pages, and the files that they offer."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import Any

from flask import Blueprint, Response, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.utils import secure_filename

from byre.coordinator import withdrawals
from byre.dashboard import access, entry
from byre.dashboard.access import account, hub, view
from byre.dashboard.paging import (
    PAGE_ROWS,
    SHORT_PAGE_ROWS,
    Page,
    identifier,
    kept_query,
    page_number,
    with_query,
)
from byre.errors import ByreError
from byre.status import compliance as report
from byre.status import findings, herd, morning
from byre.status import fleet as farms
from byre.status import learning as training
from byre.store import animal_rows, chain, node_rows, record_rows, scores
from byre.system.scratch import scratch_folder
from byre.task import words
from byre.task.base import IN_HEAT, NOTHING_FOUND
from byre.task.privacy import GROUPS

routes = Blueprint("pages", __name__)

_REPORT_ROWS = 1000  # of each section, so that a usual report prints from one page
_WITHHELD_ROWS = 200  # so that any real farm sees them all at once
_SUGGESTED_TAGS = 2000  # more would make the form slow on a phone
_ALL = -1  # as a limit on rows
SPANS = {1: "Day", 7: "Week", 30: "Month"}


def span_days() -> int:
    days = request.args.get("days", type=int)
    return days if days and days in SPANS else 7


def _matches(name: str) -> bool:
    """Spaces don't count, as a tag's digits are printed in groups."""
    wanted = "".join(request.args.get("q", "").casefold().split())
    return not wanted or wanted in "".join(name.casefold().split())


@routes.app_context_processor
def _for_every_page() -> dict[str, Any]:
    def history(owner: int | str | None, days: int) -> list[float | None]:
        return scores.history(view().db, owner, view().now_ms, days) if owner is not None else []

    has_risk = hub().compiled.has_risk
    return {
        "states": farms.STATES,
        "spans": SPANS,
        "has_risk": has_risk,
        "scores_files": hub().compiled.scores_files,
        "with_query": with_query,
        "kept_query": kept_query,
        "history": history,
    }


@routes.get("/")
def fleet() -> ResponseReturnValue:
    if account().farm is not None:
        return redirect(url_for("pages.farm", farm=account().farm))
    every, state = farms.ranked(view()), request.args.get("state")
    counts = Counter(farm.state for farm in every)
    counts["silent"] = sum(farm.silent for farm in every)  # even one that also has an alert
    chosen = [
        farm
        for farm in every
        if _matches(farm.name) and (not state or state == farm.state or (state == "silent" and farm.silent))
    ]
    page = Page.of(chosen)
    for farm in page.items:
        farms.explain(view(), farm)
    return render_template("fleet.html", page=page, counts=counts, total=len(every))


@routes.get("/farms/<name:farm>")
def farm(farm: str) -> str:
    summary, alerts = farms.one(view(), farm), herd.current_alerts(view(), farm)
    animals, today = herd.animals(view(), summary, alerts), morning.of_farm(view(), farm, alerts)
    listed, sensors = Page.of(today.cows, key="list_page"), herd.sensor_health(view(), alerts)
    sought = herd.name_of(view(), farm, request.args.get("q", ""))
    on_list = {cow.animal for cow in today.cows}
    breaches = [
        each for each in alerts if each.kind == "limit" and not (each.until_ms or each.withhold_until_ms)
    ]
    return render_template(
        "farm.html",
        farm=summary,
        today=today,
        listed=listed,
        found={cow.animal: findings.answer_to(view(), farm, cow.alerts) for cow in listed.items},
        missing=[animal for animal in animals if animal.missing and animal.name not in on_list][:PAGE_ROWS],
        illnesses=[word for word in hub().compiled.findings if word not in (IN_HEAT, NOTHING_FOUND)],
        tally=findings.tally(view(), farm),
        tallied_days=findings.TALLIED_DAYS,
        barn=[alert for alert in alerts if alert.urgent and not alert.animal][:PAGE_ROWS],
        page=Page.of([animal for animal in animals if _matches(animal.name) or animal.name == sought]),
        set_aside=training.set_aside(view(), [node.name for node in summary.nodes]),
        herd_size=len(animals),
        has_withdrawals=bool(withdrawals.channels(hub().compiled)),
        withheld=Page.of([*today.withheld.items()], _WITHHELD_ROWS, "withheld_page"),
        lookalikes=words.lookalikes(animal.name for animal in animals),
        breaches=Page.of(breaches, SHORT_PAGE_ROWS, "limits_page"),
        sensors=sensors,
        faults=Page.of([each for own in sensors.values() for each in own], SHORT_PAGE_ROWS, "faults_page"),
        undelivered=herd.undelivered(view(), farm),
        days=span_days(),
    )


def find_animal(farm: farms.Farm, name: str) -> herd.Animal:
    alerts, name = herd.current_alerts(view(), farm.name), herd.name_of(view(), farm.name, name)
    for animal in herd.animals(view(), farm, alerts, sold_too=True):
        if animal.name == name:
            return animal
    if not (herd.past_alerts(view(), farm.name, name, 1) or herd.records(view(), farm.name, name, 1)):
        abort(404, "There is no such animal on this farm.")
    return herd.Animal(None, name)


@routes.get("/farms/<name:farm>/animals/<name:animal>")
def animal(farm: str, animal: str) -> str:
    summary = farms.one(view(), farm)
    earlier = [alert for alert in herd.past_alerts(view(), farm, animal, _ALL) if alert.until_ms]
    earlier.sort(key=lambda alert: -alert.time_ms)
    return render_template(
        "animal.html",
        farm=summary,
        animal=find_animal(summary, animal),
        alerts=Page.of(earlier, SHORT_PAGE_ROWS, "alerts_page"),
        records=Page.of(herd.records(view(), farm, animal, _ALL), SHORT_PAGE_ROWS, "records_page"),
        days=span_days(),
    )


def find_record(farm: str, record_id: int | None) -> sqlite3.Row | None:
    return record_rows.find(view().db, farm, record_id)


@routes.get("/farms/<name:farm>/records")
def records(farm: str) -> str:
    form = {"animal": request.args.get("animal", "")}
    if old := find_record(farm, request.args.get("correct", type=identifier)):
        form = entry.form_of(hub().compiled, old, access.zone())
    return records_page(farm, form)


def records_page(farm: str, form: dict[str, str], **problems: str) -> str:
    number = page_number()
    tags = [row["subject"] for row in animal_rows.of_farm(view().db, farm) if row["gone_ms"] is None]
    rows = herd.records(view(), farm, None, PAGE_ROWS + 1, (number - 1) * PAGE_ROWS)
    return render_template(
        "records.html",
        farm=farms.one(view(), farm),
        page=Page(rows[:PAGE_ROWS], number, number + (len(rows) > PAGE_ROWS)),
        undelivered=herd.undelivered(view(), farm),
        tags=tags if len(tags) <= _SUGGESTED_TAGS else [],
        choices=entry.choices(hub().compiled),
        columns=entry.recordable(hub().compiled).values(),
        form=form,
        **problems,
    )


@routes.get("/learning")
def learning(problem: str = "") -> str:
    facts, members = training.overview(view(), account().farm, request.args.get("campaign", type=identifier))
    page = Page.of([member for member in members if _matches(member.farm)])
    return render_template(
        "learning.html",
        facts=facts,
        problem=problem,
        members=members,
        page=page,
        rows=[training.participation(view(), member, facts["steps"]) for member in page.items],
        warned_days=training.WARNED_DAYS,
    )


@routes.get("/audit")
def audits() -> ResponseReturnValue:
    names = node_rows.farms(view().db)
    if (chosen := account().farm or request.args.get("farm")) is not None:
        period = {key: request.args[key] for key in ("from", "to") if key in request.args}
        return redirect(url_for("pages.audit", farm=chosen, **period))  # type: ignore[arg-type]
    return render_template("audits.html", names=names, days=_days())


def _days() -> tuple[date, date]:
    today = datetime.fromtimestamp(hub().now_ms() / 1000, access.zone()).date()
    try:
        last = date.fromisoformat(request.args.get("to") or str(today))
        return date.fromisoformat(request.args.get("from") or str(last - timedelta(6))), last
    except (ValueError, OverflowError):
        raise ByreError("Write the first and last days like 2026-03-02.") from None


def compliance(farm: str) -> report.Report:
    period = report.period(*_days(), access.zone(), view().now_ms)
    return report.build(chain.entries(view().db, farm), farm, *period, view().now_ms)


@routes.get("/farms/<name:farm>/privacy")
def privacy(farm: str) -> str:
    compiled = hub().compiled
    herds = (json.loads(row["status"]).get("animals") for row in node_rows.in_service(view().db, farm))
    epsilons = compiled.group_epsilons(min(filter(None, herds), default=compiled.most_animals))
    return render_template(
        "privacy.html",
        farm=farms.one(view(), farm),
        task=compiled.task,
        protection=compiled.protection,
        groups=[(GROUPS[name], epsilon) for name, epsilon in epsilons.items()],
    )


@routes.get("/farms/<name:farm>/audit")
def audit(farm: str) -> ResponseReturnValue:
    try:
        built = compliance(farm)
    except ByreError as error:
        return _ask_again(farm, error)
    page = Page.of(range(max(map(len, built.sections.values()), default=0)), _REPORT_ROWS)
    return render_template("audit.html", farm=farms.one(view(), farm), report=built, days=_days(), page=page)


@routes.get("/farms/<name:farm>/audit.csv")
def audit_csv(farm: str) -> ResponseReturnValue:
    try:
        built = compliance(farm)
    except ByreError as error:
        return _ask_again(farm, error)
    with scratch_folder("report") as scratch:
        report.save_csv(built, access.zone(), path := scratch / "report.csv")
        return _download(path.read_bytes(), "text/csv", "{}-{}-to-{}.csv".format(farm, *_days()))


@routes.get("/farms/<name:farm>/audit.jsonl")
def audit_log(farm: str) -> Response:
    site = access.hub()

    def lines() -> Iterator[str]:  # it outlives the request's own view
        with site.view() as own:
            yield from chain.export(chain.entries(own.db, farm))

    return _download(lines(), "application/jsonl", f"{farm}-log.jsonl")


@routes.get("/farms/<name:farm>/checkpoint.json")
def checkpoint(farm: str) -> Response:
    if not (kept := chain.checkpoint(view().db, farm)):
        abort(404, "This farm's log is still empty.")
    return _download(
        kept.model_dump_json().encode(), "application/json", f"{farm}-checkpoint-{kept.entries}.json"
    )


def _ask_again(farm: str, error: ByreError) -> ResponseReturnValue:
    days = request.args.get("from", ""), request.args.get("to", "")
    return render_template("audit.html", farm=farms.one(view(), farm), days=days, problem=str(error)), 400


def _download(content: bytes | Iterator[str], kind: str, name: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{secure_filename(name)}"'}
    return Response(content, mimetype=kind, headers=headers)
