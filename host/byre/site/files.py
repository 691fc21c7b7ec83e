"""Read a site's hand-edited files, and write its secrets."""

import os
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

from pydantic import BaseModel, ValidationError

from byre.errors import ByreError

_Model = TypeVar("_Model", bound=BaseModel)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ByreError(f"{path}, byte {error.start}: not UTF-8 text; save it as UTF-8.") from error


def read_toml(path: Path, model: type[_Model]) -> _Model:
    try:
        return model.model_validate(tomllib.loads(read_text(path)))
    except ValidationError as failure:
        first = min(failure.errors(), key=lambda each: each["type"] != "extra_forbidden")
        key = ".".join(str(part + 1 if isinstance(part, int) else part) for part in first["loc"])
        known = {"extra_forbidden": "no such setting; check its spelling", "missing": "it is missing; add it"}
        problem = known.get(first["type"]) or first["msg"].removeprefix("Value error, ")
        raise ByreError(f"{path}{', ' if key else ''}{key}: {problem}.") from failure
    except (ValueError, RecursionError) as error:
        raise ByreError(f"{path}: {error}; correct the TOML there.") from error


def check_new(path: Path) -> None:
    if path.exists():
        raise ByreError(f"{path} exists already; give a new name.")
    if not path.parent.is_dir():
        raise ByreError(f"{path.parent} is not a folder; make it, or give another.")


def write_private(path: Path, content: bytes | str) -> None:
    with private_file(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def private_file(path: Path) -> Iterator[BinaryIO]:
    """Whole or not at all, and never for a moment readable by anyone but its owner."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".")
    try:
        with os.fdopen(handle, "wb") as file:
            if os.geteuid() == 0:  # under sudo, the service's own user must still be able to read it
                folder = path.parent.stat()
                os.fchown(handle, folder.st_uid, folder.st_gid)
            yield file
            file.flush()
            os.fsync(handle)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
