"""Keep code on flash, and in the heap only while it runs. Only linked firmware calls this.

The linker takes each function marked `seldom` out into a module of its own, and puts them all in one file: a
table of where each starts, and then their .mpy files. MicroPython loads code only by importing it, so a small
filesystem serves the wanted one as the module `_paged`.
"""

import errno
import gc
import io
import sys
from struct import unpack

from byre_node.compat import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ARCHIVE = const("seldom.bin")
_MOUNT = const("/_code")
_MODULE = const("_paged")


class _Archive:
    def __init__(self) -> None:
        import vfs

        self._file = open("%s/%s" % (sys.modules["byre_node"].__path__, ARCHIVE), "rb")
        self.place = -1
        self.function: Any = None  # the last one, as it may be called in a loop
        vfs.mount(self, _MOUNT)

    def mount(self, read_only: bool, make: bool) -> None:
        pass

    def stat(self, path: str) -> "tuple[int, ...]":
        if path != "/_paged.mpy":
            raise OSError(errno.ENOENT)
        return (0,) * 10

    def open(self, path: str, mode: str) -> io.BytesIO:
        self._file.seek(4 * self.place)
        start, end = unpack("<II", self._file.read(8))
        self._file.seek(start)
        return io.BytesIO(self._file.read(end - start))


_archive = _Archive() if sys.implementation.name == "micropython" else None


def call_seldom(place: int, arguments: "Any", options: "Any" = None, home: "Any" = None) -> "Any":
    """What stands in for such a function calls this. One in a plug-in may pass its globals, as `home`."""
    archive: Any = _archive
    function = archive.function
    if place != archive.place or not function:
        archive.place, archive.function, function = place, None, None
        module = borrow(_MODULE)
        function, module.home_ = module.function, home
        archive.function = None if home else function  # or it would keep the plug-in in the heap
    return function(*arguments, **options) if options else function(*arguments)


def borrow(file: str) -> "Any":
    """A plug-in, read afresh. It is freed, with those that it imports, once nothing refers to it."""
    if file != _MODULE:
        gc.collect()  # so that it fills the lowest gaps, and leaves the rest of the heap in one piece
    # MicroPython searches the flash even for a built-in module, which is slow, so leave it nowhere to look.
    path, sys.path[:] = sys.path[:], [_MOUNT]
    try:
        return __import__(file, None, None, ("_",))
    finally:
        sys.path[:] = path
        sys.modules.pop(_MODULE, None)
        drop_plug_ins()


def drop_plug_ins() -> None:
    for name in [each for each in sys.modules if each.startswith("byre_node._")]:
        del sys.modules[name]
        delattr(sys.modules["byre_node"], name[10:])
