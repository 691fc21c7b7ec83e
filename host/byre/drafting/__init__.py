"""Drafts a task from a user's own export, and says what it guessed."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from byre.drafting import spectra, windowed
from byre.drafting.columns import survey
from byre.drafting.text import Text
from byre.errors import ByreError
from byre.spectra.table import load_spectra
from byre.task import compile_task, load_task
from byre.task.base import Table
from byre.task.loading import restore_section
from byre.windowed.outcomes import load_with_outcomes
from byre.windowed.readings import load_readings


def draft_task(
    path: Path, overrides: Sequence[str] = (), label: str | None = None, outcomes: Path | None = None
) -> Text:
    """`overrides` are "table.key=value". The draft has been loaded, and has read the file."""
    if other := next((override for override in overrides if not override.strip().startswith("table.")), None):
        raise ByreError(f"--set {other}: a draft takes only table.* settings; edit the rest in the draft.")
    found = survey(path, restore_section(Table, "table", overrides), label)
    text = Text()
    text.comment(f"Drafted from {path.name} by `byre task new`. Check each line that is marked GUESS.")
    text.comment(
        "Every farm gets this file, and epsilon does not cover it. What comes from your data is rounded "
        "coarsely, but it still tells something of it: put in figures from the sensor's manual where you can."
    )
    if found.points and outcomes:
        raise ByreError(f"{path} holds spectra, whose labels are in the table itself; leave out --outcomes.")
    if found.points:
        spectra.write(text, found, label)
    else:
        windowed.write(text, found, label, has_outcomes=outcomes is not None)

    with tempfile.TemporaryDirectory(prefix="byre-draft-") as scratch:
        (file := Path(scratch) / "draft.toml").write_text(str(text), encoding="utf-8")
        try:
            compiled = compile_task(load_task(file), str(file))
        except ByreError as error:
            problem = str(error).removeprefix(str(file)).lstrip(",: ")
            raise ByreError(
                f"{path} gives no sound task ({problem}); see docs/reference/tasks.md."
            ) from error
    if found.points:
        load_spectra(compiled, path)
    elif outcomes:
        load_with_outcomes(compiled, [path], outcomes)
    else:
        load_readings(compiled, path)
    return text
