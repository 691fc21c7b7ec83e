"""The Flask application: its parts, its guards and its errors."""

import gzip
import hashlib
import re
from contextlib import closing
from datetime import timedelta
from urllib.parse import quote, unquote, urlsplit

from flask import Flask, Response, current_app, g, jsonify, redirect, render_template, request
from flask.typing import ResponseReturnValue
from flask_wtf.csrf import CSRFError, CSRFProtect
from werkzeug.exceptions import HTTPException, MethodNotAllowed
from werkzeug.routing import BaseConverter

from byre.coordinator.hub import Busy, Hub
from byre.dashboard import access, api, charts, formats, forms, messages, pages
from byre.dashboard.accounts import Accounts
from byre.errors import ByreError
from byre.status import learning

MAX_UPLOAD_BYTES = 8 << 20
_POLICY = "default-src 'self'; frame-ancestors 'none'; form-action 'self'; base-uri 'none'"
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
_COMPRESS_FROM_BYTES = 8192


class _Name(BaseConverter):
    """Any text as one part of a path. Servers decode before routing, so a slash is encoded twice."""

    def to_python(self, value: str) -> str:
        return unquote(value)

    def to_url(self, value: str) -> str:
        return super().to_url(re.sub(r"[%/\n]|^\.", lambda found: f"%{ord(found[0]):02X}", value))


def make_website(hub: Hub, secure: bool) -> Flask:
    website = Flask(__name__)
    with closing(Accounts(hub.folder)) as accounts:
        key = accounts.cookie_key()
    website.config.update(
        SECRET_KEY=key,
        # Cookies ignore ports, so two sites on one machine need two names.
        SESSION_COOKIE_NAME=f"byre-{hashlib.sha256(key.encode()).hexdigest()[:8]}",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=secure,
        SESSION_REFRESH_EACH_REQUEST=False,
        PERMANENT_SESSION_LIFETIME=timedelta(days=30),
        MAX_CONTENT_LENGTH=MAX_UPLOAD_BYTES,
        WTF_CSRF_TIME_LIMIT=None,  # a page may stay open all day
        WTF_CSRF_SSL_STRICT=False,  # behind a proxy the host differs, and the token is the guard
    )
    website.extensions.update(hub=hub, throttle=access.Throttle())
    website.url_map.converters["name"] = _Name
    website.jinja_env.trim_blocks = website.jinja_env.lstrip_blocks = True
    website.jinja_env.filters.update(formats.filters(hub))
    website.jinja_env.globals.update(hub=hub, charts=charts, zone=access.zone)
    website.before_request(access.admit)
    CSRFProtect(website).exempt(api.routes)  # which takes a bearer token, never a cookie, for any change
    for module in (access, pages, forms, messages, api):
        website.register_blueprint(module.routes)
    website.after_request(_finish)
    website.teardown_request(lambda _: g.pop("resources").close() if "resources" in g else None)
    for kind in (HTTPException, ByreError, Busy):
        website.register_error_handler(kind, _explain)
    for name in website.jinja_env.list_templates():  # or each page's first visitor would wait for this
        website.jinja_env.get_template(name)
    if budget := hub.compiled.budget:
        learning.epsilon_curve(budget, hub.compiled.task.privacy.delta)
    return website


def _finish(response: Response) -> Response:
    response.headers.update(_HEADERS)
    if request.endpoint != "static":
        response.headers["Cache-Control"] = "no-store"
    if "revision" in g:
        response.headers["X-Revision"] = g.revision
    # Only where no text of the request's is echoed beside the form token, which compression could leak.
    if "X-Revision" in request.headers and request.accept_encodings["gzip"] and not response.is_streamed:
        data = response.get_data()
        if len(data) >= _COMPRESS_FROM_BYTES:
            response.set_data(gzip.compress(data, 3))
            response.headers["Content-Encoding"] = "gzip"
    return response


def _page_above(path: str) -> str:
    """A form's address stays in the browser after a refusal. Opening it leads to the form's page."""
    pages = current_app.url_map.bind("")
    while path := path.rpartition("/")[0]:
        if pages.test(path, "GET"):
            break
    return access.local_path(quote(path))


def _explain(error: Exception) -> ResponseReturnValue:
    is_api = request.path.startswith(("/api/", "/metrics"))
    if isinstance(error, MethodNotAllowed) and request.method == "GET" and not is_api:
        return redirect(_page_above(request.path))
    status, message = 400, str(error)
    if isinstance(error, Busy):
        status, message = 503, "The coordinator is not answering, so nothing was changed. Try again."
    elif isinstance(error, CSRFError):
        message = "This form is out of date, or came from another site. Reload its page and try again."
    elif isinstance(error, HTTPException):
        status, message = error.code or 500, error.description or ""
        if status == 413:
            message = f"That is over the limit of {MAX_UPLOAD_BYTES >> 20} MB. Send it in parts."
    if is_api:
        return jsonify(error=message), status, {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    came_from = urlsplit(request.referrer or "")
    back = came_from.netloc == request.host and access.local_path(f"{came_from.path}?{came_from.query}")
    return render_template("error.html", status=status, message=message, back=back), status
