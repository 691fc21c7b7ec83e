"""Images in class folders, as a folder or a zip file; or in MNIST's IDX files.

The layout is [train|test]/[REGION/...][FARM/]CLASS/IMAGE. Any size and mode is made the task's.
"""

import gzip
import io
import logging
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from byre.errors import ByreError
from byre.images.reading.examples import Examples, check_size, is_hidden
from byre.images.task import Images, Task

_log = logging.getLogger(__name__)

Pixels = NDArray[np.uint8]
Files = dict[PurePosixPath, Callable[[], Image.Image]]  # each with the way to open it
FOLDER_LEVELS = ("farm", "province", "country")  # what the folders above the classes are called
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
# HEIC can't be read, and is listed so that a phone's photographs are named rather than passed over.
_SUFFIX = re.compile(r"\.(jpe?g|jfif|png|bmp|gif|tiff?|webp|p[bgp]m|avif|hei[cf])", re.IGNORECASE)
_PART = re.compile(
    r"(train|training|test|testing|val|valid|validation)([_-](crops|images|set))?", re.IGNORECASE
)


@contextmanager
def find(path: Path) -> Iterator[Files]:
    """The images at `path`, in the order of their names."""
    files = {name: partial(open_image, file) for name, file in walk(path).items() if is_image(name)}
    others = [] if files else list(walk(path).values())
    archives = [file for file in others if file.suffix.lower() == ".zip"]
    if len(archives) == 1:
        try:
            archive = zipfile.ZipFile(archives[0])
        except zipfile.BadZipFile as error:
            raise ByreError(f"{archives[0]} is not a whole zip file; copy it again.") from error
        with archive:
            names = {PurePosixPath(name): name for name in sorted(archive.namelist())}
            inside = {key: partial(_unzip, archive, name) for key, name in names.items() if is_image(key)}
            yield _some(dict(inside), path)
        return
    unpacked = [_idx(file) for file in others if "images-idx3" in file.name.replace(".", "-")]
    yield _some(dict(files) | {name: way for part in unpacked for name, way in part.items()}, path)


def walk(path: Path) -> dict[PurePosixPath, Path]:
    """The files at `path`, by their names below it. Links to folders are followed."""
    if not path.is_dir():
        return {PurePosixPath(path.name): path}
    found: dict[PurePosixPath, Path] = {}
    for child in sorted(path.iterdir()):
        if not (is_hidden(PurePosixPath(child.name)) or path.resolve().is_relative_to(child.resolve())):
            above = PurePosixPath(child.name if child.is_dir() else "")
            found |= {above / name: file for name, file in walk(child).items()}
    return found


def read(settings: Images, opener: Callable[[], Image.Image], place: str) -> Pixels:
    """Upright, and squeezed to a square as in the paper."""
    try:
        with warnings.catch_warnings(action="ignore"), opener() as opened:
            opened.draft(None, (2 * settings.size, 2 * settings.size))  # a JPEG decodes faster when small
            image = ImageOps.exif_transpose(opened) or opened
            if image.mode.startswith("I"):  # 16 bits, which `convert` would cut off at 255
                image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
            if image.has_transparency_data:
                image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
            image = image.convert("RGB" if settings.colour else "L")
            return np.atleast_3d(
                np.asarray(image.resize((settings.size, settings.size), Image.Resampling.BILINEAR))
            )
    except Exception as error:  # Pillow's decoders and zipfile raise many kinds
        why = "its format is unknown" if isinstance(error, UnidentifiedImageError) else error
        raise ByreError(
            f"{place} is not a readable image ({why}); save it as JPEG or PNG, or remove it."
        ) from error


