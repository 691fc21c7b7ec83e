"""Files to and from a littlefs image, laid out as MicroPython's ESP32 port mounts it."""

from collections.abc import Iterable, Mapping
from posixpath import dirname, join
from typing import Any

from littlefs import LittleFS, LittleFSError, UserContext

from byre.errors import ByreError

BLOCK_BYTES = 4096
_DISK_VERSION = 0x0002_0001


def build_image(files: Mapping[str, bytes], size_bytes: int) -> bytes:
    """A new filesystem that holds `files`. Names are relative, with `/` between folders."""
    if size_bytes % BLOCK_BYTES or size_bytes < 2 * BLOCK_BYTES:
        raise ByreError(
            f"A filesystem of {size_bytes} bytes is not two or more whole blocks of {BLOCK_BYTES}."
        )
    filesystem = _attach(_in_memory(b"\xff" * size_bytes), size_bytes)
    filesystem.format()
    return add_files(bytes(filesystem.context.buffer), files)


def add_files(image: bytes, files: Mapping[str, bytes]) -> bytes:
    """`image` with `files` added. They replace any files of the same names."""
    filesystem = mount(_in_memory(image), len(image))
    write_files(filesystem, files)
    return bytes(filesystem.context.buffer)


def read_image(image: bytes) -> dict[str, bytes]:
    """Every file in `image`, by relative name."""
    filesystem = mount(_in_memory(image), len(image))
    return read_files(filesystem, sizes(filesystem))


def write_files(filesystem: LittleFS, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        try:
            if dirname(name):
                filesystem.makedirs(dirname(name), exist_ok=True)
            with filesystem.open(name, "wb") as file:
                file.write(content)
        except (LittleFSError, OSError) as error:
            if isinstance(error, LittleFSError) and error.code == LittleFSError.Error.LFS_ERR_NOSPC:
                raise ByreError(
                    f"The board's {filesystem.block_count * BLOCK_BYTES // 1024} KiB filesystem has no room "
                    f"for {name}. Use fewer or smaller files, or a larger flash."
                ) from error
            raise ByreError(f"{name!r} can't be a file on the board ({error}). Rename it.") from error


def sizes(filesystem: LittleFS) -> dict[str, int]:
    """Of every file, by relative name."""
    try:
        paths = [join(folder, name) for folder, _, names in filesystem.walk("/") for name in names]
        return {path.lstrip("/"): filesystem.stat(path).size for path in paths}
    except LittleFSError as error:
        raise _damaged(error) from error


def read_files(filesystem: LittleFS, names: Iterable[str]) -> dict[str, bytes]:
    files = {}
    try:
        for name in names:
            with filesystem.open(name, "rb") as file:
                files[name] = file.read()
    except LittleFSError as error:
        raise _damaged(error) from error
    return files


def _in_memory(image: bytes) -> UserContext:
    if len(image) < 2 * BLOCK_BYTES:
        raise _damaged(f"it has only {len(image)} bytes")
    context = UserContext(len(image))
    context.buffer[:] = image
    return context


def _attach(context: Any, size_bytes: int) -> LittleFS:
    # The sizes are MicroPython's defaults. The cache size bounds the files kept inside their folder's block.
    return LittleFS(
        context,
        mount=False,
        block_size=BLOCK_BYTES,
        block_count=size_bytes // BLOCK_BYTES,
        read_size=32,
        prog_size=32,
        cache_size=128,
        lookahead_size=32,
        disk_version=_DISK_VERSION,
    )


def mount(context: Any, size_bytes: int) -> LittleFS:
    """`context` is a block device, as littlefs-python defines one."""
    filesystem = _attach(context, size_bytes)
    try:
        filesystem.mount()
    except LittleFSError as error:
        raise _damaged(error) from error
    return filesystem


def _damaged(cause: object) -> ByreError:
    return ByreError(f"The flash image is not a sound littlefs filesystem ({cause}). Flash the board again.")
