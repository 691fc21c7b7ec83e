"""Linked code must do what its source does, or be refused."""

import contextlib
import importlib
import io
import sys
from pathlib import Path
from textwrap import dedent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from byre.build import image, linker
from byre.build.compile import compile_app
from byre.build.sources import LinkError
from byre.task import compile_task, load_task
from byre_emulation.boards.unix import UnixBoard
from byre_node import compat, paging
from support import run_on

COMPAT = Path(compat.__file__).read_text()


def firmware(**modules):
    texts = {f"byre_node.{name}": dedent(text) for name, text in modules.items()}
    return texts | {"byre_node.compat": COMPAT, "byre_node.paging": Path(paging.__file__).read_text()}


def link(texts, omitted=()):
    layout = linker.Layout(["byre_node.main"], {linker.CORE: ["byre_node.a", "byre_node.b"]}, omitted)
    return linker.link(texts, layout)


def printed(texts, folder):
    """What `byre_node.main` prints under CPython, with these files in place of the firmware."""
    (folder / "byre_node").mkdir(parents=True)
    for name, text in {**texts, "byre_node.__init__": ""}.items():
        (folder / (name.replace(".", "/") + ".py")).write_text("def const(x): return x\n" + text)
    real = {name: sys.modules.pop(name) for name in list(sys.modules) if name.startswith("byre_node")}
    sys.path.insert(0, str(folder))
    try:
        with contextlib.redirect_stdout(io.StringIO()) as out:
            importlib.import_module("byre_node.main")
    finally:
        sys.path.remove(str(folder))
        for name in [name for name in sys.modules if name.startswith("byre_node")]:
            del sys.modules[name]
        sys.modules.update(real)
    return out.getvalue()


SHOW = "from byre_node import a\nprint(a.result())"
CASES = {
    "a class-level private name": (
        """
        class Counter:
            _n = 5
            def add(self):
                self._n = self._n + 1
                return self._n
        def result():
            return Counter().add()
        """,
        "6",
    ),
    "another object's private name": (
        """
        class Box:
            def __init__(self, n):
                self._n = n
            def plus(self, other):
                return self._n + other._n
        def result():
            return Box(1).plus(Box(2))
        """,
        "3",
    ),
    "a tuple assignment whose call reads an earlier target": (
        """
        def result():
            a = 1
            def peek():
                return a
            a, b = 2, peek()
            return a, b
        """,
        "(2, 1)",
    ),
    "a swap, and a tuple assignment that fails halfway": (
        """
        def result():
            a, b = 1, 2
            a, b = b, a
            try:
                a, b = 5, [][0]
            except IndexError:
                return a, b
        """,
        "(2, 1)",
    ),
    "parameters that inner scopes use, hide and change": (
        """
        def outer(first, second, third, fourth=4):
            def change():
                nonlocal second
                second += first
            change()
            return (lambda first: first + third)(10), [third for third in (first, second)], fourth
        def result():
            return outer(1, 2, 3, fourth=5)
        """,
        "(13, [1, 3], 5)",
    ),
    "a constant that a comprehension, a lambda and an inner function hide": (
        """
        N = const(7)
        def result():
            def inner(N):
                return N
            return [N for N in range(N - 5)], (lambda N=N + 1: N)(), inner(3), N
        """,
        "([0, 1], 8, 3, 7)",
    ),
    "a method with a function's name": (
        """
        def size():
            return 1
        class Box:
            def size(self):
                return size() + 1
        def result():
            return Box().size()
        """,
        "2",
    ),
    "a negative constant raised to a power": (
        "N = const(-2)\ndef result():\n    return N ** 2, -N",
        "(4, 2)",
    ),
    "a function that hides a built-in from its own module alone": (
        "from byre_node import b\ndef sum(x):\n    return 0\ndef result():\n    return sum([1]), b.total()",
        "(0, 3)",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_linked_code_gives_what_its_source_gives(tmp_path, case):
    source, expected = CASES[case]
    texts = firmware(main=SHOW, a=source, b="def total():\n    return sum([1, 2])")
    assert printed(texts, tmp_path / "source") == printed(link(texts), tmp_path / "linked") == expected + "\n"


NAMES = st.sampled_from(["x", "y", "_n", "len", "a_x"])


@settings(max_examples=60)
@given(st.lists(st.tuples(NAMES, NAMES, st.booleans()), min_size=3, max_size=3))
def test_no_choice_of_names_changes_the_result(tmp_path_factory, choices):
    modules, below = {}, ""
    for number, (module, (name, local, constant)) in enumerate(zip("cba", choices, strict=True), 1):
        value = f"const({number})" if constant else f"[{number}]"
        more = f", {below}.result(), {below}.{choices[number - 2][0]}" if below else ""
        modules[module] = (f"from byre_node import {below}\n" if below else "") + (
            f"{name} = {value}\ndef result({local}=0):\n    return {name}, {local}{more}\n"
        )
        below = module
    texts, folder = firmware(main=SHOW, **modules), tmp_path_factory.mktemp("names")
    assert printed(link(texts), folder / "linked") == printed(texts, folder / "source")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("n = 0\ndef result():\n    global n\n    n += 1", "line 3.*`global`"),
        ("from byre_node import b\ndef result():\n    return b", "line 3.*as a value"),
        ("from byre_node import b\ndef result():\n    b.total = 1", "changes byre_node.b from outside"),
        ("from byre_node import b\ndef result():\n    return b.missing", "byre_node.b has no missing"),
        ("import byre_node.b\nresult = 1", "from byre_node"),
        ("from byre_node.b import *\nresult = 1", "each thing"),
        ("def result():\n    @seldom\n    def inner():\n        pass", "in no other function"),
        ("class result:\n    def f(self):\n        return self._n, getattr(self, '_n')", "_n in a string"),
        ("def result(A_):\n    pass", "the linker's"),
        ("N = const(1 + 1)\nresult = N", "plain literal"),
        ("N = const(1)\nN = 2\nresult = N", "N is both"),
        ("N = const(1)\nclass result:\n    N = N", "both the class's and the module's"),
        (
            "from byre_node.b import total\nfrom os import stat as pack\nresult = total",
            "pack is another thing",
        ),
    ],
)
def test_what_cannot_be_followed_is_refused(source, cause):
    with pytest.raises(LinkError, match=cause):
        link(firmware(main=SHOW, a=source, b="from struct import pack\ndef total():\n    return pack"))


