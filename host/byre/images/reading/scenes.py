"""Labelled tiles from satellite scenes.

A scene is NAME.tif or NAME_s2.tif, with its mask in NAME_labels.tif; or a patch of an .npz file. Its places
come from the .npz file, from a chips.csv, or from the folders above it.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byre.errors import ByreError
from byre.images.reading import rasters
from byre.images.reading.examples import UNLABELLED, Examples, check_size
from byre.images.reading.images import FOLDER_LEVELS, folders_above, walk
from byre.images.task import Scenes, Task
from byre.tables import Column, read_table

LEVELS = ("farm", "village", "district", "county", "province", "state", "region", "country")  # finest first
MAP_SUFFIX = "_crops"
_MASK = re.compile(r"[_-](labels?|mask)$", re.IGNORECASE)
_SCENE = re.compile(r"[_-](s2|image)$", re.IGNORECASE)
_TILES_DOWN = 16  # rows of tiles read at once

Tiles = tuple[NDArray[np.float32], NDArray[np.int16]]


@dataclass
class Scene:
    name: str
    path: Path
    mask: Path | None = None
    places: dict[str, str] = field(default_factory=dict)


def find(task: Task, path: Path, patches_first: bool = True) -> list[Path | Scene]:
    """The .npz files at the top of `path`, and every GeoTIFF scene below it.

    Patches are often cut from the scenes beside them, so training takes the scenes only if there are none.
    """
    files = walk(path)
    found: list[Path | Scene] = [
        file
        for name, file in files.items()
        if name.suffix == ".npz" and len(name.parts) == 1 and not name.stem.endswith(MAP_SUFFIX)
    ]
    if found and patches_first:
        return found
    near = files if path.is_dir() else {PurePosixPath(file.name): file for file in path.parent.iterdir()}
    masks = {(name.parent, _MASK.sub("", name.stem)): file for name, file in near.items() if _is_mask(name)}
    table, seen = _chip_table(task, path), set()
    for name, file in files.items():
        if is_scene(name):
            chip = _SCENE.sub("", name.stem)
            if name.parent / chip in seen:
                raise ByreError(f"{file} is the second scene named {chip} in its folder; rename one.")
            seen.add(name.parent / chip)
            places = table.get(chip) or dict(zip(FOLDER_LEVELS, folders_above(name), strict=False))
            mask = masks.get((name.parent, chip)) or masks.get((name.parent, name.stem))
            found.append(Scene(chip_name(name), file, mask, places))
    if not found:
        raise ByreError(
            f"{path} holds no scene; give GeoTIFFs (NAME_s2.tif, NAME_labels.tif) or an .npz file."
        )
    return found


def chip_name(name: PurePosixPath) -> str:
    """What a scene's examples have as their origin."""
    return str(name.parent / _SCENE.sub("", name.stem))


def is_scene(name: PurePosixPath) -> bool:
    return _is_tiff(name) and not (_is_mask(name) or name.stem.endswith(MAP_SUFFIX))


def patch_scenes(task: Task, path: Path, arrays: dict[str, NDArray[Any]]) -> list[Scene]:
    count = len(arrays["images"])
    columns = {key: array.astype(str) for key, array in arrays.items() if array.shape == (count,)}
    names = columns.get("chip_id", [f"{path.stem}-{at:06}" for at in range(count)])
    levels = [level for level in _levels(task) if level in columns]
    return [
        Scene(str(name), path, None, {level: str(columns[level][at]) for level in levels})
        for at, name in enumerate(names)
    ]


def load(task: Task, path: Path, on_bad: Callable[[ByreError], None]) -> Examples:
    assert task.scenes
    found: list[tuple[Scene, Tiles]] = []
    size_bytes = 0
    for source in find(task, path):
        try:
            parts = list(
                _from_patches(task, source) if isinstance(source, Path) else _from_files(task, source)
            )
        except ByreError as error:
            on_bad(error)
            continue
        found += [(scene, tiles) for scene, tiles in parts if len(tiles[1])]
        size_bytes += sum(inputs.nbytes for _, (inputs, _) in parts)
        check_size(path, size_bytes)
    if not found:
        raise ByreError(f"{path} has no labelled pixel; check the masks, and scenes.unlabelled.")
    scenes, counts = [scene for scene, _ in found], [len(labels) for _, (_, labels) in found]
    levels = list(max(scenes, key=lambda scene: len(scene.places)).places)
    if lost := next((scene for scene in scenes if list(scene.places) != levels), None):
        raise ByreError(
            f"{lost.path} does not have the {', '.join(levels)} that other scenes have; "
            "add it to chips.csv, or keep every scene at one depth."
        )
    return Examples(
        str(path),
        np.concatenate([inputs for _, (inputs, _) in found]),
        np.concatenate([labels for _, (_, labels) in found]),
        task.scenes.classes,
        np.repeat([scene.name for scene in scenes], counts),
        {level: np.repeat([scene.places[level] for scene in scenes], counts) for level in levels},
        np.zeros(sum(counts), bool),
        np.full(sum(counts), ""),
    )


