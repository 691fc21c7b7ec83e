"""The page on which a farmer chooses when her messages come, and by which channels. It shows no URL."""

from contextlib import closing
from typing import Any

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from byre.dashboard.access import account, hub, view
from byre.errors import ByreError
from byre.integrations import timing
from byre.integrations.channel_book import ChannelBook
from byre.status import fleet, morning
from byre.store import chain, notice_rows
from byre.task import words

routes = Blueprint("messages", __name__)


@routes.app_template_global()
def failing_channels() -> list[str]:
    """A farm sees its own, an operator all, and an inspector none."""
    if not account().acts:
        return []
    farm = account().farm if account().role == "farm" else None
    with closing(ChannelBook(hub().folder)) as book:
        failing = [each for each in book.all(farm) if each.failing_ms]
    zone = morning.in_own_zone(view(), farm).zone if failing and farm else hub().zone
    return [each.trouble(zone, hub().now_ms()) for each in failing]


@routes.get("/farms/<name:farm>/messages")
def page(farm: str) -> ResponseReturnValue:
    own, chosen = view(), notice_rows.timing(view().db, farm)
    form: dict[str, Any] = {"zone": chosen.zone, "cap": chosen.cap}
    for name in ("list_minute", "quiet_from", "quiet_until"):
        form[name] = timing.clock_text(getattr(chosen, name))
    with closing(ChannelBook(hub().folder)) as book:
        channels = book.all(farm) if account().acts else []  # they name people
    return render_template(
        "messages.html",
        farm=fleet.one(own, farm),
        channels=channels,
        form=form,
        timing=timing,
        when=lambda time_ms: words.when(time_ms, own.zone, own.now_ms),
    )


@routes.post("/farms/<name:farm>/messages")
def set_timing(farm: str) -> ResponseReturnValue:
    before = notice_rows.timing(view().db, farm)
    try:
        chosen = timing.changed(before, request.form)
    except ByreError as error:
        flash(f"Nothing was changed. {error}", "warning")
    else:
        with closing(ChannelBook(hub().folder)) as book:
            timing.begin_afresh(book, farm, hub().now_ms())
        hub().act(lambda coordinator: notice_rows.set_timing(coordinator.store.db, farm, chosen))
        flash(f"Your list will come at {timing.clock_text(chosen.list_minute)}.")
    return redirect(url_for("messages.page", farm=farm), 303)


@routes.post("/farms/<name:farm>/messages/<channel_id>")
def switch(farm: str, channel_id: str) -> ResponseReturnValue:
    is_on = "on" in request.form
    with closing(ChannelBook(hub().folder)) as book:
        if not (channel := book.find(channel_id)) or channel.farm != farm:
            abort(404, "There is no such channel.")
        book.switch(channel, is_on, chain.last_id(view().db), hub().now_ms())
    flash(f"{channel.label} is switched {'on' if is_on else 'off'}.")
    return redirect(url_for("messages.page", farm=farm), 303)
