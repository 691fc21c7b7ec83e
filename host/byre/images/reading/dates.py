"""Which examples were made before a given time, as far as their files say."""

from datetime import datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags

from byre.images.reading import images, scenes
from byre.images.reading.examples import Examples


def made_before(examples: Examples, folder: Path, time_s: float) -> NDArray[np.bool_]:
    """By the earlier of a file's date and its camera's. What is in an archive has the oldest archive's."""
    dates: dict[str, float] = {}
    archives = [np.inf]
    for name, file in images.walk(folder).items():
        if name.suffix.lower() in (".zip", ".npz") or "idx3" in name.name:
            archives.append(file.stat().st_mtime)
        elif file.is_file():
            dates[str(name) if examples.labels.ndim == 1 else scenes.chip_name(name)] = _made(file)
    return np.array([dates.get(origin, min(archives)) <= time_s for origin in examples.origins])


def _made(file: Path) -> float:
    written = file.stat().st_mtime
    try:
        with images.open_image(file) as image:
            taken = image.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
        return min(written, datetime.strptime(taken, "%Y:%m:%d %H:%M:%S").timestamp())
    except Exception:  # it has no camera's date; Pillow raises many kinds
        return written
