"""`byre score` for images and scenes."""

from pathlib import Path

import numpy as np
import pandas as pd

from byre.coordinator.phases import NEWCOMER
from byre.errors import ByreError
from byre.images import own, scoring
from byre.images.learner import Learner
from byre.images.reading import images, rasters, scenes
from byre.images.reading.examples import Examples
from byre.images.reading.scenes import Scene
from byre.images.scoring import Row
from byre.images.task import Compiled
from byre.report.runs import Run
from byre.report.trained import trained_outcome
from byre.system.files import whole
from byre.tables import write_csv
from byre_emulation.fleet.family import Progress


def correct_nodes(run: Run[Compiled], data: Examples, progress: Progress) -> None:
    """Keep the correction that each gateway would score with, in its private folder."""
    try:
        outcome = trained_outcome(run)
    except ByreError:  # the report says what training waits for
        return
    learner = Learner.trained(run.compiled, outcome)
    # Examples that were dealt at random have no place, so nothing is ever scored as one of their nodes.
    for done, (name, examples) in enumerate(data.by_node() if data.places else ()):
        progress("Correcting", done, len(run.nodes))
        learner.rescale(outcome.holding(run.nodes[name])[1])
        if correction := own.correct(learner, examples).correction:
            correction.save(run.private(run.nodes[name]) / own.FILE)


def corrections(run: Run[Compiled]) -> dict[str, own.Correction | None]:
    """By each node's name on the broker."""
    return {node: own.Correction.load(run.private(node) / own.FILE) for node in run.nodes.values()}


class Scorer:
    def __init__(self, run: Run[Compiled], progress: Progress) -> None:
        self._run, self._task, self._progress = run, run.compiled.task, progress
        self._outcome = trained_outcome(run)
        self._learner = Learner.trained(run.compiled, self._outcome)
        self._corrections = corrections(run)

    def score(self, path: Path, out: Path) -> str:
        if not path.exists():
            raise ByreError(f"{path} does not exist; check the path.")
        if self._task.scenes:
            return self._scenes(path, out)
        rows = self._images(path)
        _write(rows, out)
        return f"Scored {len(rows):,} images into {out}"

    def _images(self, path: Path) -> list[Row]:
        assert self._task.images
        rows: list[Row] = []
        with images.find(path) as files:
            names = list(files)
            for start in range(0, len(names), 256):
                self._progress("Scoring", start, len(names))
                some = names[start : start + 256]
                pixels = np.array(
                    [images.read(self._task.images, files[name], images.place(path, name)) for name in some]
                )
                nodes = np.array([self._known(images.folders_above(name)) for name in some])
                found: dict[int, Row] = {}
                for node in np.unique(nodes):
                    named = scoring.name_images(self._task, self._as(node), pixels[nodes == node])
                    found |= zip(np.flatnonzero(nodes == node).tolist(), named, strict=True)
                rows += [{"node": nodes[at], "file": str(name), **found[at]} for at, name in enumerate(some)]
        return rows

    def _scenes(self, path: Path, out: Path) -> str:
        """`out` is the one map, or a folder of maps, or a table with such a folder beside it."""
        sources = scenes.find(self._task, path, patches_first=False)
        if out.suffix.lower() in (".tif", ".tiff", ".npz"):
            wants_patches = out.suffix.lower() == ".npz"
            sources = [source for source in sources if isinstance(source, Path) == wants_patches]
            if len(sources) != 1:
                raise ByreError(f"{path} has {len(sources)} {out.suffix} files to map; give --out a folder.")
            self._map(sources[0], out)
            return f"Mapped the crops of {path} into {out}"
        is_table = out.name.lower().endswith((".csv", ".csv.gz"))
        folder = out.with_name(out.name.partition(".")[0] + "-maps") if is_table else out
        rows: list[Row] = []
        for done, source in enumerate(sources):
            self._progress("Mapping", done, len(sources))
            name, suffix = (source.stem, ".npz") if isinstance(source, Path) else (source.name, ".tif")
            target = folder / f"{name}{scenes.MAP_SUFFIX}{suffix}"
            rows += [row | {"map": str(target)} for row in self._map(source, target)]
        _write(rows, out if is_table else folder / "scores.csv")
        return f"Mapped the crops of {len(rows):,} scenes into {folder}" + f", listed in {out}" * is_table

    def _map(self, source: Path | Scene, out: Path) -> list[Row]:
        task = self._task
        if out.resolve() in (
            [source.resolve()]
            if isinstance(source, Path)
            else [each.resolve() for each in (source.path, source.mask) if each]
        ):
            raise ByreError(f"--out {out} is one of the --data files; choose another name.")
        if isinstance(source, Scene):
            node = self._known(list(source.places.values()))
            return [
                {
                    "node": node,
                    "file": source.name,
                    **scoring.write_map(task, self._as(node), source.path, out),
                }
            ]
        arrays, bands = rasters.read_patches(task, source)
        patches, maps, rows = scenes.patch_scenes(task, source, arrays), [], []
        for patch, image in zip(patches, arrays["images"], strict=True):
            node = self._known(list(patch.places.values()))
            crops = scoring.crop_map(task, self._as(node), rasters.to_inputs(image[bands]), source)
            maps.append(crops)
            rows.append({"node": node, "file": patch.name, **scoring.commonest(task, scoring.tally(crops))})
        with whole(out) as partial, partial.open("wb") as file:
            np.savez_compressed(file, labels=maps, chip_id=[patch.name for patch in patches])
        return rows

    def _known(self, places: list[str]) -> str:
        return next((place for place in places if place in self._run.nodes), NEWCOMER)

    def _as(self, name: str) -> own.Corrected:
        node = self._run.nodes.get(name, NEWCOMER)
        self._learner.rescale(self._outcome.holding(node)[1])
        return own.Corrected(self._learner, self._corrections.get(node))


def _write(rows: list[Row], out: Path) -> None:
    """`time` is empty, and is there so that every task's predictions begin with the same columns."""
    lines = [{"row": at, "node": row["node"], "time": None} | row for at, row in enumerate(rows)]
    write_csv(pd.DataFrame(lines), out)
