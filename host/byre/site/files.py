"""Read a site's hand-edited files."""

import tomllib
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from byre.errors import ByreError
from byre.system.files import read_text

_Model = TypeVar("_Model", bound=BaseModel)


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
