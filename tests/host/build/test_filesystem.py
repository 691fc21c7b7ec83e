import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from byre.build.filesystem import add_files, build_image, read_image
from byre.errors import ByreError

SIZE = 64 * 4096
NAMES = st.from_regex(r"([a-cé]/){0,2}[a-z ]{1,8}\.bin", fullmatch=True)
FILES = st.dictionaries(
    NAMES, st.builds(bytes.__mul__, st.binary(max_size=40), st.integers(0, 200)), max_size=5
)


@settings(max_examples=40)
@given(FILES, FILES)
def test_files_come_back_and_later_ones_win(first, second):
    assert read_image(add_files(build_image(first, SIZE), second)) == first | second


def test_the_superblock_is_the_one_an_esp32_expects():
    image = build_image({}, SIZE)
    assert len(image) == SIZE
    assert image[8:16] == b"littlefs"
    assert struct.unpack_from("<3I", image, 20) == (0x20001, 4096, 64)
    assert set(image[2 * 4096 :]) == {0xFF}


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: build_image({"big": bytes(SIZE)}, SIZE), "no room for big"),
        (lambda: build_image({"a": b"", "a/b": b""}, SIZE), "'a/b' can't be a file"),
        (lambda: build_image({"a" * 300: b""}, SIZE), "can't be a file"),
        (lambda: build_image({}, SIZE + 1), "whole blocks"),
        (lambda: read_image(bytes(SIZE)), "not a sound littlefs"),
        (lambda: read_image(build_image({}, SIZE)[: SIZE // 2]), "not a sound littlefs"),
        (lambda: read_image(b""), "not a sound littlefs"),
    ],
)
def test_bad_input_is_named(action, message):
    with pytest.raises(ByreError, match=message):
        action()
