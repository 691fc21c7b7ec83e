"""Signing in, and what each account may see and do. Every route needs an account unless it is listed here."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import tzinfo

from flask import (
    Blueprint,
    abort,
    current_app,
    flash,
    g,
    redirect,
    render_template,
    request,
    session,
    url_for,
)
from flask.typing import ResponseReturnValue

from byre.coordinator.hub import Hub, View
from byre.dashboard.accounts import Account, Accounts
from byre.errors import ByreError
from byre.status import morning
from byre.store import node_rows

routes = Blueprint("access", __name__)

_PUBLIC = ("static", "access.sign_in", "api.health")
_ANY_ACCOUNTS = ("access.sign_out", "access.own_account")  # changes that are not to the site
_REDRAW_MS = 10_000  # "3 min ago" goes stale with no change in the database
_LINK_PROVES_S = 86_400  # for so long, a visitor who came by a link sets a password without the old one
MAX_ID = 1 << 62


class Throttle:
    """Slows the guessing of a password. It counts by name and address, so one guesser locks nobody out."""

    _TRIES, _WAIT_S = 5, 60

    def __init__(self) -> None:
        self._failures: dict[tuple[str, str], tuple[int, float]] = {}
        self._lock = threading.Lock()

    def check(self, name: str, password: str) -> Account | None:
        key, now = (name.casefold()[:64], request.remote_addr or ""), time.monotonic()
        with self._lock:
            self._failures = {
                who: seen for who, seen in self._failures.items() if now - seen[1] < self._WAIT_S
            }
            count = self._failures.get(key, (0, 0))[0]
            if count >= self._TRIES:
                abort(429, "Too many wrong passwords. Wait a minute, and try again.")
            self._failures[key] = count + 1, now
        found: Account | None = g.accounts.check_password(name, password)
        if found:
            with self._lock:
                self._failures.pop(key, None)
        return found


def hub() -> Hub:
    return current_app.extensions["hub"]


def account() -> Account:
    return g.account


def view() -> View:
    if "view" not in g:
        g.view = g.resources.enter_context(fresh_view())
    return g.view


@contextmanager
def fresh_view() -> Iterator[View]:
    """The site as it is now. On a farm's pages it has that farm's time zone."""
    farm = (request.view_args or {}).get("farm")
    with hub().view() as seen:
        yield seen if farm is None else morning.in_own_zone(seen, farm)


def zone() -> tzinfo:
    return (g.get("view") or hub()).zone


def admit() -> ResponseReturnValue | None:
    """Before each request. A farm in a route's path is checked here, so that no route can forget to."""
    g.resources, g.account = ExitStack(), None
    if request.endpoint in ("static", "api.health"):
        return None
    g.accounts = g.resources.enter_context(closing(Accounts(hub().folder)))
    reads, is_api = request.method in ("GET", "HEAD"), request.path.startswith(("/api/", "/metrics"))
    if is_api and request.authorization and request.authorization.type == "bearer":
        g.account = g.accounts.holder(request.authorization.token or "", "api")
    elif reads or not is_api:
        g.account = g.accounts.holder(session.get("token", ""), "session")
    if request.endpoint in _PUBLIC:
        return None
    if not g.account:
        if is_api or "X-Revision" in request.headers:
            abort(
                401, "Sign in, or send the token from `byre accounts token` as Authorization: Bearer TOKEN."
            )
        return redirect(url_for("access.sign_in", next=request.full_path.rstrip("?") if reads else None))
    if not (reads or g.account.acts or request.endpoint in _ANY_ACCOUNTS):
        abort(403, "An inspector's account reads, and changes nothing.")
    # Taken before the database is read, so that a change in between is sent again rather than missed.
    g.revision = f"{hub().revision}.{hub().now_ms() // _REDRAW_MS}.{len(hub().fault)}"
    if reads and request.headers.get("X-Revision") == g.revision:
        return "", 204
    if (farm := (request.view_args or {}).get("farm")) is not None:
        known = g.account.sees(farm) and node_rows.nodes_of(view().db, farm)
        if not known:
            abort(404, "There is no such farm.")
    return None


def require_operator() -> None:
    if account().role != "operator":
        abort(403, "Only an operator may do that.")


def local_path(path: str | None) -> str:
    """Where to go next, which must be on this site."""
    ours = (
        path
        and path.startswith("/")
        and not path.startswith("//")
        and "\\" not in path
        and path.isprintable()
    )
    return path if path and ours else url_for("pages.fleet")


@routes.route("/sign-in", methods=["GET", "POST"])
def sign_in() -> ResponseReturnValue:
    if request.method == "POST":
        name, password = request.form.get("name", "").strip(), request.form.get("password", "")
        found, problem = current_app.extensions["throttle"].check(name, password), "Wrong name or password."
    elif "token" in request.args and request.method == "GET":  # a mail scanner's HEAD must not use it up
        found = g.accounts.redeem(request.args["token"])
        problem = (
            "That link has been used, or has expired. Sign in with your password, or ask for a new link."
        )
    else:
        return render_template("sign_in.html")
    if not found:
        return render_template("sign_in.html", problem=problem), 401
    _start_session(found)
    if request.method == "GET":
        session["linked_s"] = int(time.time())
    return redirect(local_path(request.args.get("next")), 303)


@routes.post("/sign-out")
def sign_out() -> ResponseReturnValue:
    g.accounts.revoke(session["token"])
    session.clear()
    return redirect(url_for("access.sign_in"), 303)


@routes.route("/account", methods=["GET", "POST"])
def own_account() -> ResponseReturnValue:
    linked = time.time() - session.get("linked_s", 0) < _LINK_PROVES_S
    if request.method != "POST":
        return render_template("account.html", linked=linked)
    name, new = account().name, request.form.get("new", "")
    try:
        if not (linked or current_app.extensions["throttle"].check(name, request.form.get("old", ""))):
            raise ByreError("That is not your present password.")
        if request.form.get("again", new) != new:
            raise ByreError("The two new passwords differ. Type them again.")
        g.accounts.set_password(name, new)
    except ByreError as error:
        return render_template("account.html", linked=linked, problem=str(error)), 400
    _start_session(account())
    flash("Your password is changed. Your other devices are signed out, and your API token has ended.")
    return redirect(url_for("access.own_account"), 303)


def _start_session(holder: Account) -> None:
    g.accounts.revoke(session.get("token", ""))
    session.clear()
    session.permanent, session["token"] = True, g.accounts.issue(holder.name, "session")
