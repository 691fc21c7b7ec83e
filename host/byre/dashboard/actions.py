"""The changes that forms and the API make, on behalf of the account that is signed in."""

import secrets
from dataclasses import dataclass
from datetime import datetime

from flask import abort

from byre.coordinator import alerts, records, withdrawals
from byre.coordinator.events import FINDING
from byre.coordinator.hub import View
from byre.coordinator.service import Coordinator
from byre.dashboard import access
from byre.dashboard.formats import counted
from byre.errors import ByreError
from byre.status import findings, herd
from byre.store import alert_rows, animal_rows, chain, record_rows, tag_rows
from byre.store.store import setting
from byre.task import words


def answer_alert(farm: str, alert_id: int, close: bool, note: str) -> None:
    alert = alert_rows.find(access.view().db, alert_id) if alert_id <= access.MAX_ID else None
    if not alert or alert["farm"] != farm:
        abort(404, "There is no such alert.")
    answer, by = alerts.close if close else alerts.acknowledge, access.account().name
    access.hub().act(lambda coordinator: answer(coordinator.store, alert_id, by, note.strip()))


def answer_listing(farm: str, animal: str, word: str, note: str) -> None:
    view, by = access.view(), access.account().name
    name, known = herd.name_of(view, farm, animal), view.compiled.findings
    if word and word not in known:
        raise ByreError(f"{word!r} is not a finding; use one of: {', '.join(known)}.")
    if not (name and herd.past_alerts(view, farm, name, 1)):
        raise ByreError(f"{animal!r} has not been listed. Add a record for her instead.")
    access.hub().act(lambda coordinator: enter_finding(coordinator, farm, name, word, note.strip(), by))


def enter_finding(coordinator: Coordinator, farm: str, animal: str, word: str, note: str, by: str) -> None:
    """Acknowledge her urgent alerts. With a `word`, record that finding in place of any earlier one."""
    compiled, store = coordinator.compiled, coordinator.store
    view = View(store.db, compiled, store.clock(), "")
    hers = [alert for alert in herd.current_alerts(view, farm) if alert.animal == animal and alert.urgent]
    earlier = findings.answer_to(view, farm, hers) if hers else None
    text = "; ".join(filter(None, (word, note)))
    if word and not (earlier and earlier.word == text):  # which a second tap would repeat
        label = compiled.findings[word]
        channel, value = (FINDING, 1) if label is None else (compiled.outcome_name, label)
        corrects = earlier.record if earlier else None
        records.enter(
            compiled, store, records.Record(farm, animal, view.now_ms, channel, value, by, text, corrects)
        )
    for alert in hers:
        alerts.acknowledge(store, alert.id, by, text)


@dataclass
class Entered:
    ids: list[int | None]  # of each record, or None if it was passed over
    warnings: list[str]


def enter_records(
    farm: str, given: list[records.Record], from_file: bool = False, may_be_retry: bool = False
) -> Entered:
    """All or none. A file or a retry can't undo a correction, though a person at the form can."""

    def enter(coordinator: Coordinator) -> tuple[list[int | None], int]:
        compiled, store = coordinator.compiled, coordinator.store
        ids = [records.enter(compiled, store, record, from_file, may_be_retry) for record in given]
        passed_over = (record for record, added in zip(given, ids, strict=True) if not added)
        return ids, sum(records.was_corrected(store, record) for record in passed_over)

    ids, corrected = access.hub().act(enter)
    with access.fresh_view() as view:
        warnings = _about_tags(view, farm, given) + _about_dates(view, farm, ids)
    if corrected:
        warnings.append(
            f"{counted(corrected, 'record')} that you sent had been corrected here, and the correction "
            "stands. To undo that, use the form."
        )
    return Entered(ids, warnings)


