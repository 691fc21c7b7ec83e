"""A window's label, from the outcomes that the farm has recorded."""

from byre_node.compat import const, micropython, ptr32

UNKNOWN = const(65535)


@micropython.viper
def label(outcomes: ptr32, count: int, subject: int, minute: int, now: int, spans: ptr32) -> int:
    """`outcomes` holds subject, minute and value; `spans` is before, after and recovery.

    A case covers its animal's windows from `before` it until `after`, then they are unknown while she
    recovers. A clean check covers hers in the same way. Any other window is healthy once a case would have
    been seen. No animal's outcome bears on another's label, or one diagnosis could move the whole herd's.
    """
    checked = 0
    recovering = 0
    while count:
        count -= 3
        if outcomes[count] == subject:
            since = minute - outcomes[count + 1]
            if 0 - since <= spans[0]:
                if since <= spans[1]:
                    if outcomes[count + 2]:
                        return outcomes[count + 2]
                    checked = 1
                elif since <= spans[1] + spans[2] and outcomes[count + 2]:
                    recovering = 1
    if checked or (recovering == 0 and minute + spans[0] <= now):
        return 0
    return UNKNOWN
