"""Compile the node's firmware to the .mpy files that go on a board."""

import functools
import hashlib
import re
import subprocess
import tempfile
import threading
from importlib.metadata import version
from pathlib import Path

import mpy_cross

import byre_node
from byre.errors import ByreError
from byre.linker import HEADER, link
from byre.programs import cache_dir

_NATIVE_DECORATOR = re.compile(rb"^[ \t]*@micropython\.(viper|native)\b.*$", re.MULTILINE)
_TYPE_CHECKING = re.compile(rb"^if TYPE_CHECKING:", re.MULTILINE)
_RETURNS_NONE = re.compile(rb"\) -> None:(?=[ \t]*(#.*)?\r?$)", re.MULTILINE)
_LINKING = threading.Lock()  # CPython 3.11's `ast.parse` fails now and then when two threads run it


def compile_app(arch: str | None, script: str | None = None, linked: bool = True) -> dict[str, bytes]:
    """The firmware's files, by their paths on flash. `arch` is for `mpy-cross -march`.

    With None the kernels are compiled to bytecode, which runs anywhere. A `script` becomes `script.mpy`.
    Unless `linked`, each module stays as it is written, for tests that reach inside it.
    """
    package = Path(byre_node.__file__).parent
    sources = {} if script is None else {"script.py": script}
    for path in sorted(package.rglob("*.py")):
        sources[path.relative_to(package.parent).as_posix()] = path.read_text(encoding="utf-8")
    if linked:
        with _LINKING:
            sources = _link(tuple(sources.items()))
    cache = cache_dir() / "mpy" / version("mpy-cross")
    cache.mkdir(parents=True, exist_ok=True)
    app = {}
    for name, text in sources.items():
        source = text.encode()
        cached = cache / hashlib.sha256(f"{name}\0{arch}\0".encode() + _prepare(source, arch)).hexdigest()
        if not cached.exists() or not cached.stat().st_size:  # a power cut can leave an empty file
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                draft = Path(scratch, "draft")
                draft.write_bytes(compile_module(name, source, arch))
                draft.replace(cached)
        app[name.removesuffix(".py") + ".mpy"] = cached.read_bytes()
    return app


@functools.lru_cache(maxsize=8)
def _link(sources: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """A package's `__init__` holds only documentation and types, so a bare folder stands for it."""
    modules = {
        name.removesuffix(".py").replace("/", "."): text for name, text in sources if "__init__" not in name
    }
    return {name.replace(".", "/") + ".py": text for name, text in link(modules).items()}


def compile_module(name: str, source: bytes, arch: str | None) -> bytes:
    """One module as .mpy. Tracebacks will call it `name`."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "in.py").write_bytes(_prepare(source, arch))
        flags = [f"-march={arch}"] if arch else []
        flags += (
            ["-O3"] if source.startswith(HEADER.encode()) else []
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
