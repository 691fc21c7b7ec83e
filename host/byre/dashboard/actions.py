"""The changes that forms and the API make, on behalf of the account that is signed in."""

import secrets

from flask import abort

from byre.coordinator import alerts, records
from byre.coordinator.service import Coordinator
from byre.dashboard import access
from byre.errors import ByreError
from byre.store import alert_rows, chain


def answer_alert(farm: str, alert_id: int, close: bool, note: str) -> None:
    alert = alert_rows.find(access.view().db, alert_id) if alert_id <= access.MAX_ID else None
    if not alert or alert["farm"] != farm:
        abort(404, "There is no such alert.")
    answer, by = alerts.close if close else alerts.acknowledge, access.account().name
    access.hub().act(lambda coordinator: answer(coordinator.store, alert_id, by, note.strip()))


def enter_records(given: list[records.Record]) -> list[int | None]:
    """All or none. Returns each one's id, or None if it was held already."""
    return access.hub().act(
        lambda coordinator: [
            records.enter(coordinator.compiled, coordinator.store, record) for record in given
        ]
    )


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
    match action:
        case "pause" | "resume":
            coordinator.pause(action == "pause")
            return f"Training is {action}d."
        case "pin":
            coordinator.pin(model)
            return f"Model {model} is pinned."
        case "unpin":
            coordinator.pin(None)
            return "The model is unpinned."
        case "roll-back":
            coordinator.roll_back(model)
            return f"Model {model} is the current model again."
        case "train":
            if coordinator.paused or coordinator.engine.phase:
                raise ByreError("Training is paused, pinned or under way; resume it, or wait for it.")
            if not (nodes := coordinator.ready_nodes()):
                raise ByreError("No node is online to train; try again when one is.")
            coordinator.train(secrets.randbits(32), nodes=nodes)
            return "Training has begun."
    raise ByreError(f"{action!r} is not an action; use pause, resume, pin, unpin, roll-back or train.")