def _about_tags(view: View, farm: str, given: list[records.Record]) -> list[str]:
    """A new heifer has no scores yet either, so an unknown tag is not refused."""
    known = {herd.name_of(view, farm, spelling) for spelling in tag_rows.from_nodes(view.db, farm)}
    named = {
        herd.name_of(view, farm, tag) for tag in {each.subject for each in given if each.value is not None}
    }
    if not (strangers := sorted(named - known - {""})):
        return []
    warnings = sorted(set(words.lookalikes(known | named)) - set(words.lookalikes(known)))
    if any(row["node"] for row in animal_rows.of_farm(view.db, farm)):
        tags = ", ".join(strangers[:10]) + ", and more" * (len(strangers) > 10)
        warnings.insert(0, f"Never scored on this farm: {tags}. If a tag is mistyped, correct its record.")
    return warnings


def _about_dates(view: View, farm: str, ids: list[int | None]) -> list[str]:
    """A treatment with a mistyped year withholds nothing, so one that is already over is pointed out."""
    channels = withdrawals.channels(view.compiled)
    rows = filter(None, (record_rows.find(view.db, farm, record_id) for record_id in filter(None, ids)))
    over = [
        row
        for row in rows
        if row["channel"] in channels and row["value"]
        if withdrawals.end_ms(channels[row["channel"]], row) <= view.now_ms
    ]
    if not over:
        return []
    given = datetime.fromtimestamp(over[-1]["time_ms"] / 1000, view.zone)
    more = f", and so is that of {counted(len(over) - 1, 'other treatment')}" * (len(over) > 1)
    return [
        f"The withdrawal for {over[-1]['subject']}'s treatment of {given.day} {given:%b %Y} "
        f"is over already{more}. If the date or its year is wrong, correct the record."
    ]


def steer_training(action: str, model: int | None) -> str:
    """Returns what was done, which every farm's audit log is told too."""
    access.require_operator()
    by = access.account().name
    if action in ("pin", "roll-back") and not 0 < (model or 0) < access.MAX_ID:
        raise ByreError(f"To {action.replace('-', ' ')}, give a model's number.")

    def steer(coordinator: Coordinator) -> str:
        done, store = _steer(coordinator, action, model or 0), coordinator.store
        for farm in {node["farm"] for node in store.nodes().values()}:
            chain.append(store, farm, "training", store.clock(), text=done, by=by)
        return done

    return access.hub().act(steer)


def _steer(coordinator: Coordinator, action: str, model: int) -> str:
    db = coordinator.store.db
    was_pinned, was_training = setting(db, "pinned"), coordinator.is_training
    match action:
        case "pause" | "resume":
            coordinator.pause(action == "pause")
            if was_pinned and action == "resume":
                return f"The pause is lifted, but nothing trains while model {was_pinned} is pinned."
            return f"Training is {action}d."
        case "pin":
            coordinator.pin(model)
            return (
                f"Model {model} is pinned."
                + " The unfinished training waits until it is unpinned." * was_training
            )
        case "unpin":
            coordinator.pin(None)
            then = (
                " Training is still paused."
                if coordinator.paused
                else " The unfinished training goes on." * was_training
            )
            return f"Model {was_pinned} is unpinned.{then}" if was_pinned else "No model was pinned."
        case "roll-back":
            coordinator.roll_back(model)
            done = f"Model {model} is the current model again"
            done += (
                f", and is pinned in place of model {was_pinned}." if was_pinned not in (None, model) else "."
            )
            return (
                done
                + " The unfinished training is given up; the privacy that it spent stays spent."
                * was_training
            )
        case "train":
            if coordinator.paused or coordinator.engine.phase:
                raise ByreError("Training is paused, pinned or under way; resume it, or wait for it.")
            if not (nodes := coordinator.ready_nodes()):
                raise ByreError("No node is online to train; try again when one is.")
            coordinator.train(secrets.randbits(32), nodes=nodes)
            return "Training has begun."
    raise ByreError(f"{action!r} is not an action; use pause, resume, pin, unpin, roll-back or train.")
