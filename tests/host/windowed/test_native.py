"""Machine code from LLVM must do what Python does, in its errors and its references too."""

import gc
import sys
import weakref
from array import array
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from byre.windowed.quick import native, syntax
from byre.windowed.quick.flattening import Flattened


class Sample:
    def __init__(self):
        self.table, self.seen, self.last = array("H", [5, 6, 7]), {}, None

    def work(self, left, right) -> int:
        self.last = left // right
        return (left % right << 3) - (-left >> 2) + (~right ^ left & 255 | 2) * (left < right or right == 7)

    def fetch(self, words, at) -> int:
        return self.table[at] + self.note(words)

    def note(self, words):
        self.seen[len(words)] = self.last = words
        return words[0]


def compiled(sample, name):
    method = getattr(sample, name)
    return native.compiled(
        Flattened(method, SimpleNamespace(), {method.__func__: syntax.source_of(method.__func__)}, {}, "flat")
    )


@pytest.fixture(scope="module")
def work():
    return compiled(sample := Sample(), "work"), sample


@given(st.integers(-(2**40), 2**40), st.integers(-(2**20), 2**20).filter(bool))
def test_arithmetic_is_pythons(work, left, right):
    quick, sample = work
    assert (quick(left, right), sample.last) == (Sample().work(left, right), left // right)


def test_errors_are_raised_and_the_function_still_works(work):
    fetch = compiled(Sample(), "fetch")
    for error, call, arguments in [
        (ZeroDivisionError, work[0], (1, 0)),
        (TypeError, work[0], ("one", 1)),
        (IndexError, fetch, (array("H", [1]), 3)),
        (IndexError, fetch, (array("H", [1]), -1)),
        (IndexError, fetch, (array("H"), 0)),  # in the method that it calls
    ]:
        with pytest.raises(error):
            call(*arguments)
    assert fetch(array("H", [1]), 2) == 8


def test_it_holds_nothing_that_it_has_done_with():
    sample, words = Sample(), array("H", [1])
    fetch, gone = compiled(sample, "fetch"), weakref.ref(sample)
    fetch(words, 0)
    before = sys.getrefcount(words), sys.getrefcount(sample), sys.getrefcount(sample.table)
    for _ in range(100):
        fetch(words, 0)
    assert (sys.getrefcount(words), sys.getrefcount(sample), sys.getrefcount(sample.table)) == before
    sample.fetch = fetch  # as a gateway's pipeline has it
    del sample, fetch
    gc.collect()
    assert gone() is None
