"""What each reading does to its subject's state: the rings, the limits and the sensor checks.

A subject's state is an `H` array: a header, then a section for each channel. `rules` has a row for each
channel, which the host compiles from the task.
"""

from byre_node.compat import const, micropython, ptr16

TOP = const(32767)  # a reading is 0 to TOP across its channel's plausible range
BAD = const(65534)  # the sensor failed, or the value is implausible
MISSING = const(65535)

# The header. Words 0-3 hold the time of the newest slot, and 4-7 of the last slot used for training.
HEAD = const(8)  # where the newest slot is in each ring
FILLED = const(9)  # slots since the last gap
POSITION = const(10)  # slots in the open training unit
UNITS = const(11)  # units closed, modulo 65536
DAY = const(12)  # slots into the baseline's period
RISK = const(13)  # consecutive windows at risk
CALM = const(14)  # windows until her alert of risk ends
BREACH = const(15)  # whether a sensor has read past a fixed limit within the horizon
HORIZON = const(16)  # slots until the waiting unit has its label
HEADER = const(17)

# A channel's section. A slow channel's ends before SUM.
LAST = const(0)
AGE = const(1)  # 0: never read; 1: read in the newest slot
HOLDS = const(2)  # good readings until the breach (low byte) and the fault (high byte) are over
_RUN = const(3)  # equal readings in a row, or the fraction that a drifting value carries
BASE = const(4)
PERIODS = const(5)  # how many estimates the baseline has taken in
SUM = const(6)  # of this period's clipped distances from the baseline, in 64ths of the clip, plus 32768
COUNT = const(7)
RING = const(8)
TYPED = const(128)  # in a slow channel's HOLDS: its value came from the site, which checks its limits

# A row of `rules`.
RULE = const(11)
AT = const(0)  # where the section starts
_FAST = const(1)
LOW = const(2)
HIGH = const(3)
_PERCENT = const(4)  # the limit relative to the baseline, or 0
_HOLD = const(5)
_STUCK = const(6)  # equal readings that make a fault, or 0 for the rule below
SILENT_AFTER = const(7)  # slots without a reading that make a fault, or 0
RISE = const(8)  # what the value gains in a slot, in 4096ths
FALL = const(9)
TOLERANCE = const(10)  # the baseline's clip, or 0 for no baseline

# With no _STUCK, a sensor is stuck once it has been lively and stays the same for _FROZEN minutes, unless
# it is at an end of its range. Then _RUN has the minutes in its low 12 bits, and above them the changes in a
# row that each came within _STILL minutes. A sensor with limits starts as lively.
_LIVELY = const(0x5000)
_STILL = const(195)  # after this long and eight readings, its values are no longer learned from or scored
_FROZEN = const(1560)
_LONGEST = const(223)  # what a slot counts for at most, so that eight readings are always needed
_REPEAT = const(60)  # and what a further reading counts for, in a slot of hours

# What `check` reports. Each is followed by its own end: BREACHED + 1 is "within limits again".
BREACHED = const(0)
FAULTY = const(2)
STUCK = const(4)
SILENT = const(6)
STILL_BREACHED = const(5)  # it ends nothing: this reading follows a value from the site, and is a breach too


@micropython.viper
def advance(state: ptr16, rules: ptr16, count: int, size: int, steps: int) -> None:
    """Move `steps` slots on: count the slot being left towards the baseline, age and drift the values."""
    head = state[HEAD]
    row = 0
    while row < count * RULE:
        at = rules[row]
        if state[at + AGE]:
            age = state[at + AGE] + steps
            state[at + AGE] = age if age < 65535 else 65535
        if rules[row + _FAST]:
            value = state[at + RING + head]
            clip = rules[row + TOLERANCE]
            if clip and value <= TOP and state[FILLED]:
                centre = state[at + BASE]
                if state[at + PERIODS] == 0:
                    centre = clip = 16384
                value = ((value - centre) * 128 + clip) // (clip * 2)
                value = 64 if value > 64 else -64 if value < -64 else value
                state[at + SUM] = (state[at + SUM] if state[at + COUNT] else 32768) + value
                state[at + COUNT] = state[at + COUNT] + 1
            step = 1
            while step <= steps and step <= size:
                state[at + RING + (head + step) % size] = MISSING
                step += 1
        elif rules[row + RISE] != rules[row + FALL]:
            carry = state[at + _RUN] + (rules[row + RISE] - rules[row + FALL]) * steps
            value = state[at + LAST] + (carry >> 12)
            state[at + _RUN] = carry & 4095
            state[at + LAST] = 0 if value < 0 else TOP if value > TOP else value
        row += RULE
    state[HEAD] = (head + steps) % size


@micropython.viper
def store(state: ptr16, rules: ptr16, count: int, values: ptr16, first: int, slot: int) -> None:
    """Put the good ones of values[first:first + count] in the rings at `slot`."""
    i = 0
    while i < count:
        if rules[i * RULE + _FAST] and values[first + i] <= TOP:
            state[rules[i * RULE] + RING + slot] = values[first + i]
        i += 1


