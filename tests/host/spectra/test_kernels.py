"""The kernels against NumPy, and the primitives against their published vectors."""

import json
from array import array
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from byre_emulation.boards import board_class, xtensa
from byre_emulation.boards.qemu import QemuBoard
from byre_emulation.boards.script import run_on
from byre_node.spectra import kernels
from byre_node.spectra.sums import whole_root
from support import require
from support.spectra_rig import boot, raw, small

LEVELS = st.sampled_from([0, kernels.TOP_LEVEL]) | st.integers(0, kernels.TOP_LEVEL)
ALICE = "77076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a"
BOB_PUBLIC = "de9edb7d7b7dc1b4d35b61c2ece435373f8343c85b78674dadfc7e146f882b4f"
VECTORS = {
    # RFC 7748, sections 6.1 and 5.2
    f"x25519(h('{ALICE}'))": "8520f0098930a754748b7ddcb43ef75a0dbf3a0d26381af4eba4a98eaa9b4e6a",
    f"x25519(h('{ALICE}'), h('{BOB_PUBLIC}'))": (
        "4a5d9d5ba4ce2de1728e3bf480350f25e07e21c947d19e3376f09b3c1e161742"
    ),
    "x25519(b'\\x09' + bytes(31))": "422c8e7a6227d7bca1350b3e2bb7279f7897b87bb6854b783c60e80311ae3079",
    # RFC 4231, cases 2 and 6
    "hmac(b'Jefe', b'what do ya want for nothing?')": (
        "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"
    ),
    "hmac(b'\\xaa' * 131, b'Test Using Larger Than Block-Size Key - Hash Key First')": (
        "60e431591ee0b67f0d8a26aacbf5b77f8e0bc6213728c5140546040f0ee37f54"
    ),
    # RFC 5869, case 1
    "hkdf(b'\\x0b' * 22, bytes(range(13)), bytes(range(240, 250)))": (
        "3cb25f25faacd57a90434f64d0362f2a2d2d0a90cf1a5a4c5db02d56ecc4c5bf"
    ),
    # The worked example in Wikipedia's "Mask generation function"
    "mgf1_block(b'bar', 0) + mgf1_block(b'bar', 1)[:18]": (
        "382576a7841021cc28fc4c0948753fb8312090cea942ea4c4e735d10dc724b155f9f6069f289d61daca0cb814502ef04eae1"
    ),
}


@pytest.mark.parametrize("target", ["unix", pytest.param("qemu", marks=pytest.mark.board)])
def test_the_published_vectors(tmp_path, target):
    require(QemuBoard.missing_tools() if target == "qemu" else None)
    script = "import json\nfrom binascii import hexlify, unhexlify as h\n"
    script += "from byre_node.spectra.primitives import *\n"
    script += f"print(json.dumps([hexlify(each).decode() for each in ({', '.join(VECTORS)})]))"
    assert json.loads(run_on(board_class(target)(tmp_path), script, program="spectra")) == list(
        VECTORS.values()
    )


@pytest.mark.parametrize("absorbance", [False, True])
def test_floats_become_levels(tmp_path, absorbance):
    compiled = small(f"spectrum.to_absorbance={str(absorbance).lower()}", "spectrum.range=[-1, 3]")
    node, values = boot(compiled, tmp_path), np.random.default_rng(0).uniform(-1, 3, (50, 21))
    for points in (10**-values if absorbance else values).astype(np.float32):
        assert node.prepare(raw(compiled, points))
        found = (np.array(node.sample[kernels.START : -1], int) - compiled.zero_level) * compiled.level
        assert np.abs(found - (-np.log10(points.astype(float)) if absorbance else points)).max() < 1e-6
    for bad in (np.nan, np.inf, 1e9, -1.5, *([0.0, -0.1] * absorbance)):
        assert not node.prepare(raw(compiled, np.r_[np.ones(20), bad]))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(LEVELS, st.integers(-32767, 32767)), min_size=1, max_size=8), st.integers(1, 128))
