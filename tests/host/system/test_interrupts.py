import signal

import pytest

from byre.system.interrupts import held_interrupts


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_waits_for_a_place_to_stop_and_is_never_lost(number):
    before, reached = signal.getsignal(number), []
    with pytest.raises(KeyboardInterrupt), held_interrupts() as stop_if_asked:
        stop_if_asked()
        signal.raise_signal(number)
        reached.append("the place")
        stop_if_asked()
        reached.append("past it")
    with pytest.raises(KeyboardInterrupt), held_interrupts():
        signal.raise_signal(number)
        reached.append("the end")
    assert reached == ["the place", "the end"] and signal.getsignal(number) == before


def test_a_second_interrupt_does_not_wait():
    reached = []
    with pytest.raises(KeyboardInterrupt), held_interrupts():
        for count in (1, 2):
            signal.raise_signal(signal.SIGINT)
            reached.append(count)
    assert reached == [1]
