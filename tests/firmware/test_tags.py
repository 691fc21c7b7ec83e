import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from byre_emulation.boards.script import run_on
from byre_emulation.boards.unix import UnixBoard
from byre_node import tags

ANIMALS = [
    ["Daisy", "DAISY", " daisy "],
    ["Bláthnaid", "BLÁTHNAID"],
    ["Жжля", "ЖЖЛЯ"],
    [
        "982 000001234567",
        "982000001234567",
        "LA 982 000001234567",
        "A 00000 0 982 000001234567",
        "982_000001234567",
    ],
    ["IE 372 1234 5678 9012 34", "ie37212345678901234"],
    ["IE 372 1234 5678 9012 35"],
    ["DE 09 123 45678", "DE0912345678"],
    ["214", "2 14"],
    ["0214"],
    ["Pen 1 12", "pen1 12"],
    ["Pen 11 2"],
]


def test_spellings_of_one_tag_have_one_identity_and_no_other_has_it():
    identities = [{tags.identity(spelling) for spelling in spellings} for spellings in ANIMALS]
    assert [len(each) for each in identities] == [1] * len(ANIMALS)
    assert len(set.union(*identities)) == len(ANIMALS)


@given(st.text("aZ ÉЖ0189~._-\0", max_size=40) | st.text(st.characters(codec="utf-8"), max_size=20))
def test_a_packed_name_fits_and_keeps_its_identity(tag):
    name = tags.pack(tag)
    assert len(name) == tags.NAME_BYTES
    assert tags.identity(name.rstrip(b"\0").decode()) == tags.identity(tag)


@pytest.mark.parametrize("function", ["identity", "pack"])
def test_micropython_agrees(tmp_path, function):
    spellings = [spelling for each in ANIMALS for spelling in each]
    source = f"from byre_node import tags\nprint([tags.{function}(each) for each in {spellings!r}])"
    printed = run_on(UnixBoard(tmp_path), source)
    assert ast.literal_eval(printed) == [getattr(tags, function)(each) for each in spellings]
