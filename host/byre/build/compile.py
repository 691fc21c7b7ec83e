"""Compile the node's firmware to the .mpy files that go on a board."""

import functools
import hashlib
import itertools
import json
import re
import struct
import subprocess
import tempfile
import threading
from collections.abc import Callable, Collection
from importlib.metadata import version
from pathlib import Path

import mpy_cross

import byre_node
from byre.build import linker, mpy, rewriting, shortening, sources
from byre.errors import ByreError
from byre.system.files import write_private
from byre.system.programs import cache_dir
from byre_node.paging import ARCHIVE
from byre_node.start import DEFAULT_PROGRAM, learn_names

_PARSER = threading.Lock()  # Python 3.11's can't be used from two threads at once
_BOARDS = ("esp32", "emulated", "emulated_c3", "unix")
_NATIVE_DECORATOR = re.compile(rb"^[ \t]*@micropython\.(viper|native)\b.*$", re.MULTILINE)
_TYPE_CHECKING = re.compile(rb"^if TYPE_CHECKING:", re.MULTILINE)
_RETURNS_NONE = re.compile(rb"\) -> None:(?=[ \t]*(#.*)?\r?$)", re.MULTILINE)


def compile_app(
    arch: str | None,
    script: str | None = None,
    linked: bool = True,
    program: str = "",
    named: Collection[str] | None = None,
    omitted: Collection[str] = (),
    interpreted: Collection[str] = (),
    hastened: Collection[str] = (),
) -> dict[str, bytes]:
    """The firmware's files, by their paths on flash. `arch` is for `mpy-cross -march`.

    With None the kernels are compiled to bytecode, which runs anywhere. A `script` becomes `script.mpy`.
    Unless `linked`, each module stays as it is written, for tests that reach inside it.
    `program` is as in a node's settings. `named` are the boards and drivers that those may name, such as
    "boards.esp32"; by default, all. `omitted` is code that the node's task never runs.
    The `interpreted` kernels, or modules of them, become bytecode, which is slower but can be freed.
    The `hastened` modules, if not `linked`, become machine code throughout, which is quicker but far larger.
    """
    package = Path(byre_node.__file__).parent
    texts = {} if script is None else {"script.py": script}
    for path in sorted(package.rglob("*.py")):
        texts[path.relative_to(package.parent).as_posix()] = path.read_text(encoding="utf-8")
    for name in interpreted:
        module = f"{sources.PACKAGE}/{name.replace('.', '/')}"
        module, _, kernel = (module, "", r"\w+") if f"{module}.py" in texts else module.rpartition("/")
        texts[f"{module}.py"] = re.sub(rf"@micropython\.viper(?=\ndef {kernel}\()", "", texts[f"{module}.py"])
    cache = cache_dir() / "mpy" / version("mpy-cross")
    cache.mkdir(parents=True, exist_ok=True)
    if linked:
        texts = _link(texts, cache, program or DEFAULT_PROGRAM, named, omitted)
    seldom: list[bytes] = []
    app, learner = {}, 0
    for name, text in texts.items():
        is_seldom = name.replace("/", ".").startswith(linker.SELDOM)
        # These share one name, as each different name would stay in the board's heap.
        shown, native = ("seldom", None) if is_seldom else (Path(name).stem if linked else name, arch)
        is_hastened = bool(native) and name.removesuffix(".py").replace("/", ".") in _in_firmware(*hastened)
        key = f"{shown}\0{native}\0{is_hastened}\0".encode() + _prepare(text.encode(), native)
        code = _cached(
            cache, key, functools.partial(compile_module, shown, text.encode(), native, is_hastened)
        )
        if is_seldom:
            if f"def {learn_names.__name__}(" in text:
                learner = len(seldom)
            seldom.append(code)
        else:
            app[name.removesuffix(".py") + ".mpy"] = code
    if linked:
        seldom[learner] = mpy.with_names(seldom[learner], [*app.values(), *seldom])
        starts = list(itertools.accumulate(map(len, seldom), initial=4 * (len(seldom) + 1)))
        app[f"{sources.PACKAGE}/{ARCHIVE}"] = b"".join([struct.pack(f"<{len(starts)}I", *starts), *seldom])
    return app


def _link(
    texts: dict[str, str], cache: Path, program: str, named: Collection[str] | None, omitted: Collection[str]
) -> dict[str, str]:
    """A package's `__init__` holds only documentation and types, so a bare folder stands for it."""
    modules = {
        name.removesuffix(".py").replace("/", "."): text
        for name, text in texts.items()
        if "__init__" not in name
    }
    if named is None:
        drivers = [name.partition(".")[2] for name in modules if name.startswith("byre_node.drivers.")]
        named = [*(f"boards.{name}" for name in _BOARDS), *drivers]
    # A node's main.py, which no update replaces, imports one of the first two.
    entries = _in_firmware("start", "station.guard", f"{program}.program", *sorted(named))
    layout = linker.Layout(
        [name for name in (*entries, "script") if name in modules],
        {
            "byre_node.start": _in_firmware("start", "paging"),
            "byre_node.station.guard": _in_firmware("station.guard"),
            linker.CORE: _in_firmware(f"{program}.node", "net.link", "net.messenger"),
            "byre_node.station.station": _in_firmware(f"{program}.station"),
        },
        _in_firmware(*sorted(omitted)),
    )

    def work() -> bytes:
        with _PARSER:
            files = linker.link(modules, layout)
        return json.dumps({name.replace(".", "/") + ".py": text for name, text in files.items()}).encode()

    code = b"".join(
        Path(module.__file__ or "").read_bytes() for module in (linker, rewriting, shortening, sources)
    )
    return json.loads(_cached(cache, json.dumps([modules, vars(layout)]).encode() + code, work))


def _in_firmware(*names: str) -> list[str]:
    return [f"{sources.PACKAGE}.{name}" for name in names]


def _cached(cache: Path, key: bytes, work: Callable[[], bytes]) -> bytes:
    path = cache / hashlib.sha256(key).hexdigest()
    if not path.exists() or not path.stat().st_size:  # a power cut can leave an empty file
        write_private(path, work())  # which, unlike `write_whole`, lets two builds write it at once
    return path.read_bytes()


def compile_module(name: str, source: bytes, arch: str | None, is_hastened: bool = False) -> bytes:
    """One module as .mpy. Tracebacks will call it `name`."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "in.py").write_bytes(_prepare(source, arch))
        flags = [f"-march={arch}"] if arch else []
        if is_hastened:
            flags += ["-X", "emit=native"]
        if source.startswith(linker.HEADER.encode()):
            flags.append("-O3")  # which drops line numbers, as those of linked text tell nothing
        compiler = mpy_cross.run(
            *flags, "-s", name, "-o", "out.mpy", "in.py", cwd=scratch, stderr=subprocess.PIPE, text=True
        )
        complaint = compiler.communicate()[1].removeprefix("Traceback (most recent call last):")
        if compiler.returncode:
            complaint = " ".join(complaint.replace("in.py", name).split())
            raise ByreError(f"mpy-cross cannot compile {name} for {arch or 'bytecode'}: {complaint}")
        return Path(scratch, "out.mpy").read_bytes()


def _prepare(source: bytes, arch: str | None) -> bytes:
    """The text that the compiler sees. Lines keep their numbers."""
    # The compiler drops a branch that is plainly dead, so code for the type checker costs no heap.
    source = _TYPE_CHECKING.sub(b"if False:", source)
    source = _RETURNS_NONE.sub(b"):", source)  # mypy demands it, and viper rejects it
    return source if arch else _NATIVE_DECORATOR.sub(b"", source)
