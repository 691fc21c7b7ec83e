"""From a file or an example's name, and `--set` overrides, to a checked task."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError, create_model

import byre
from byre.errors import ByreError
from byre.system.files import read_text
from byre.task import kinds
from byre.task.base import BaseTask

MAX_BYTES = 1_000_000


def examples_folder() -> Path:
    package = Path(byre.__file__).parent
    return package / "examples" if (package / "examples").is_dir() else package.parents[1] / "examples"


def example_names() -> list[str]:
    return sorted(path.stem for path in examples_folder().glob("*.toml"))


def task_path(source: str | Path) -> Path:
    return _locate(str(source), Path(), examples_folder(), "task")


def profile_path(task: Path, profile: str) -> Path:
    """A file beside the task's, or else a built-in profile."""
    return _locate(profile, task.parent, examples_folder() / "profiles", f"{task}: profile")


def load_task(source: str | Path, overrides: Iterable[str] = ()) -> Any:
    """`overrides` are "section.key=value". A `profile` in the file supplies what the file leaves out.

    The result is the `Task` of the family that `model.kind` names.
    """
    path = task_path(source)
    settings = read_settings(path)
    settings.setdefault("name", path.stem)
    overridden = [apply_override(settings, override) for override in overrides]
    if (profile := settings.pop("profile", None)) is not None:
        settings = _merge(read_settings(profile_path(path, str(profile))), settings)
    return _validate(settings, str(source), overridden)


def restore_task(settings: dict[str, Any], place: str, overrides: Iterable[str] = ()) -> Any:
    """The task that `model_dump(mode="json")` gave `settings`."""
    return _validate(settings, place, [apply_override(settings, override) for override in overrides])


def restore_section(section: type[BaseModel], name: str, overrides: Iterable[str]) -> Any:
    """One section, from `--set` overrides alone."""
    settings: dict[str, Any] = {}
    overridden = [apply_override(settings, override) for override in overrides]
    whole = create_model("Whole", **{name: (section, section())})  # type: ignore[call-overload]
    return getattr(checked_settings(whole, settings, "the draft", overridden), name)


def read_profile(name: str) -> dict[str, Any]:
    """A built-in one."""
    return read_settings(examples_folder() / "profiles" / f"{name}.toml")


def compile_task(task: BaseTask, place: str = "") -> Any:
    """To its family's kind of `Compiled`. `place` is where the task came from, for messages."""
    try:
        return kinds.compiler_of(task.model.kind)(task)
    except ValueError as error:
        raise ByreError(f"{place or task.name}, {error}") from error


def _locate(name: str, beside: Path, folder: Path, what: str) -> Path:
    built_in = {path.stem: path for path in sorted(folder.glob("*.toml"))}
    if (beside / name).is_file():
        return beside / name
    if name in built_in:
        return built_in[name]
    raise ByreError(f"{what} {name!r} is not a file; give a path, or one of: {', '.join(built_in)}.")


def read_settings(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise ByreError(f"{path} is over {MAX_BYTES:,} bytes; is it really a file of settings?")
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:  # also a number or a nesting that is too long
        raise ByreError(f"{path}: {error}; correct the TOML there.") from error


def _merge(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(under)
    for key, value in over.items():
        nested = isinstance(value, dict) and isinstance(under.get(key), dict)
        merged[key] = _merge(under[key], value) if nested else value
    return merged


def apply_override(settings: dict[str, Any], override: str) -> str:
    """Returns the key that it set."""
    key, equals, text = (part.strip() for part in override.partition("="))
    if not (key and equals):
        raise ByreError(f"--set {override}: write it as key=value, such as privacy.epsilon=4.")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        value = text
    *sections, last = key.split(".")
    for section in sections:
        settings[section] = settings.get(section) or {}
        settings = settings[section]
        if not isinstance(settings, dict):
            raise ByreError(f"--set {override}: {section!r} is a value, not a section; set it whole.")
    settings[last] = value
    return key


def _validate(settings: dict[str, Any], place: str, overridden: list[str]) -> BaseTask:
    model = settings.get("model")
    kind = model.get("kind", kinds.DEFAULT_KIND) if isinstance(model, dict) else kinds.DEFAULT_KIND
    try:
        schema = kinds.schema_of(kind)
    except ValueError as unknown:
        raise ByreError(f"{place}, {unknown}.") from unknown
    return checked_settings(schema, settings, place, overridden)


def checked_settings(
    schema: type[BaseModel], settings: dict[str, Any], place: str, overridden: Iterable[str] = ()
) -> Any:
    try:
        return schema.model_validate(settings)
    except ValidationError as failure:
        # A misspelt key also makes the right one go missing; the misspelling is the better clue.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        # pydantic names a union's members with brackets, but so may a user an unknown key.
        is_unknown = error["type"] == "extra_forbidden"
        path = [str(part) for part in error["loc"] if is_unknown or "[" not in str(part)]
        key = ".".join(path)
        if is_unknown:
            known = _keys_at(schema, path[:-1])
            close = difflib.get_close_matches(path[-1], known, 1)
            problem = "no such setting; " + (
                f"did you mean {close[0]!r}?" if close else f"use {', '.join(known)}"
            )
        elif error["type"] == "missing":
            problem = "this is missing; add it"
        elif error["type"] == "value_error":
            problem = error["msg"].removeprefix("Value error, ")
        else:
            given = "" if isinstance(error["input"], dict) else f", not {error['input']!r}"
            problem = error["msg"].replace("Input should", "it should") + given
        if key and any(f"{name}.".startswith(f"{key}.") for name in overridden):
            place += " with --set"
        raise ByreError(f"{place}{', ' if key else ''}{key}: {problem}") from failure


def _keys_at(section: type[BaseModel], path: list[str]) -> list[str]:
    for part in path:
        if field := section.model_fields.get(part):  # else it is a channel's or a target's own name
            types = (field.annotation, *get_args(field.annotation))
            section = next((kind for kind in types if hasattr(kind, "model_fields")), section)  # type: ignore[assignment]
    return list(section.model_fields)
