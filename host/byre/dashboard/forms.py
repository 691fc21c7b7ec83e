"""Where the pages' forms are sent."""

import tempfile
from dataclasses import replace
from pathlib import Path

from flask import Blueprint, flash, redirect, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.utils import secure_filename

from byre.coordinator.events import pack_subject, unpack_subject
from byre.coordinator.records import Record
from byre.dashboard import access, actions, entry, pages
from byre.dashboard.formats import counted
from byre.errors import ByreError
from byre.store import animal_rows
from byre.tables import Format
from byre.task import words

routes = Blueprint("forms", __name__)


@routes.post("/farms/<name:farm>/alerts/<int:alert>")
def answer_alert(farm: str, alert: int) -> ResponseReturnValue:
    close = "close" in request.form
    actions.answer_alert(farm, alert, close, request.form.get("note", ""))
    flash(f"The alert is {'closed' if close else 'acknowledged'}.")
    return redirect(access.local_path(request.form.get("next")), 303)


@routes.post("/farms/<name:farm>/records")
def record(farm: str) -> ResponseReturnValue:
    hub, form = access.hub(), request.form
    channel, _, fixed = form.get("what", "").partition("=")
    animal, note = form.get("animal", "").strip(), form.get("note", "").strip()
    corrects = form.get("corrects", type=pages.identifier)
    try:
        given = Record(farm, animal, hub.now_ms(), channel, None, access.account().name, note, corrects)
        old = pages.find_record(farm, corrects)
        if old and "withdraw" in form:
            given = replace(given, subject=old["subject"], time_ms=old["time_ms"], channel=old["channel"])
        else:
            entry.check_kind(hub.compiled, channel)
            value, note = entry.parse_value(hub.compiled, channel, fixed or form.get("value", ""), note)
            time_ms = entry.parse_time(form.get("time", ""), hub.zone, hub.now_ms())
            given = replace(given, time_ms=time_ms, value=value, note=note)
        [added] = actions.enter_records([given])
    except ByreError as error:
        return pages.records_page(farm, form.to_dict(), problem=str(error)), 400
    flash("Recorded. It is held until the farm's node has it." if added else "That is recorded already.")
    _warn_of_strangers(farm, [given])
    return redirect(url_for("pages.records", farm=farm), 303)


@routes.post("/farms/<name:farm>/records/file")
def upload(farm: str) -> ResponseReturnValue:
    hub, file = access.hub(), request.files.get("file")
    if not entry.recordable(hub.compiled):
        raise ByreError("This site's task takes no records.")
    table = hub.compiled.table
    day_first = {"day": True, "month": False}.get(request.form.get("order", ""), table.day_first)
    layout = Format(day_first, request.form.get("decimal") or table.decimal, table.timezone or hub.zone.key)
    with tempfile.TemporaryDirectory(prefix="byre-upload-") as scratch:
        try:
            if not file:
                raise ByreError("No file came; choose one.")
            path = Path(scratch, secure_filename(file.filename or "")[-100:] or "file")
            file.save(path)
            blank = Record(farm, "", hub.now_ms(), "", None, access.account().name)
            given = entry.read_file(hub.compiled, path, blank, layout)
            ids = actions.enter_records(given)
        except ByreError as error:
            # The reader's advice is for the command line.
            problem, *option = str(error).replace(f"{scratch}/", "").split("--set")
            problem += "the options under the file." if option else ""
            return pages.records_page(farm, {}, file_problem=f"Nothing was recorded. {problem}"), 400
    kinds = ", ".join(dict.fromkeys(words.title(hub.compiled, record.channel) for record in given))
    repeats = f" {counted(ids.count(None), 'was', 'were')} recorded already." if None in ids else ""
    flash(f"{counted(len(ids) - ids.count(None), 'record')} taken from the file.{repeats} It has: {kinds}.")
    _warn_of_strangers(farm, given)
    return redirect(url_for("pages.records", farm=farm), 303)


@routes.post("/learning")
def steer() -> ResponseReturnValue:
    flash(actions.steer_training(request.form.get("action", ""), request.form.get("model", type=int)))
    return redirect(url_for("pages.learning"), 303)


def _warn_of_strangers(farm: str, given: list[Record]) -> None:
    """A new heifer has no scores yet either, so an unknown tag is not refused."""
    known = {row["subject"] for row in animal_rows.of_farm(access.view().db, farm) if row["node"]}
    strangers = sorted({unpack_subject(pack_subject(record.subject)) for record in given} - known - {""})
    if known and strangers:
        tags = ", ".join(strangers[:10]) + ", and more" * (len(strangers) > 10)
        flash(f"Never scored on this farm: {tags}. If a tag is mistyped, correct its record.", "warning")
