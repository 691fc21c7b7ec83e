import copy
import random
import runpy
from array import array
from pathlib import Path

import pytest

from byre.errors import ByreError
from byre_emulation.boards import xtensa
from byre_emulation.boards.xtensa import Call, Result, run_calls
from support import require

pytestmark = pytest.mark.board
KERNELS = Path(__file__).with_name("sample_kernels.py")


@pytest.fixture(autouse=True)
def tools():
    require(xtensa.missing_tools())


def test_kernels_give_their_cpython_results(tmp_path):
    rng = random.Random(1)
    calls = [
        Call("divide", [a, b, array("I", [0])])
        for a in (0, 1, -1, 6, -6, 7, -7, 123456789, -123456789)
        for b in (1, -1, 3, -3, 1000, -1000)
    ]
    for count in (0, 1, 7, 5000):
        small = bytearray(rng.randbytes(count))
        medium = array("H", rng.randbytes(2 * count))
        large = array("I", bytes(4 * count))
        calls.append(Call("mix", [small, medium, large, count, -321, 5, -200000, 150000, 17, 5]))
        calls.append(Call("sample_kernels.running_sum", [medium, array("H", medium), count]))
        calls.append(Call("running_sum", [medium, medium, count]))
    functions = runpy.run_path(str(KERNELS))
    expected = []
    for call in copy.deepcopy(calls):
        arguments = copy.deepcopy(call.arguments)
        value = functions[call.function.split(".")[-1]](*arguments)
        expected.append(Result(value, [item for item in arguments if not isinstance(item, int)]))

    # Only a 32-bit core gives this one.
    other = tmp_path / "other.py"
    other.write_text("@micropython.viper\ndef square(x: int) -> int:\n    return x * x\n")
    calls.append(Call("square", [0x1C000]))
    expected.append(Result(0x1C000**2 % 2**32, []))

    assert run_calls([KERNELS, other], calls) == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (Call("poke", [bytearray(3), 3]), r"poke \(call 1\) wrote outside the buffer"),
        (Call("poke", [bytearray(3), 1 << 28]), "outside the board's memory"),
        (Call("divide", [1, 0, array("I", [0])]), "divided by zero"),
        (Call("calls_out", [1]), "not a leaf kernel"),
        (Call("poke", [bytearray(3)]), "takes 2 arguments"),
        (Call("plain", [1]), "0 viper functions are named plain"),
    ],
)
def test_a_faulty_call_is_named(call, message):
    with pytest.raises(ByreError, match=message):
        run_calls(KERNELS, [Call("poke", [bytearray(3), 2]), call], timeout_s=120)