def test_the_dot_product(pairs, repeats):
    levels, weights = np.tile(np.transpose(pairs), 2 * repeats)
    out = array("I", [0, 0])
    kernels.dot(0, 0, array("I", levels), array("H", weights + 32768), len(levels), out)
    assert ((out[0] - 2**29) << 15) + out[1] == np.sum(levels * weights >> 6)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(LEVELS, st.integers(1 - 2**29, 2**29 - 1)), max_size=20), st.booleans())
def test_lanes_hold_exact_sums(terms, squares):
    lanes = array("I", [0, 0])
    for level, factor in terms:
        kernels.accumulate(0, 0, array("I", [level]), 1, lanes, factor, squares)
    assert lanes[0] + (lanes[1] << 30) == sum(a * (a if squares else b) for a, b in terms) % 2**60


@given(st.integers(1, 2**200))
def test_whole_root(value):
    assert (whole_root(value) - 1) ** 2 < value <= whole_root(value) ** 2


def test_adam_follows_the_textbook():
    rng = np.random.default_rng(0)
    weights, moments = array("H", [32768] * 6), array("I", [32768, 0] * 6)
    expected, mean, square = np.zeros((3, 6))
    for step in range(1, 9):
        gradient = rng.integers(-3000, 3000, 6)
        first, second = (1 - 0.9**step) / 0.1, (1 - 0.999**step) / 0.001
        kernels.adam(
            6, weights, array("I", 2**29 + gradient), moments, 2, round(256 * first), round(second), 12800
        )
        mean, square = 0.9 * mean + gradient, 0.999 * square + gradient**2
        expected -= 50 * (mean / first) / np.sqrt(square / second)
    assert np.abs(np.array(weights, int) - 32768 - expected).max() < 4


@pytest.mark.board
def test_the_xtensa_build_of_every_kernel():
    require(xtensa.missing_tools())
    rng = np.random.default_rng(0)

    def words(code, low, high, count=70):
        return array(code, rng.integers(low, high, count).tolist())

    floats = bytearray(np.r_[rng.uniform(-1, 3, 30), np.nan, 0].astype("<f4").tobytes())
    logs = array("I", np.rint(np.log2(1 + np.arange(130) / 128) * 2**24).astype(int).tolist())
    levels, lanes, shorts = words("I", 0, 2**24), words("I", 0, 2**30, 140), words("H", 0, 65536)
    inputs, sums = words("H", 16385, 49152), words("I", 2**29 - 10**6, 2**29 + 10**6)
    wide = words("I", 2**29 - 2**25, 2**29 + 2**25)
    calls = [
        *(("to_levels", [floats, 0, 32, levels, 1, 21, -(2**21), logs, flag]) for flag in (0, 1)),
        ("dot", [0, 0, levels, shorts, 70, array("I", [0, 0])]),
        *(("accumulate", [0, 0, levels, 70, lanes, -(2**29) + 5, flag]) for flag in (0, 1)),
        *(("add_mask", [0, 0, lanes, 8, bytearray(rng.bytes(32)), sign]) for sign in (1, -1)),
        ("centre", [0, 0, levels, shorts, 70]),
        ("int16_dot", [0, 0, inputs, shorts, 70]),
        ("widen", [0, levels, words("I", 0, 2**24), 70, array("I", [0] * 70), 4, 1]),
        ("wide_dot", [0, 5, wide, wide, 3, 60]),
        ("wide_add", [0, -(2**26), words("I", 2**29 - 2**24, 2**29 + 2**24), wide, 70]),
        ("fill", [levels, 5, 7]),
        ("short_dot", [60, 0, shorts, 3, inputs]),
        ("short_add", [60, -30000, sums, 3, inputs]),
        ("adam", [70, shorts, sums, array("I", [32000, 5000] * 70), 300, 486, 2, 524]),
    ]
    source = Path(kernels.__file__)
    assert len({name for name, _ in calls}) == source.read_text().count("@micropython.viper")
    results = xtensa.run_calls(source, [xtensa.Call(*call) for call in calls])
    for (name, arguments), result in zip(calls, results, strict=True):
        copies = [each if isinstance(each, int) else each[:] for each in arguments]
        expected = getattr(kernels, name)(*copies), [each for each in copies if not isinstance(each, int)]
        assert (result.value, list(result.buffers)) == expected, name
