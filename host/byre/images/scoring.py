"""Names the class of images, and makes crop maps of scenes."""

import colorsys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byre.coordinator.phases import Outcome
from byre.errors import ByreError
from byre.images import metrics
from byre.images.learner import Learner
from byre.images.own import Corrected, Correction
from byre.images.reading import rasters
from byre.images.reading.examples import Examples
from byre.images.task import Compiled, Task
from byre.system.files import whole

Row = dict[str, Any]
_PIXELS_AT_ONCE = 1 << 20


def name_images(task: Task, model: Corrected, pixels: NDArray[np.uint8]) -> list[Row]:
    """The class is None where it is under `model.threshold`."""
    probabilities, names = model.predict(pixels), [*task.inputs.classes, None]
    decided = metrics.decide(probabilities, task.model.threshold, None)
    return [
        {task.inputs.target: names[label], "probability": round(float(each.max()), 4)}
        for label, each in zip(decided, probabilities, strict=True)
    ]


def crop_map(task: Task, model: Corrected, inputs: NDArray[np.float32], source: object) -> NDArray[Any]:
    """A crop's number for each pixel, or `scenes.unlabelled` where there is no data or no decision."""
    assert task.scenes
    if times := model.scaling.times_off(inputs):
        raise ByreError(
            f"{source}: its bands are about {times:.2g} times those that the model learnt from; "
            "export it in the same units."
        )
    size, (height, width) = task.scenes.size, inputs.shape[:2]
    total = np.zeros((height, width, len(task.scenes.crops)), np.float32)
    for shift in (0, size // 2):  # two grids of tiles, so that the edges of neither show
        shifted = np.pad(inputs, ((shift, 0), (shift, 0), (0, 0)), constant_values=np.nan)
        grid = model.predict(rasters.tiles(shifted, size, np.nan))
        grid = grid.reshape(-(-len(shifted) // size), -1, size, size, total.shape[2]).swapaxes(1, 2)
        total += grid.reshape(len(grid) * size, -1, total.shape[2])[shift:, shift:][:height, :width]
    decided = metrics.decide(total / 2, task.model.threshold, metrics.background_of(task))
    decided[np.isnan(inputs[..., 0])] = metrics.UNDECIDED
    return _numbers(task)[decided]


def write_map(task: Task, model: Corrected, scene: Path, out: Path) -> Row:
    """A GeoTIFF on the scene's own grid, made a strip at a time."""
    import rasterio

    assert task.scenes
    size, numbers, counts = task.scenes.size, _numbers(task), tally(np.zeros(0, int))
    with (
        rasters.open_raster(scene) as raster,
        whole(out) as partial,
        warnings.catch_warnings(action="ignore"),
    ):
        bands = rasters.band_places(task, raster.descriptions, scene)
        grid = {key: raster.profile[key] for key in ("width", "height", "crs", "transform")}
        form = {"count": 1, "dtype": numbers.dtype, "nodata": numbers[-1], "compress": "deflate"}
        with rasterio.open(partial, "w", driver="GTiff", **grid, **form) as crops:
            if raster.gcps[0]:
                crops.gcps = raster.gcps
            crops.descriptions = (task.scenes.target,)
            crops.update_tags(1, **{f"CLASS_{number}": name for name, number in task.scenes.crops.items()})
            crops.write_colormap(1, {int(number): _colour(at) for at, number in enumerate(numbers[:-1])})
            step = max(1, _PIXELS_AT_ONCE // raster.width // size) * size
            for top in range(0, raster.height, step):
                start, bottom = max(0, top - size), min(raster.height, top + step)
                rows = rasters.read_rows(raster, bands, start, min(raster.height, bottom + size))
                strip = crop_map(task, model, rasters.to_inputs(rows), scene)[top - start : bottom - start]
                crops.write(strip, 1, window=((top, bottom), (0, raster.width)))
                counts += tally(strip)
    return commonest(task, counts)


def decide(model: Corrected, inputs: NDArray[Any], threshold: float | None = None) -> NDArray[np.intp]:
    task = model.learner.task
    threshold, background = (
        task.model.threshold if threshold is None else threshold,
        metrics.background_of(task),
    )
    return np.concatenate(
        [metrics.decide(part, threshold, background) for part in model.probabilities(inputs)]
    )


def evaluate(
    compiled: Compiled,
    outcome: Outcome,
    test: Examples,
    threshold: float | None = None,
    corrections: Mapping[str, Correction | None] = {},
) -> dict[str, Any]:
    """Each example is scored as its own node would, or as a newcomer would if training did not know it."""
    learner, decided = Learner.trained(compiled, outcome), np.empty(test.labels.shape, np.intp)
    for node, own in test.by_node():
        learner.rescale(outcome.holding(node)[1])
        decided[test.nodes == node] = decide(Corrected(learner, corrections.get(node)), own.inputs, threshold)
    return metrics.measure(test.labels, decided, len(test.classes), metrics.background_of(compiled.task))


def tally(crops: NDArray[Any]) -> NDArray[np.intp]:
    return np.bincount(crops.ravel(), minlength=1 << 16)


def commonest(task: Task, pixels: NDArray[np.intp]) -> Row:
    """The crop with the most pixels in a map's `tally`, and its share."""
    assert task.scenes
    counts = {name: int(pixels[number]) for name, number in task.scenes.crops.items()}
    name, total = max(counts, key=counts.__getitem__), sum(counts.values())
    return {task.scenes.target: name, "share": round(counts[name] / total, 4)} if total else {}


def _numbers(task: Task) -> NDArray[Any]:
    """Of each crop, and last that of no crop."""
    assert task.scenes
    numbers = [*task.scenes.crops.values(), task.scenes.unlabelled]
    return np.array(numbers, np.uint8 if max(numbers) < 256 else np.uint16)


def _colour(place: int) -> tuple[int, ...]:
    hue = (0.12 + place * 0.618) % 1  # the golden ratio keeps neighbours apart, however many there are
    return (*(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.65, 0.95 - 0.2 * (place % 3))), 255)
