"""A satellite scene and its mask, from GeoTIFF files or from one patch of an .npz file."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byre.errors import ByreError
from byre.images.scaling import logarithms
from byre.images.task import Task

_OFF_GRID_PIXELS = 0.01


def band_places(task: Task, names: Sequence[str | None], source: object) -> list[int]:
    """Where the task's bands are, among those of a file."""
    assert task.scenes
    wanted, order = task.scenes.bands, task.table.band_order
    if not any(names):
        if len(names) not in (len(order), len(wanted)):
            raise ByreError(
                f"{source} has {len(names)} bands and names none, and the task needs {', '.join(wanted)}; "
                "add any that is missing, or list the file's bands in table.band_order."
            )
        names = order if len(names) == len(order) else wanted
    known = [_plain(name or "") for name in names]
    if lacking := [band for band in wanted if _plain(band) not in known]:
        raise ByreError(
            f"{source} lacks the band {', '.join(lacking)}, and has {', '.join(filter(None, names))}; "
            "export it with every band of scenes.bands."
        )
    if twice := next((band for band in wanted if known.count(_plain(band)) > 1), None):
        raise ByreError(f"{source} has two bands named {twice}; keep one.")
    return [known.index(_plain(band)) for band in wanted]


def _plain(band: str) -> str:
    """B02, B2 and b2 are one band."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", band.strip().upper())


def to_inputs(bands: Any) -> NDArray[np.float32]:
    """From bands first, perhaps masked, to logarithms with bands last. A pixel lacking a band is NaN."""
    values = np.moveaxis(np.ma.filled(bands.astype(np.float32), np.nan), -3, -1)
    absent: Any = ~np.isfinite(values).all(axis=-1) | ~values.any(
        axis=-1
    )  # Sentinel-2 marks no data with zeros
    return np.where(absent[..., None], np.float32(np.nan), logarithms(values))


@contextmanager
def open_raster(path: Path) -> Iterator[Any]:
    import rasterio

    try:
        # One driver only, as other formats can point at further files or addresses.
        with warnings.catch_warnings(action="ignore"):
            raster = rasterio.open(path.resolve(), driver="GTiff")
    except rasterio.errors.RasterioError as error:
        raise _unreadable(path) from error
    with raster:
        yield raster


def read_rows(raster: Any, bands: list[int], top: int, bottom: int) -> Any:
    """A masked array, with bands first."""
    import rasterio

    try:
        return raster.read(
            [band + 1 for band in bands], window=((top, bottom), (0, raster.width)), masked=True
        )
    except rasterio.errors.RasterioError as error:
        raise _unreadable(raster.name) from error


def _unreadable(path: object) -> ByreError:
    return ByreError(f"{path} is not a whole GeoTIFF; export it again, or remove it.")


def check_grid(scene: Any, mask: Any) -> None:
    corners = np.array([[0, scene.width, 0], [0, 0, scene.height], [1, 1, 1]])
    own, other = (np.reshape(tuple(raster.transform), (3, 3)) for raster in (scene, mask))
    drift = np.abs(np.linalg.pinv(own[:2, :2]) @ ((other - own) @ corners)[:2]).max()
    if mask.crs != scene.crs:
        fault = f"it is in {mask.crs or 'no projection'}, not {scene.crs}"
    elif mask.shape != scene.shape:
        fault = f"it is {mask.width} by {mask.height} pixels, not {scene.width} by {scene.height}"
    elif drift > _OFF_GRID_PIXELS:
        fault = f"it is up to {drift:,.2f} pixels off"
    elif mask.count != 1:
        raise ByreError(f"{mask.name} has {mask.count} bands; a mask has one, of crop numbers.")
    else:
        return
    raise ByreError(
        f"{mask.name} is on another grid than {Path(scene.name).name}: {fault}; "
        "resample it with `rio warp MASK NEW --like SCENE`."
    )


def read_patches(task: Task, path: Path) -> tuple[dict[str, NDArray[Any]], list[int]]:
    """The arrays of an .npz file, and where the task's bands are in its `images`."""
    try:
        with np.load(path) as file:
            arrays = dict(file)
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise ByreError(f"{path} is not a whole .npz file of plain arrays; save it again.") from error
    images = arrays.get("images")
    if images is None or images.ndim != 4 or images.dtype.kind not in "uif" or not images.size:
        raise ByreError(f"{path} needs an array `images` of numbers, by patch, band, row and column.")
    names = arrays["bands"].astype(str).ravel().tolist() if "bands" in arrays else [None] * images.shape[1]
    if len(names) != images.shape[1]:
        raise ByreError(f"{path} names {len(names)} `bands`, and `images` has {images.shape[1]}; mend one.")
    return arrays, band_places(task, names, path)


def tiles(array: NDArray[Any], size: int, filler: float) -> NDArray[Any]:
    """Cut an array of rows and columns on a grid from its top left corner, row by row."""
    padding = [(0, -length % size) for length in array.shape[:2]] + [(0, 0)] * (array.ndim - 2)
    padded = np.pad(array, padding, constant_values=filler)
    grid = padded.reshape(padded.shape[0] // size, size, -1, size, *array.shape[2:])
    return grid.swapaxes(1, 2).reshape(-1, size, size, *array.shape[2:])