def test_an_entry_keeps_what_it_exports(tmp_path):
    texts = firmware(
        main="from byre_node.a import result as result\nprint(globals()['result'])", a="result = 4", b=""
    )
    assert printed(link(texts), tmp_path) == "4\n"


def test_a_module_imported_in_a_function_is_a_plug_in_with_what_only_it_needs():
    texts = firmware(
        main=SHOW,
        a="def result():\n    from byre_node.rare import job\n    from byre_node.never import other",
        rare="from byre_node.helper import N, step\ndef job():\n    return step() + N",
        helper="N = const(2)\ndef step():\n    return 1",
        never="def other():\n    pass",
        unreached="x = 1",
    )
    assert set(link(texts, {"byre_node.never"})) == {"byre_node.main", linker.CORE, "byre_node._rare"}


@pytest.mark.parametrize("program", ["", "spectra"])
def test_all_machine_code_is_in_the_one_file_that_is_never_unloaded(program):
    files = compile_app("rv32imc", program=program)
    assert [name for name, content in files.items() if name.endswith(".mpy") and content[2] >> 2] == [
        "byre_node/kernels.mpy"
    ]


BORROWING = """
import gc
def used():
    gc.collect()
    return gc.mem_alloc()
def borrow():
    from byre_node.updates.orders import Orders
    return used()
for _ in range(4):
    print(borrow(), used())
"""


def test_a_plug_in_gives_its_heap_back_each_time(tmp_path):
    lines = run_on(UnixBoard(tmp_path), BORROWING, linked=True).splitlines()
    loaded, unloaded = zip(*(map(int, line.split()) for line in lines[1:]), strict=True)
    assert min(loaded) - max(unloaded) > 4000
    assert unloaded[-1] <= unloaded[0]


SELDOM = """
import math
from byre_node.compat import const, seldom
STEP = const(2)
seen = []
class Base:
    @seldom
    def __init__(self, n, *, more=1):
        self.n = n + more
class Box(Base):
    @seldom
    def __init__(self, n):
        super().__init__(n, more=STEP)
        seen.append([root(n) for n in (4, 9)])
    @seldom
    def min(self):
        return lambda: min(self.n // 2, root(100))
    @seldom
    def each(self):
        yield self.n
        yield root(x=16)
@seldom
def root(x):
    return int(math.sqrt(x))
box = Box(5)
print(box.min()(), list(box.each()), seen)
"""


@pytest.mark.parametrize("linked", [False, True])
def test_functions_that_are_read_from_flash_do_what_they_did(tmp_path, linked):
    assert run_on(UnixBoard(tmp_path), SELDOM, linked=linked) == "3 [7, 4] [[2, 3]]\n"


def test_a_plug_ins_rare_function_raises_the_class_that_the_plug_in_catches(tmp_path):
    """An import would give it a second copy of the plug-in, whose Refusal is another class."""
    script = """
import asyncio
from byre_node import frames, start
node = start.load(".")[0]
ask = frames.encode(frames.ASK, node.task.id, bytes(frames.ASK_BYTES), 256, node.model.draft_version)
node.permitted = ""
reply = frames.Frame(asyncio.run(node.trainer.answer(frames.Frame(ask))))
print(reply.kind == frames.REFUSED, reply.body[0] == frames.NOT_PERMITTED)
"""
    compiled = compile_task(load_task("dairy-risk"))
    files = {"task.json": compiled.json(), "settings.json": image.settings_file(compiled, {"board": "unix"})}
    assert run_on(UnixBoard(tmp_path), script, files, linked=True) == "True True\n"
