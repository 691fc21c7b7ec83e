"""One line for a payload. Whatever comes from the broker is made safe for a terminal here."""

import struct

from byre.coordinator.engine import REFUSALS
from byre.coordinator.events import ALERT_KINDS, unpack_subject
from byre_node import alerts, frames
from byre_node.frames import SCORE_FORMAT
from byre_node.kernels.trees import CERTAIN
from byre_node.windowed.training.releases import RELEASES

MAX_TEXT = 200
_NAMES = "ASK ADOPT DELTA CHUNK SCALING RECORD CLOCK REPLY BEHIND REFUSED SCORES ALERTS RECEIPT"
_NAMES += " REVIEW TREATMENTS ORDER PIECE SUMMARY"
KINDS: dict[int, str] = {getattr(frames, name): name for name in _NAMES.split()}
_OTHER_EVENTS = {
    alerts.STILL_OPEN: "an alert is still open",
    alerts.RETRACTED: "an event is taken back",
    alerts.REVIEWING: "a review begins",
    alerts.REVIEWED: "the review ends",
    alerts.SPELT: "part of her tag",
    alerts.COUNTING: "a withdrawal is running",
    alerts.TREATED_BEFORE: "an earlier treatment",
}


def printable(text: str, most: int = MAX_TEXT) -> str:
    """Control codes, and the marks that reorder text, become their escapes."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:most])
    return shown if len(text) <= most else f"{shown}…"


def describe_foreign(payload: bytes) -> str:
    start = payload[: 4 * MAX_TEXT]
    text = start.decode(errors="replace")
    if "\ufffd" in text[:-1] or "\0" in text or (len(payload) < 4 and "\ufffd" in text):
        return start[:24].hex(" ") + " …" * (len(payload) > 24)
    return printable(text) or "(empty)"


def describe_frame(frame: frames.Frame) -> str:
    words = [KINDS.get(frame.kind, f"kind {frame.kind}")]
    if frame.step:
        words.append(f"round {frame.step >> 8}.{frame.step & 255}")
    if frame.model:
        words.append(
            f"{'of' if frame.kind in (frames.RECEIPT, frames.RECORD) else 'model'} {frame.model:08x}"
        )
    try:
        words.append(_body(frame.kind, bytes(frame.body)))
    except (struct.error, IndexError):
        words.append("with a malformed body")
    return printable(" ".join(filter(None, words)))


def _body(kind: int, body: bytes) -> str:
    match kind:
        case frames.ASK:
            release, _, _, cost, _, _ = struct.unpack_from(frames.ASK_FORMAT, body)
            return f"for {RELEASES[release].name if release < len(RELEASES) else release} at cost {cost}"
        case frames.REFUSED:
            return f"as {REFUSALS.get(body[0], 'of an unknown reason')}"
        case frames.CHUNK:
            return f"from byte {struct.unpack_from('<I', body)[0]}"
        case frames.CLOCK:
            return f"{struct.unpack('<q', body)[0] // 1000} s since 1970"
        case frames.SCORES:
            return _first_score(body)
        case frames.ALERTS:
            events = struct.iter_unpack(frames.EVENT_FORMAT, body[: 8 * frames.EVENT_BYTES])
            return "; ".join(
                f"{unpack_subject(subject) or 'barn'}: {_event(code, index)}"
                for _, subject, code, index, _ in events
            )
        case frames.RECORD:
            _, subject, _, index, level = struct.unpack(frames.EVENT_FORMAT, body)
            return f"{unpack_subject(subject) or 'barn'}: channel #{index} = {level}"
    return ""


def _event(code: int, index: int) -> str:
    if code in _OTHER_EVENTS:
        return _OTHER_EVENTS[code]
    return f"{ALERT_KINDS.get(code & ~1, code)} " + ("over" if code & 1 else f"#{index}")


def _first_score(body: bytes) -> str:
    """The rest can't be found without the task, which says how long a score is."""
    _, best, level, length = struct.unpack_from(SCORE_FORMAT, body, 8)
    name = body[8 + struct.calcsize(SCORE_FORMAT) :][:length].decode(errors="replace")
    return f"first {name}: class {best}, {level / CERTAIN:.0%}"