@micropython.viper
def check(
    state: ptr16, rules: ptr16, count: int, values: ptr16, first: int, back: int, events: ptr16, minutes: int
) -> int:
    """Apply the limits and sensor checks. Write `channel << 3 | event` for each change; return how many.

    The reading is `back` slots before the newest. A channel's value replaces only an older one. A sensor's
    second value in a slot, or a late one within the window, can start an alert but not end one. Each
    treatment is BREACHED, however late, and has no end: the site works that out. A slot lasts `minutes`.
    """
    found = 0
    i = 0
    while i < count:
        row = i * RULE
        at = rules[row]
        value = values[first + i]
        age = state[at + AGE]
        if value == MISSING and (
            age == 0 or rules[row + SILENT_AFTER] + rules[row + RISE] + rules[row + FALL] == 0
        ):
            i += 1
            continue
        fast = rules[row + _FAST]
        holds = state[at + HOLDS]
        fault = 0
        breach = 0
        judged = 0
        new = 0
        if value <= TOP:
            if age == 0 or age > back:
                judged = 1
                new = 0 if age == back + 1 else 1
                state[at + AGE] = back + 1 if back < 65535 else back
            if fast:
                run = state[at + _RUN]
                if rules[row + _STUCK]:
                    if new:
                        state[at + _RUN] = 0 if value != state[at + LAST] else run + 1 if run < 65533 else run
                elif judged and rules[row + SILENT_AFTER]:  # the label's channel has no such rule
                    step = _REPEAT if minutes >= 360 else 0
                    if new:
                        step = _LONGEST if minutes > _LONGEST else minutes
                    if age == 0:
                        if minutes <= 60 and rules[row + HIGH] - rules[row + LOW] < TOP:
                            run = _LIVELY
                    elif value != state[at + LAST]:
                        run = (
                            0
                            if run & 4095 >= _STILL
                            else ((run >> 12) + 1) << 12
                            if run < _LIVELY
                            else _LIVELY
                        )
                    elif run & 4095 < _FROZEN:
                        run += step
                    state[at + _RUN] = run
                    run -= _LIVELY
                    if run >= _STILL and run >= 7 * step and run < 4096 and value and value < TOP:
                        if back == 0:
                            state[at + RING + state[HEAD]] = MISSING
                        if run >= _FROZEN:
                            fault = STUCK
                if judged:
                    state[at + LAST] = value
                elif back < state[FILLED]:
                    judged = 1
            else:
                # Only a withdrawal has both a fall and an upper limit.
                run = rules[row + FALL] if rules[row + HIGH] < TOP else 0
                if run and value > rules[row + HIGH]:
                    events[found] = i << 3
                    found += 1
                value += (rules[row + RISE] - rules[row + FALL]) * back >> 12
                value = 0 if value < 0 else TOP if value > TOP else value
                if run:
                    if value > state[at + LAST]:  # a shorter countdown never ends a longer one
                        state[at + LAST] = value
                    value = rules[row + HIGH]
                elif judged:
                    state[at + LAST] = value
        elif value == BAD:
            if age == 0 or age > back:
                fault = FAULTY
        elif back == 0 and age:
            if rules[row + RISE] != rules[row + FALL]:
                if holds & TYPED == 0 and (rules[row + FALL] == 0 or rules[row + HIGH] == TOP):
                    value = state[at + LAST]
                    judged = 1
            elif rules[row + SILENT_AFTER] and age > rules[row + SILENT_AFTER]:
                fault = SILENT
        if judged:
            if value < rules[row + LOW] or value > rules[row + HIGH]:
                breach = 1
                state[BREACH] = state[BREACH] | fast
            percent = rules[row + _PERCENT]
            if percent:
                base = state[at + BASE]
                periods = state[at + PERIODS]
                distance = value - base if value > base else base - value
                if periods >= 3 and distance * 100 > base * percent:
                    breach = 1
                if fast == 0:  # a record's baseline is a running mean, which a breach moves less
                    periods += 1 if periods < 8 else 0
                    state[at + BASE] = base + (value - base) // (32 if breach else periods)
                    state[at + PERIODS] = periods
            if rules[row + _STUCK] and state[at + _RUN] + 1 >= rules[row + _STUCK]:
                fault = STUCK
                breach = 0
            # The last value came from the site, which must hear whether this one is a breach too.
            if fast == 0 and holds & TYPED:
                holds -= TYPED
                state[at + HOLDS] = holds
                if breach == holds & 1 and rules[row + FALL] == 0:
                    events[found] = i << 3 | (STILL_BREACHED if breach else BREACHED + 1)
                    found += 1
        if breach or fault or (holds and judged and (new or fast == 0)):
            shift = 0
            while shift <= 8:  # the breach, then the fault
                held = holds >> shift & 255
                left = held
                event = -1
                if fault if shift else breach:
                    left = rules[row + _HOLD]
                    if held == 0:
                        event = fault if shift else BREACHED
                elif held and judged:
                    left = held - 1
                    if left == 0:
                        event = (shift >> 2) + 1
                holds += (left - held) << shift
                if event >= 0:
                    events[found] = i << 3 | event
                    found += 1
                shift += 8
            state[at + HOLDS] = holds
        i += 1
    return found
