"""Say what is open now, so that a site which was restored or away recovers it."""

from byre_node.compat import const

REVIEW = const(7)  # the kind of frame that asks for it
# Kinds of event. The first two have an alert's kind as their value.
STILL_OPEN = const(24)
RETRACTED = const(25)  # from a gateway: rows that came late show that this event never happened
REVIEWING = const(26)
REVIEWED = const(27)  # whatever has not been said to be open, since REVIEWING, is over
SPELT = const(28)  # eight bytes of a long tag, in place of the time; which eight; and the tag's length
COUNTING = const(29)  # a withdrawal that firmware of the first release began, and what is left of it
