"""Compile the node's firmware to the .mpy files that go on a board."""

import functools
import hashlib
import json
import re
import subprocess
import tempfile
import threading
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import mpy_cross

import byre_node
from byre.build import linker
from byre.errors import ByreError
from byre.system.programs import cache_dir

_PARSER = threading.Lock()  # Python 3.11's can't be used from two threads at once
_EVERY_PROGRAM = ("updates", "start", "boards", "station.guard", "station.console", "drivers.ds3231")
_WINDOWED = "byre_node.windowed"  # named, but never loaded by another
_NATIVE_DECORATOR = re.compile(rb"^[ \t]*@micropython\.(viper|native)\b.*$", re.MULTILINE)
_TYPE_CHECKING = re.compile(rb"^if TYPE_CHECKING:", re.MULTILINE)
_RETURNS_NONE = re.compile(rb"\) -> None:(?=[ \t]*(#.*)?\r?$)", re.MULTILINE)


def compile_app(
    arch: str | None, script: str | None = None, linked: bool = True, program: str = ""
) -> dict[str, bytes]:
    """The firmware's files, by their paths on flash. `arch` is for `mpy-cross -march`.

    With None the kernels are compiled to bytecode, which runs anywhere. A `script` becomes `script.mpy`.
    Unless `linked`, each module stays as it is written, for tests that reach inside it.
    A `program` is a package of the firmware that is a node of its own, with its own `start` and `running`.
    """
    package = Path(byre_node.__file__).parent
    sources = {} if script is None else {"script.py": script}
    others = {path.parent for path in package.glob("*/running.py")} - {
        package / (program or "windowed"),
        package / "windowed",
    }
    for path in sorted(path for path in package.rglob("*.py") if path.parent not in others):
        sources[path.relative_to(package.parent).as_posix()] = path.read_text(encoding="utf-8")
    cache = cache_dir() / "mpy" / version("mpy-cross")
    cache.mkdir(parents=True, exist_ok=True)
    app = {}
    for name, text in (_link(sources, cache, program) if linked else sources).items():
        key = f"{name}\0{arch}\0".encode() + _prepare(text.encode(), arch)
        compile_it = functools.partial(compile_module, name, text.encode(), arch)
        app[name.removesuffix(".py") + ".mpy"] = _cached(cache, key, compile_it)
    return app


def _link(sources: dict[str, str], cache: Path, program: str) -> dict[str, str]:
    """A package's `__init__` holds only documentation and types, so a bare folder stands for it."""

    def work() -> bytes:
        modules = {
            name.removesuffix(".py").replace("/", "."): text
            for name, text in sources.items()
            if "__init__" not in name
        }
        with _PARSER:
            linked = linker.link(modules, program)
        names = _reached(linked, program) if program else linked
        return json.dumps({name.replace(".", "/") + ".py": linked[name] for name in names}).encode()

    return json.loads(
        _cached(cache, json.dumps([sources, program]).encode() + Path(linker.__file__).read_bytes(), work)
    )


def _reached(linked: dict[str, str], program: str) -> list[str]:
    """The modules that a program can load. Each file takes a block of flash, so it gets no others."""
    starts = ("script", *(f"byre_node.{name}" for name in (program, *_EVERY_PROGRAM)))
    names = [name for name in linked if name.startswith(starts)]
    usable = {name for name in linked if not name.startswith(_WINDOWED)}
    for name in names:
        names += sorted(set(re.findall(r"from (byre_node[\w.]*) import", linked[name])) & usable - set(names))
    return names


def _cached(cache: Path, key: bytes, work: Callable[[], bytes]) -> bytes:
    path = cache / hashlib.sha256(key).hexdigest()
    if not path.exists() or not path.stat().st_size:  # a power cut can leave an empty file
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            draft = Path(scratch, "draft")
            draft.write_bytes(work())
            draft.replace(path)
    return path.read_bytes()


def compile_module(name: str, source: bytes, arch: str | None) -> bytes:
    """One module as .mpy. Tracebacks will call it `name`."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "in.py").write_bytes(_prepare(source, arch))
        flags = [f"-march={arch}"] if arch else []
        flags += (
            ["-O3"] if source.startswith(linker.HEADER.encode()) else []
        )  # linked text's line numbers tell nothing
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