def _from_files(task: Task, scene: Scene) -> Iterator[tuple[Scene, Tiles]]:
    assert task.scenes
    if not scene.mask:
        raise ByreError(f"{scene.path} has no mask; add {Path(scene.name).name}_labels.tif beside it.")
    with rasters.open_raster(scene.path) as raster, rasters.open_raster(scene.mask) as mask:
        bands = rasters.band_places(task, raster.descriptions, scene.path)
        rasters.check_grid(raster, mask)
        for top in range(0, raster.height, step := _TILES_DOWN * task.scenes.size):
            rows = top, min(top + step, raster.height)
            labels = _labels(task.scenes, rasters.read_rows(mask, [0], *rows)[0], scene.mask)
            if (labels != UNLABELLED).any():
                yield scene, _labelled_tiles(task.scenes, rasters.read_rows(raster, bands, *rows), labels)


def _from_patches(task: Task, path: Path) -> Iterator[tuple[Scene, Tiles]]:
    assert task.scenes
    arrays, bands = rasters.read_patches(task, path)
    images, masks = arrays["images"], arrays.get("labels")
    if masks is None or masks.shape != (shape := (len(images), *images.shape[2:])):
        fault = "there is none" if masks is None else f"its shape is {masks.shape}, not {shape}"
        raise ByreError(f"{path} needs an array `labels` on the grid of `images`, and {fault}.")
    for scene, image, mask in zip(patch_scenes(task, path, arrays), images, masks, strict=True):
        yield scene, _labelled_tiles(task.scenes, image[bands], _labels(task.scenes, mask, path))


def _labels(settings: Scenes, mask: Any, source: Path) -> NDArray[np.int16]:
    numbers = np.nan_to_num(np.ma.filled(mask.astype(np.float64), np.nan), nan=settings.unlabelled)
    found, places = np.unique(numbers, return_inverse=True)
    labels: dict[float, int] = {number: label for label, number in enumerate(settings.crops.values())}
    labels[settings.unlabelled] = UNLABELLED
    if unknown := [f"{number:g}" for number in found if number not in labels]:
        raise ByreError(
            f"{source} has the crop number {', '.join(unknown[:5])}, which the task lacks; "
            f"name it, as in --set scenes.crops.barley={unknown[0]}, or make it scenes.unlabelled."
        )
    return np.array([labels[number] for number in found], np.int16)[places].reshape(numbers.shape)


def _labelled_tiles(settings: Scenes, bands: Any, labels: NDArray[np.int16]) -> Tiles:
    inputs = rasters.to_inputs(bands)
    cut = rasters.tiles(np.where(np.isnan(inputs[..., 0]), UNLABELLED, labels), settings.size, UNLABELLED)
    kept = (cut != UNLABELLED).any(axis=(1, 2))
    return rasters.tiles(inputs, settings.size, np.nan)[kept], cut[kept]


def _chip_table(task: Task, path: Path) -> dict[str, dict[str, str]]:
    """From the chips.csv in the scenes' folder, or in the one above."""
    folder = path.resolve() if path.is_dir() else path.resolve().parent
    file = next((file for each in (folder, folder.parent) if (file := each / "chips.csv").is_file()), None)
    if not file:
        return {}
    columns = [Column("chip_id", "text"), *(Column(level, "text", required=False) for level in _levels(task))]
    rows = read_table(file, columns).frame.set_index("chip_id")
    return {str(chip): row.dropna().to_dict() for chip, row in rows.iterrows()}


def _levels(task: Task) -> list[str]:
    return [task.table.node, *LEVELS] if task.table.node and task.table.node not in LEVELS else [*LEVELS]


def _is_tiff(file: PurePosixPath) -> bool:
    return file.suffix.lower() in (".tif", ".tiff")


def _is_mask(file: PurePosixPath) -> bool:
    return _is_tiff(file) and bool(_MASK.search(file.stem))
