"""Reads images and satellite scenes as a network's examples."""

from collections.abc import Callable
from pathlib import Path

from byre.errors import ByreError
from byre.images.reading import images, scenes
from byre.images.reading.examples import Examples, refuse
from byre.images.task import Task


def load_examples(task: Task, path: Path, on_bad: Callable[[ByreError], None] = refuse) -> Examples:
    """The labelled examples at `path`. `on_bad` may let a file that can't be used be left out."""
    if not path.exists():
        raise ByreError(f"{path} does not exist; check the path.")
    return (scenes.load if task.scenes else images.load)(task, path, on_bad)