def load(task: Task, path: Path, on_bad: Callable[[ByreError], None], most: int | None = None) -> Examples:
    """With `most`, only that many are read, evenly spaced."""
    settings, pixels = task.images, {}
    assert settings
    with find(path) as files:
        chosen = list(files.items())[:: -(-len(files) // (most or len(files)))]
        check_size(path, len(chosen) * settings.size**2 * task.colours)
        for name, opener in chosen:
            try:
                if len(name.parts) < 2:
                    raise ByreError(
                        f"{place(path, name)} is in no class folder; move it to one named for its class."
                    )
                pixels[name] = read(settings, opener, place(path, name))
            except ByreError as error:
                on_bad(error)
    names = list(_some(pixels, path))
    classes = tuple({name.parent.name.casefold(): name.parent.name for name in names}.values())
    numbers = {name.casefold(): number for number, name in enumerate(classes)}
    labels = np.array([numbers[name.parent.name.casefold()] for name in names], dtype=np.int16)
    above = [_above(name) for name in names]
    return Examples(
        str(path),
        np.array(list(pixels.values())),
        labels,
        classes,
        np.array([str(name) for name in names]),
        _places(path, names, [folders for _, folders in above], labels),
        np.array([is_test for is_test, _ in above]),
        np.full(len(names), ""),
    )


def place(path: Path, name: PurePosixPath) -> str:
    return str(path if path.name == str(name) and path.is_file() else path / name)


def folders_above(name: PurePosixPath) -> list[str]:
    """The places that an image to be scored may belong to, finest first."""
    folders = [folder for folder in name.parts[:-1] if not _PART.fullmatch(folder)]
    return ["/".join(folders[:depth]) for depth in range(len(folders), 0, -1)]


def _above(name: PurePosixPath) -> tuple[bool, tuple[str, ...]]:
    """Whether the image is in a test part, and the other folders above its class."""
    folders = name.parts[:-2]
    parts = [folder for folder in folders if _PART.fullmatch(folder)]
    is_test = any(not part.lower().startswith("train") for part in parts)
    return is_test, tuple(folder for folder in folders if folder not in parts)


def _places(
    path: Path, names: list[PurePosixPath], above: list[tuple[str, ...]], labels: Any
) -> dict[str, Any]:
    if len({len(folders) for folders in above}) > 1:
        deep, shallow = (names[above.index(pick(above, key=len))] for pick in (max, min))
        raise ByreError(f"{path}: {deep} lies deeper than {shallow}; keep every class folder at one depth.")
    if len(set(above)) == 1:
        return {}
    if len(set(zip(above, labels, strict=True))) == len(set(labels)):
        _log.warning("%s: no two folders share a class, so they are taken as groups of classes.", path)
        return {}
    depths = range(len(above[0]), 0, -1)
    levels = [*FOLDER_LEVELS, *(f"level-{depth}" for depth in range(4, len(depths) + 1))]
    return {
        level: np.array(["/".join(folders[:depth]) for folders in above])
        for level, depth in zip(levels, depths, strict=False)
    }


def is_image(name: PurePosixPath) -> bool:
    return bool(_SUFFIX.fullmatch(name.suffix)) and not is_hidden(name)


def _some(found: dict[PurePosixPath, Any], path: Path) -> dict[PurePosixPath, Any]:
    if not found:
        raise ByreError(
            f"{path} holds no images; give a folder with a folder of JPEG or PNG files for each class."
        )
    return found


def open_image(file: Any) -> Image.Image:
    Image.init()
    return Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])


def _unzip(archive: zipfile.ZipFile, name: str) -> Image.Image:
    check_size(name, archive.getinfo(name).file_size)
    return open_image(io.BytesIO(archive.read(name)))


def _idx(file: Path) -> Files:
    pixels = _idx_array(file, 3)
    labels = _idx_array(file.with_name(file.name.replace("images", "labels").replace("idx3", "idx1")), 1)
    if len(labels) != len(pixels):
        raise ByreError(
            f"{file} has {len(pixels):,} images for {len(labels):,} labels; copy both files again."
        )
    part = "train" if "train" in file.name else "test"
    return {
        PurePosixPath(part, str(label), f"{at:06}"): partial(Image.fromarray, pixels[at])
        for at, label in sorted(enumerate(labels.tolist()), key=lambda pair: pair[1])
    }


def _idx_array(file: Path, dimensions: int) -> Pixels:
    try:
        data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        magic, *shape = np.frombuffer(data, ">u4", 1 + dimensions)
        if magic != 0x800 + dimensions:
            raise ValueError("its header is wrong")
        return np.frombuffer(data, np.uint8, offset=4 + 4 * dimensions).reshape(shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise ByreError(f"{file} is not a whole IDX file of bytes ({error}); copy it again.") from error
