"""Files to and from a littlefs image, laid out as MicroPython's ESP32 port mounts it."""

from collections.abc import Mapping
from posixpath import dirname, join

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
    filesystem = _attach(b"\xff" * size_bytes)
    filesystem.format()
    return add_files(bytes(filesystem.context.buffer), files)


def add_files(image: bytes, files: Mapping[str, bytes]) -> bytes:
    """`image` with `files` added. They replace any files of the same names."""
    filesystem = _mount(image)
    for name, content in files.items():
        try:
            if dirname(name):
                filesystem.makedirs(dirname(name), exist_ok=True)
            with filesystem.open(name, "wb") as file:
                file.write(content)
        except (LittleFSError, OSError) as error:
            if isinstance(error, LittleFSError) and error.code == LittleFSError.Error.LFS_ERR_NOSPC:
                raise ByreError(
                    f"The board's {len(image) // 1024} KiB filesystem has no room for {name}. "
                    "Use fewer or smaller files, or a larger flash."
                ) from error
            raise ByreError(f"{name!r} can't be a file on the board ({error}). Rename it.") from error
    return bytes(filesystem.context.buffer)


def read_image(image: bytes) -> dict[str, bytes]:
    """Every file in `image`, by relative name."""
    filesystem = _mount(image)
    files = {}
    try:
        for folder, _, names in filesystem.walk("/"):
            for name in names:
                with filesystem.open(join(folder, name), "rb") as file:
                    files[join(folder, name).lstrip("/")] = file.read()
    except LittleFSError as error:
        raise _damaged(error) from error
    return files


def _attach(image: bytes) -> LittleFS:
    context = UserContext(len(image))
    context.buffer[:] = image
    # The sizes are MicroPython's defaults. The cache size bounds the files kept inside their folder's block.
    return LittleFS(
        context,
        mount=False,
        block_size=BLOCK_BYTES,
        block_count=len(image) // BLOCK_BYTES,
        read_size=32,
        prog_size=32,
        cache_size=128,
        lookahead_size=32,
        disk_version=_DISK_VERSION,
    )


def _mount(image: bytes) -> LittleFS:
    if len(image) < 2 * BLOCK_BYTES:
        raise _damaged(f"it has only {len(image)} bytes")
    filesystem = _attach(image)
    try:
        filesystem.mount()
    except LittleFSError as error:
        raise _damaged(error) from error
    return filesystem


def _damaged(cause: object) -> ByreError:
    return ByreError(f"The flash image is not a sound littlefs filesystem ({cause}). Flash the board again.")
