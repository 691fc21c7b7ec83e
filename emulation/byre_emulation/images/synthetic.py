"""Synthetic images and scenes, for studies that are given no data, and for tests."""

import numpy as np
from numpy.typing import NDArray

from byre.images.reading import rasters
from byre.images.reading.examples import UNLABELLED, Examples
from byre.images.task import Task

SOURCE = "synthetic data"
_FARMS = 8


def leaves(count: int, classes: int, size: int, seed: int = 0) -> tuple[NDArray[np.uint8], NDArray[np.int16]]:
    """Green squares with spots, whose colour is mostly a matter of their class."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(count) % classes
    angles = 2 * np.pi * (labels[:, None] / classes + np.arange(3) / 3) + rng.normal(0, 0.25, (count, 1))
    rows, columns = np.mgrid[:size, :size] / size
    centres = rng.random((2, 4, count, 1, 1))
    spots = (np.hypot(rows - centres[0], columns - centres[1]) < 0.16).any(axis=0)
    leaf = rng.normal((70, 130, 60), 12, (count, 1, 1, 3))
    pixels = np.where(spots[..., None], 128 + 80 * np.cos(angles)[:, None, None], leaf)
    return (pixels + rng.normal(0, 10, pixels.shape)).clip(0, 255).astype(np.uint8), labels.astype(np.int16)


def scene(bands: int, classes: int, size: int, seed: int = 0) -> tuple[NDArray[np.uint16], NDArray[np.int16]]:
    """Square fields, as reflectance times 10,000 with bands first, and each one's class or none.

    Earlier classes are commoner, and each scene has its own taste among them.
    """
    spectra = np.random.default_rng(0).normal(0, 0.25, (classes, bands))
    rng, fields = np.random.default_rng(seed + 1), -(-size // 6)
    crops = rng.choice(classes, (fields, fields), p=rng.dirichlet(4 / np.arange(1, classes + 1)))
    known = np.where(rng.random(crops.shape) < 0.6, crops, UNLABELLED)
    logs = spectra[crops] + rng.normal(0, 0.12, (*crops.shape, bands))
    pixel = np.ix_(np.arange(size) // 6, np.arange(size) // 6)
    values = 1500 * np.exp(logs[pixel] + rng.normal(0, 0.08, (size, size, bands)))
    return np.moveaxis(values, -1, 0).astype(np.uint16), known[pixel].astype(np.int16)


def examples(task: Task, count: int, seed: int = 0) -> Examples:
    """About `count` of them. Scenes lie on eight farms, in four provinces, in two countries."""
    size, classes = task.inputs.size, task.inputs.classes
    inputs: NDArray[np.generic]
    if task.images:
        inputs, labels = leaves(count, len(classes), size, seed)
        inputs, origins, places = inputs[..., : task.colours], np.arange(count), {}
    else:
        made = [scene(task.channels, len(classes), 3 * size, seed + at) for at in range(count // 9)]
        inputs = np.concatenate([rasters.tiles(rasters.to_inputs(bands), size, np.nan) for bands, _ in made])
        labels = np.concatenate([rasters.tiles(mask, size, UNLABELLED) for _, mask in made])
        origins = np.arange(len(labels)) // 9
        farms = (np.sqrt(origins / len(made)) * _FARMS).astype(int)  # of unequal sizes
        levels = enumerate(("farm", "province", "country"))
        places = {level: np.array([f"{level}-{(farm >> up) + 1}" for farm in farms]) for up, level in levels}
    names, nobody = np.array([f"{origin:06}" for origin in origins]), np.full(len(labels), "")
    made_up = Examples(SOURCE, inputs, labels, classes, names, places, np.zeros(len(labels), bool), nobody)
    return made_up[(labels != UNLABELLED).reshape(len(labels), -1).any(axis=1)]
