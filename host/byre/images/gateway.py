"""`byre gateway` for a task of images or scenes.

exports/labelled/   what the node trains on: class folders, or scenes with their masks
exports/new/        what it scores, once it has a model
scores/             scores.csv, and a crop map for each scene

The dashboard is sent the newest rows of scores.csv, unless privacy.share is "alerts".
"""

import asyncio
import json
import logging
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from byre.errors import ByreError
from byre.images import results, scoring
from byre.images.link import Link
from byre.images.node import Node
from byre.images.reading import dates, images, load_examples, scenes
from byre.images.reading.examples import UNLABELLED
from byre.images.task import Compiled
from byre.store.store import now_ms
from byre.system import Say, watching
from byre.system.notices import for_the_site
from byre.tables import write_csv
from byre_node.boards import cpython

_log = logging.getLogger(__name__)

_LOOK_S = 2
_MOST_SHARED = 1000  # results
Stamps = dict[PurePosixPath, watching.Stamp]


async def run(compiled: Compiled, farm: str, folder: Path, watched: Path, say: Say) -> None:
    say(f"Watching {watched}")
    settings = json.loads((folder / "settings.json").read_bytes())
    link = Link(Node(compiled, settings, folder / "data", cpython.entropy), settings)
    watcher = Watcher(link.node, watched, folder / "scores", say, settings.get("floor_s", 0))

    async def watch() -> None:
        while True:
            await asyncio.sleep(_LOOK_S)
            link.health, link.results = await link.work(watcher.look), watcher.results

    while not watcher.settled:  # or its first census would find nothing
        link.health = await link.work(watcher.look)
        await asyncio.sleep(0 if watcher.settled else _LOOK_S)
    await asyncio.gather(link.run(), watch())


class Watcher:
    """A file that can't be used is named once and left out, and the rest go on."""

    def __init__(self, node: Node, watched: Path, out: Path, say: Say, floor_s: int = 0) -> None:
        """`floor_s` is when this gateway was enrolled, if it replaces one that has trained."""
        self._floor_s = floor_s
        self._shared: dict[object, bytes] = {}
        self._node, self._task, self._out, self._say = node, node.compiled.task, out, say
        self._labelled, self._new = watched / "labelled", watched / "new"
        self._labelled.mkdir(exist_ok=True)
        self._new.mkdir(exist_ok=True)
        self._taken: Stamps | None = None
        self._scored: dict[PurePosixPath, tuple[object, scoring.Row]] = {}
        self._problems: dict[Path, set[str]] = {self._labelled: set(), self._new: set(), watched: set()}
        self._looks_with_news = self._lessons = 0

    @property
    def settled(self) -> bool:
        return self._taken is not None

    @property
    def results(self) -> list[bytes]:
        """For the dashboard."""
        return list(self._shared.values())

    def look(self) -> dict[str, Any]:
        """Take in and score what has changed. Returns the node's health, which tells no count."""
        labelled, new = watching.look(self._labelled), watching.look(self._new)
        self._complain(self._labelled.parent, labelled.complaints(self._labelled) + new.complaints(self._new))
        if labelled.is_still and labelled.files != self._taken:
            self._taken = labelled.files
            self._take()
        if new.is_still and self._node.model.ready:
            self._score(new.files)
        return {"readings": self._looks_with_news, "faults": "", "files": self._notices(labelled, new)}

    def _notices(self, labelled: watching.Seen, new: watching.Seen) -> list[str]:
        """A file is named only where its result would be, so never one that is trained on."""
        own = sorted(self._problems[self._new]) + new.complaints(self._new)
        is_named = self._task.privacy.share == "scores"
        unnamed = {
            "labelled": self._problems[self._labelled] or labelled.unreadable,
            "new": own and not is_named,
        }
        notices = [
            f"Some files in the folder {name} can't be used; gateway.log on the farm's PC says which and why."
            for name, has_any in unnamed.items()
            if has_any
        ]
        return for_the_site(notices + own * is_named, self._new.parent)

    def _take(self) -> None:
        problems: list[object] = []
        examples, old, classes = None, None, self._task.inputs.classes
        try:
            if self._taken:
                found = load_examples(self._task, self._labelled, problems.append)
                problems += [
                    f"{self._labelled / name} is not among the classes {', '.join(classes)}; rename it."
                    for name in found.classes
                    if name.casefold() not in map(str.casefold, classes)
                ]
                found = found.relabelled(classes, UNLABELLED)
                examples = found[(found.labels != UNLABELLED).reshape(len(found), -1).any(axis=1)]
                old = dates.made_before(examples, self._labelled, self._floor_s) if self._floor_s else None
                self._say(f"{self._labelled}: {len(examples):,} examples")
                self._looks_with_news += 1
        except (ByreError, OSError) as error:
            examples = None
            problems.append(error)
        self._node.show(examples, old)
        self._lessons += 1
        self._complain(self._labelled, problems)

    def _score(self, stamps: Stamps) -> None:
        version, before = (self._node.model.live_version, self._lessons), self._scored
        is_wanted = scenes.is_scene if self._task.scenes else images.is_image
        wanted = {name: (stamp, version) for name, stamp in stamps.items() if is_wanted(name)}
        if wanted == {name: key for name, (key, _) in before.items()}:
            return
        self._scored = {
            name: before[name] if name in before and before[name][0] == key else (key, self._score_one(name))
            for name, key in wanted.items()
        }
        rows = [{"file": str(name), **row} for name, (_, row) in self._scored.items()]
        write_csv(pd.DataFrame(rows or {"file": []}), self._out / "scores.csv")
        scored_ms, shared = now_ms(), self._shared
        newest = sorted(wanted, key=lambda name: stamps[name][1])[-_MOST_SHARED:]
        self._shared = {
            (name, wanted[name]): shared.get((name, wanted[name]))
            or results.frame(self._node.compiled, name, scored_ms, self._scored[name][1])
            for name in newest
            if "problem" not in self._scored[name][1]
        }
        self._complain(self._new, [row["problem"] for row in rows if "problem" in row])
        self._say(f"{self._new}: {len(rows):,} scored into {self._out}")
        self._looks_with_news += 1

    def _score_one(self, name: PurePosixPath) -> scoring.Row:
        task, path = self._task, self._new / name
        try:
            learner = self._node.scorer()
            if task.images:
                pixels = images.read(task.images, lambda: images.open_image(path), str(path))
                return scoring.name_images(task, learner, pixels[None])[0]
            out = name.with_name(f"{name.stem}{scenes.MAP_SUFFIX}.tif")
            return scoring.write_map(task, learner, path, self._out / out) | {"map": str(out)}
        except (ByreError, OSError) as error:
            return {"problem": str(error)}

    def _complain(self, folder: Path, problems: list[Any]) -> None:
        now = set(map(str, problems))
        for problem in sorted(now - self._problems[folder]):
            _log.warning("%s", problem)
        self._problems[folder] = now
