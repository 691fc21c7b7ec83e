"""Labelled images or tiles, and the places that hold them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from byre.errors import ByreError

UNLABELLED = -1
MAX_BYTES = 4 << 30  # of examples in memory
Texts = NDArray[np.str_]


def refuse(error: ByreError) -> NoReturn:
    raise error


def is_hidden(path: PurePath) -> bool:
    """What an operating system or an unfinished download leaves among a user's files."""
    return any(part.startswith((".", "__MACOSX", "@eaDir")) for part in path.parts)


def check_size(source: object, size_bytes: int) -> None:
    if size_bytes > MAX_BYTES:
        raise ByreError(
            f"{source} needs over {MAX_BYTES >> 30} GiB of memory; use fewer examples, or smaller."
        )


@dataclass(frozen=True)
class Examples:
    source: str
    inputs: NDArray[Any]  # by example, row, column and channel: an image's bytes, or a band's logarithms
    labels: NDArray[np.int16]  # places in `classes`: by example, and for tiles by row and column too
    classes: tuple[str, ...]
    origins: Texts  # the image or the scene that each comes from
    places: dict[str, Texts]  # by level, finest first
    is_test: NDArray[np.bool_]  # where the data set has a test part of its own
    nodes: Texts

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: Any) -> "Examples":
        parts = {name: part[chosen] for name, part in vars(self).items() if isinstance(part, np.ndarray)}
        return replace(self, places={level: names[chosen] for level, names in self.places.items()}, **parts)

    def by_node(self) -> Iterator[tuple[str, "Examples"]]:
        for name in np.unique(self.nodes):
            yield str(name), self[self.nodes == name]

    def at_level(self, level: str) -> "Examples":
        """With a node for each place of that level."""
        if level not in self.places:
            known = f"use {', '.join(self.places)}" if self.places else "remove it, as there are no levels"
            raise ByreError(f"{self.source} has no level {level!r} for table.node; {known}.")
        return replace(self, nodes=self.places[level])

    def dealt(self, shares: Sequence[float], seed: int = 0) -> "Examples":
        """At random, to a node for each share."""
        ends = np.rint(np.cumsum(shares) / np.sum(shares) * len(self))
        owners = np.searchsorted(ends, np.random.default_rng(seed).permutation(len(self)), side="right")
        return self.given_to(owners)

    def given_to(self, owners: NDArray[np.intp]) -> "Examples":
        width = max(2, len(str(owners.max(initial=0) + 1)))
        return replace(self, nodes=np.array([f"client-{owner + 1:0{width}}" for owner in owners]))

    def counts(self) -> NDArray[np.intp]:
        """Of each class's labels."""
        return np.bincount(self.labels[self.labels != UNLABELLED], minlength=len(self.classes))

    def census(self) -> NDArray[np.float64]:
        """Of each class's examples. A tile counts for one, shared among its labelled pixels."""
        labels = self.labels.reshape(len(self), -1)
        known = labels != UNLABELLED
        shares = known / known.sum(axis=1, keepdims=True).clip(1)
        return np.bincount(labels[known], shares[known], len(self.classes)).astype(np.float64)

    def relabelled(self, classes: Sequence[str], other: int | None = None) -> "Examples":
        """On another list of classes. One that is not in it gets the label `other`, or is refused."""
        places = {name.casefold(): place for place, name in enumerate(classes)}
        labels = [places.get(name.casefold(), other) for name in self.classes]
        if None in labels:
            raise ByreError(
                f"{self.source} has the class {self.classes[labels.index(None)]!r}, and the task has "
                f"{', '.join(classes)}; rename its folder, or train with it in images.classes."
            )
        table = np.array([*labels, UNLABELLED], dtype=np.int16)
        return replace(self, labels=table[self.labels], classes=tuple(classes))

    def split(self, share: float = 0.25, fold: int = 0) -> tuple["Examples", "Examples"]:
        """The training and the test examples. A scene's tiles stay together.

        The test is the data set's own, or else evenly spaced origins in the order of their names.
        """
        held = self.is_test
        if not held.any():
            turn = np.unique(self.origins, return_inverse=True)[1] - fold
            held = np.floor(turn * share + 1e-9) > np.floor((turn - 1) * share + 1e-9)
        if held.all() or not held.any():
            raise ByreError(f"{self.source} is too small to hold any of it out; give more examples.")
        return self[~held], self[held]
