"""Where the pages' forms are sent."""

from dataclasses import replace
from pathlib import Path

from flask import Blueprint, flash, redirect, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.utils import secure_filename

from byre.coordinator.records import Record
from byre.dashboard import access, actions, entry, pages, upload_file
from byre.dashboard.formats import counted
from byre.dashboard.paging import identifier
from byre.errors import ByreError
from byre.status import herd
from byre.system.scratch import scratch_folder
from byre.tables.names import listed
from byre.task import words
from byre.task.base import UNWELL

routes = Blueprint("forms", __name__)


@routes.post("/farms/<name:farm>/alerts/<int:alert>")
def answer_alert(farm: str, alert: int) -> ResponseReturnValue:
    close = "close" in request.form
    try:
        actions.answer_alert(farm, alert, close, request.form.get("note", ""))
        flash(f"The alert is {'closed' if close else 'acknowledged'}.")
    except ByreError as error:
        flash(str(error), "warning")
    return redirect(access.local_path(request.form.get("next")), 303)


@routes.post("/farms/<name:farm>/findings")
def answer_listing(farm: str) -> ResponseReturnValue:
    form = request.form
    animal, word = form.get("animal", ""), form.get("finding", "")
    word = form.get("condition", UNWELL) if word == "ill" else word
    try:
        actions.answer_listing(farm, animal, word, form.get("note", ""))
        flash(f"Recorded for {animal}: {word}." if word else f"The alerts of {animal} are acknowledged.")
    except ByreError as error:
        flash(str(error), "warning")
    return redirect(access.local_path(form.get("next")), 303)


@routes.post("/farms/<name:farm>/records")
def record(farm: str) -> ResponseReturnValue:
    hub, form = access.hub(), request.form
    channel, _, fixed = form.get("what", "").partition("=")
    animal, note = form.get("animal", "").strip(), form.get("note", "").strip()
    corrects = form.get("corrects", type=identifier)
    try:
        given = Record(farm, animal, hub.now_ms(), channel, None, access.account().name, note, corrects)
        old = pages.find_record(farm, corrects)
        if old and "withdraw" in form:
            given = replace(given, subject=old["subject"], time_ms=old["time_ms"], channel=old["channel"])
        else:
            entry.check_kind(hub.compiled, channel)
            value, note = entry.parse_value(hub.compiled, channel, fixed or form.get("value", ""), note)
            time_ms, day_only = entry.parse_time(form.get("time", ""), access.zone(), hub.now_ms())
            given = replace(given, time_ms=time_ms, value=value, note=note, day_only=day_only)
        entered = actions.enter_records(farm, [given])
    except ByreError as error:
        return pages.records_page(farm, form.to_dict(), problem=str(error)), 400
    with access.fresh_view() as view:
        name = herd.name_of(view, farm, given.subject)
        until_ms = herd.withheld(view, farm).get(name)
    withhold = f" {name}: {words.withhold(until_ms, view.zone, hub.now_ms())}." if until_ms else ""
    flash(("Recorded." if entered.ids[0] else "That is recorded already.") + withhold)
    for warning in entered.warnings:
        flash(warning, "warning")
    return redirect(url_for("pages.records", farm=farm, _anchor="top"), 303)


@routes.post("/farms/<name:farm>/records/file")
def upload(farm: str) -> ResponseReturnValue:
    hub, file = access.hub(), request.files.get("file")
    if not entry.recordable(hub.compiled):
        raise ByreError("This site's task takes no records.")
    table = hub.compiled.table
    day_first = {"day": True, "month": False}.get(request.form.get("order", ""), table.day_first)
    decimal, sheet = request.form.get("decimal") or table.decimal, request.form.get("sheet", "").strip()
    with scratch_folder("upload") as scratch:
        try:
            if not file:
                raise ByreError("No file came; choose one.")
            path = Path(scratch, secure_filename(file.filename or "")[-100:] or "file")
            file.save(path)
            blank = Record(farm, "", hub.now_ms(), "", None, access.account().name)
            layout = upload_file.FormFormat(
                day_first, decimal, table.timezone or str(access.zone()), sheet or None
            )
            given, unread = upload_file.read(hub.compiled, path, blank, layout)
            entered = actions.enter_records(farm, given, from_file=True)
        except ByreError as error:
            problem = str(error).replace(f"{scratch}/", "").rstrip(".") + "."
            return pages.records_page(farm, {}, file_problem=f"Nothing was recorded. {problem}"), 400
    ids = entered.ids
    kinds = ", ".join(dict.fromkeys(words.title(hub.compiled, record.channel) for record in given))
    repeats = f" {counted(ids.count(None), 'was', 'were')} recorded already." if None in ids else ""
    flash(f"{counted(len(ids) - ids.count(None), 'record')} taken from the file.{repeats} It has: {kinds}.")
    if unread:
        flash(f"These columns were not read: {listed(unread)}.", "warning")
    for warning in entered.warnings:
        flash(warning, "warning")
    return redirect(url_for("pages.records", farm=farm, _anchor="top"), 303)


@routes.post("/learning")
def steer() -> ResponseReturnValue:
    try:
        flash(actions.steer_training(request.form.get("action", ""), request.form.get("model", type=int)))
    except ByreError as error:
        return pages.learning(str(error)), 400
    return redirect(url_for("pages.learning"), 303)
