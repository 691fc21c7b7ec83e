"""E-mail, SMS and push services, through Apprise. It is slow to load, so it is imported only when used."""

import logging
import re
from typing import Any
from urllib.parse import parse_qs

from byre.errors import ByreError
from byre.integrations.wording import Message

TIMEOUT_S = 60.0  # for a whole message. Apprise has shorter limits for each step.
_ANSWER = "Socket Exception: "
_RECIPIENT = re.compile(r"[\w.+-]+@[\w.-]+|\+?\d{7,15}(?!\w)")

# What Apprise logs may show a URL, so it goes only into each message's result, from which a cause is taken.
logging.getLogger("apprise").propagate = False
logging.getLogger("apprise").setLevel(logging.DEBUG)


def channels_in(url: str) -> dict[str, str]:
    """A URL for each recipient, with its label. Or one who is refused would have the rest sent it again."""
    service, urls = _service(url), [url]
    targets = getattr(service, "targets", None)
    has_copies = getattr(service, "cc", None) or getattr(service, "bcc", None)
    if isinstance(targets, list) and len(targets) > 1 and not has_copies:
        urls.clear()
        for target in targets:
            service.targets = [target]
            urls.append(service.url())
    return {each: _label(_service(each)) for each in urls}


def send(url: str, message: Message) -> None:
    """Raises ByreError with the cause, which has no password in it."""
    from apprise import Apprise, NotifyFormat, OverflowMode

    service, sender = _service(url), Apprise()
    if "overflow" not in parse_qs(url.partition("?")[2]):  # or an SMS would lose the end of the list
        service.overflow_mode = OverflowMode.SPLIT
    sender.add(service)
    # A mail server's answer is logged only at the lowest level, where other services' errors show their URLs.
    level = logging.DEBUG if url.startswith("mailto") else logging.WARNING
    with sender.notify(
        message.body, message.subject, body_format=NotifyFormat.TEXT, timeout=TIMEOUT_S, log_level=level
    ) as result:
        if not result:
            raise ByreError(_cause(list(result.logs()), service.password))


def _cause(log: list[Any], password: str | None) -> str:
    answers = [entry.message.removeprefix(_ANSWER) for entry in log if entry.message.startswith(_ANSWER)]
    warnings = [entry.message for entry in log if entry.level in ("WARNING", "ERROR")]
    cause = next(iter(answers + warnings), "it did not answer in time")
    return (cause.replace(password, "****") if password else cause)[:200].rstrip(".")


def _service(url: str) -> Any:
    from apprise import Apprise, AppriseAsset
    from apprise.logger import quiet_logs

    # A redirect would turn a POST into a GET, which would pass for delivery.
    asset = AppriseAsset(app_id="Byre", app_desc="Byre", http_redirects=False, interpret_emojis=False)
    with quiet_logs():
        service = Apprise.instantiate(url, asset)
    if service is None or not service.enabled:
        raise ByreError(
            "That is not an Apprise URL that can be used here; "
            "give one such as mailtos://USER:PASSWORD@example.org?to=mary@example.org."
        )
    return service


def _label(service: Any) -> str:
    """Only an address or a phone number is shown, as any other target may be a secret."""
    targets = getattr(service, "targets", None) or []
    words = [word for each in targets for word in (each if isinstance(each, tuple) else [each])]
    shown = [word for word in words if isinstance(word, str) and _RECIPIENT.fullmatch(word)]
    return f"{service.service_name} to {', '.join(shown)}" if shown else str(service.service_name)
